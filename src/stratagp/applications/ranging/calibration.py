"""The bias and the spread of ranges, learned from a record with known positions."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from stratagp.applications.ranging.laplace import fix_each
from stratagp.applications.ranging.likelihood import RangeErrors
from stratagp.applications.ranging.scene import Scene, read_scene
from stratagp.estimators.base import Estimator
from stratagp.estimators.coordinates import as_numbers, ordered_as
from stratagp.numerics.chunks import pad_rows, padded_size
from stratagp.parameters import Parameter, log_prior, show, unwrap
from stratagp.priors import LogNormal, Normal
from stratagp.registry import register
from stratagp.training import quasi_newton

_FEWEST_RANGES, _FEWEST_FIXES = 5, 100


def _loss(errors: RangeErrors, record: Any, _: None) -> Any:
    ranges, distances, seen = record
    fits = jax.nn.logsumexp(unwrap(errors).log_probs(ranges, distances, 0), axis=0)
    return -jnp.sum(seen * fits) - log_prior(errors)


def _start(misses: np.ndarray, distances: np.ndarray) -> RangeErrors:
    offsets, typical = np.nanmedian(misses, axis=0), float(distances.mean())
    std = max(1.48 * float(np.nanmedian(np.abs(misses - offsets))), 1e-7 * typical)

    def scale(value: Any, width: float, lowest: float = 1e-2) -> Parameter:
        return Parameter(value, bounds=(lowest * value, 1e3 * value), prior=LogNormal(value, width))

    # Without a variety of distances, the priors leave the bias and the spread constant.
    return RangeErrors(
        std=scale(np.full(len(offsets), std), 1.0),
        offset=Parameter(offsets, unit=std),
        slope=Parameter(
            0.0, unit=std / typical, bounds=(-0.5, 1), prior=Normal(0.0, 3 * std / typical)
        ),
        growth=scale(0.1 / typical, 2.0),
        detours=Parameter(0.05, bounds=(1e-4, 1), prior=LogNormal(0.05, 1.0)),
        detour_length=scale(2 * std, 1.5),
        detour_std=scale(2 * std, 1.0),
    )


@register
class RangeCalibration(Estimator):
    """Each anchor's bias and spread, their growth with distance, and how often a range is detoured.

    Pass it to `multilaterate`, with the anchors in the same order.
    """

    def fit(self, anchors: Any, ranges: Any, positions: Any) -> Self:
        """From ranges as (fixes, anchors), with NaN for missing ones, and the true positions."""
        positions = as_numbers(ordered_as(positions, getattr(anchors, "columns", ())))
        anchors, ranges = read_scene(anchors, ranges)
        if ranges.ndim != 2 or positions.shape != (len(ranges), anchors.shape[1]):
            raise ValueError(
                "a calibration needs a row of ranges and a true position for each fix: got shapes "
                f"{ranges.shape} and {positions.shape}"
            )
        known = ~np.isnan(positions).any(axis=1)
        ranges, positions = ranges[known], positions[known]
        if (counts := (seen := ~np.isnan(ranges)).sum(axis=0)).min() < _FEWEST_RANGES:
            raise ValueError(
                f"anchor {counts.argmin()} has {counts.min()} ranges from known positions, and a "
                f"calibration needs {_FEWEST_RANGES}"
            )
        distances, size = (
            np.linalg.norm(positions[:, None] - anchors, axis=2),
            padded_size(len(ranges)),
        )
        if not distances.any():
            raise ValueError("the anchors and the known positions are all at one place")
        record: Any = [pad_rows(each, size) for each in (np.where(seen, ranges, 1.0), distances)]
        record.append(np.pad(seen, [(0, size - len(seen)), (0, 0)]))
        with self._training() as (_, progress):
            start = _start(ranges - distances, distances)
            trained = quasi_newton(
                _loss, start, record, rows=seen.sum(), tolerance=1e-5, progress=progress
            )
        self.errors_: RangeErrors = unwrap(trained.parameters)
        # The Gaussians of the fast form are widened until they cover what they claim here.
        fixes = fix_each(Scene.of(anchors, ranges, self.errors_, None))
        excess, self.widening_ = fixes.excess(positions)[fixes.located], 1.0
        if len(excess) >= _FEWEST_FIXES:
            self.widening_ = max(
                1.0, np.quantile(excess, 0.95) / special.chdtri(anchors.shape[1], 0.05)
            )
        self.anchors_, self.count_ = anchors, int(seen.sum())
        return self

    def check_anchors(self, anchors: np.ndarray) -> None:
        """They may have been moved, but the same places in another order are a mistake."""
        check_is_fitted(self)
        if self.anchors_.shape != anchors.shape:
            raise ValueError(f"the calibration is for anchors of shape {self.anchors_.shape}")
        places = [{*map(tuple, each)} for each in (self.anchors_, anchors)]
        if places[0] == places[1] and np.any(self.anchors_ != anchors):
            raise ValueError("the calibration has these anchors in another order; use that one")

    def summary(self) -> str:
        """What was fitted and what it learned, in words."""
        check_is_fitted(self)
        errors = self.errors_
        return (
            f"RangeCalibration of {len(self.anchors_)} anchors, from {self.count_:,} ranges\n"
            f"  Bias:       {show(errors.offset)} {errors.slope:+.3g} × distance\n"
            f"  Std:        {show(errors.std)} × (1 + {errors.growth:.3g} × distance)\n"
            f"  Detours:    {errors.detours / (1 + errors.detours):.1%} of ranges, longer by "
            f"{errors.detour_length:.3g} ± {errors.detour_std:.3g}"
        )
