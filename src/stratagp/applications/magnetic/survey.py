"""From readings to a fitted potential: its box, its basis and its parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from stratagp.layers import HilbertBasis
from stratagp.models.fields.potential import PotentialGP, PotentialPosterior, Readings, lowest_modes
from stratagp.numerics.chunks import map_rows, pad_rows
from stratagp.numerics.scope import to_numpy
from stratagp.parameters import Parameter, fix, unwrap
from stratagp.parts import positive, spread
from stratagp.priors import LogNormal, Normal
from stratagp.registry import register
from stratagp.training import Progress, quasi_newton

_FIRST_BASIS, _FIRST_ROWS = 256, 1024
_SIZES = {2: (256, 512, 768), 3: (256, 512, 1024, 2048)}  # of the basis, by dimensions
_MARGIN, _FINEST = 2.5, 5.0  # in lengthscales, and in radians for each
_WANDER = 30.0  # Real offsets also jump, and a smoother model would put the jumps in the map.
_STRETCHES = 5  # in half of the basis's shortest wave


def chunks(rows: Readings, size: int) -> Iterator[Readings]:
    """Equal chunks, padded with rows that weigh nothing and go nowhere."""
    for start in range(0, len(rows.X), size):
        X, y, weights, steps = (each[start : start + size] for each in rows)
        extra = (0, size - len(X))
        yield Readings(
            pad_rows(X, size),
            pad_rows(y, size),
            np.pad(weights, [extra, (0, 0)]),
            np.pad(steps, extra),
        )


def stretch_of(basis: HilbertBasis) -> float:
    """A length of path over which every function of the basis is nearly straight."""
    return float(1 / np.max(basis.orders / basis.length) / _STRETCHES)


def averaged(X: np.ndarray, y: np.ndarray, stretch: float, before: Any = None) -> Readings:
    """One row for each stretch of path, which begins at the position `before`, if there is one."""
    steps = np.linalg.norm(
        np.diff(X, axis=0, prepend=X[:1] if before is None else [before]), axis=1
    )
    path, seen = np.cumsum(steps), ~np.isnan(y)
    firsts = np.flatnonzero(np.diff(path // stretch, prepend=-1))
    sizes, counts = np.diff(firsts, append=len(X)), np.add.reduceat(seen, firsts, dtype=float)
    X, y, path, covered = (
        np.add.reduceat(each, firsts) for each in (X, np.nan_to_num(y), path, steps)
    )
    covered[0] += stretch * (before is None)
    # Part of a stretch counts in proportion, so that the size of a batch does not matter.
    weights = np.clip(covered / stretch, 0.02, 1)[:, None] * (counts > 0)
    return Readings(
        X / sizes[:, None], y / counts.clip(1), weights, np.diff(path / sizes, prepend=0)
    )


@register
@dataclass(frozen=True)
class Survey:
    posterior: PotentialPosterior
    level: np.ndarray  # the mean reading, from which the model measures
    box: np.ndarray  # (2, dimensions): where more readings can be added
    noise: np.ndarray  # the variance of each component of a single reading's error

    def extended(self, X: np.ndarray, readings: np.ndarray, before: np.ndarray) -> "Survey":
        posterior = self.posterior
        rows = averaged(X, readings - self.level, stretch_of(posterior.model.basis), before)
        for chunk in chunks(rows, 2 if len(rows.X) <= 2 else 32):
            posterior = posterior.extend(chunk)
        return replace(self, posterior=to_numpy(posterior))

    def weights(self, steps: np.ndarray) -> np.ndarray:
        """What each component of a reading counts for in positioning, after a step this long."""
        model = self.posterior.model
        lasting = np.minimum(model.memory, model.lengthscale) * model.wander / (1 + model.wander)
        return np.minimum(steps[:, None] / (lasting + stretch_of(model.basis)), 1)


def _start(basis: HilbertBasis, readings: np.ndarray, extent: float) -> PotentialGP:
    variance = float(np.mean([spread(each[~np.isnan(each)]) ** 2 for each in readings.T]))
    count = readings.shape[1]
    return PotentialGP(
        basis,
        Parameter(extent / 8, bounds=(extent / 1e4, 3 * extent), prior=LogNormal(extent / 8, 2.0)),
        positive(variance),
        Parameter(3.0, bounds=(0.5, 100), prior=LogNormal(3.0, 1.0)),
        Parameter(1.0, bounds=(0.01, 100), prior=LogNormal(1.0, 0.5)),
        Parameter(0.0, unit=1.0, bounds=(-5, 5), prior=Normal(0.0, 2.0)),
        positive(np.full(count, variance / 100), highest=1e3),
        Parameter(np.ones(count), bounds=(1e-3, _WANDER), prior=LogNormal(1.0, 2.0)),
        Parameter(
            np.full(count, extent / 8),
            bounds=(extent / 1e3, 10 * extent),
            prior=LogNormal(extent / 8, 1.5),
        ),
    )


def _roughly(X: np.ndarray, y: np.ndarray, **settings: Any) -> PotentialGP:
    """Every parameter, from a coarse basis and a few rows."""
    if not (extent := float(np.ptp(X, axis=0).max())):
        raise ValueError("a map needs readings from at least two different positions")
    basis = lowest_modes(
        np.array([X.min(axis=0) - extent / 5, X.max(axis=0) + extent / 5]), _FIRST_BASIS
    )
    rows = averaged(X, y, stretch_of(basis))
    every = math.ceil(len(rows.X) / _FIRST_ROWS)
    steps = np.diff(np.cumsum(rows.steps)[::every], prepend=0)
    few = Readings(*(each[::every] for each in rows[:3]), steps)  # type: ignore[call-arg]
    few = next(chunks(few, 128 if len(steps) <= 128 else _FIRST_ROWS))
    start, count = _start(basis, y, extent), np.count_nonzero(few.weights)
    data = few, start.design(few)
    return quasi_newton(PotentialGP.loss_of_rows, start, data, rows=count, **settings).parameters


def _fitting_basis(box: np.ndarray, lengthscale: float, most: int) -> HilbertBasis:
    """The smallest usual size that holds the field's detail, or more than `most` functions."""
    sizes = _SIZES[box.shape[1]]
    modes = lowest_modes(box, sizes[-1])
    waves = math.pi * np.linalg.norm(modes.orders / modes.length, axis=1)
    needed = min(np.sum(waves * lengthscale < _FINEST), most)
    return lowest_modes(box, next(size for size in sizes if size >= needed))


def survey(
    X: np.ndarray, readings: np.ndarray, box: np.ndarray, n_basis: int | None, progress: Progress
) -> Survey:
    progress.stage, level = "Mapping the field", np.nanmean(readings, axis=0)
    settings: dict[str, Any] = {"tolerance": 2e-3, "progress": progress}
    model = _roughly(X, y := readings - level, **settings)
    lengthscale = float(unwrap(model).lengthscale)
    wider = box + _MARGIN * lengthscale * np.array([[-1], [1]])
    basis = (
        lowest_modes(wider, n_basis) if n_basis else _fitting_basis(wider, lengthscale, 4 * y.size)
    )
    model = replace(model, basis=basis, wander=fix(model.wander), memory=fix(model.memory))
    sums: Any = 0.0, 0.0, 0.0
    offset = model.before_any()
    for chunk in chunks(averaged(X, y, stretch_of(basis)), 512):
        offset, more = model.sums(chunk, offset)
        sums = jax.tree.map(np.add, sums, to_numpy(more))
    model = quasi_newton(PotentialGP.loss, model, sums, rows=np.sum(sums[1]), **settings).parameters
    posterior = to_numpy(model.condition(sums, offset))
    # Averages hide part of a single reading's noise, which its residual shows.
    some = np.random.default_rng(0).permutation(len(X))[:4096]
    squares = np.nan_to_num(y[some] - map_rows(posterior.field, X[some], size=1024)) ** 2
    shown = squares.sum(axis=0) / np.sum(~np.isnan(y[some]), axis=0).clip(1)
    return Survey(
        posterior,
        level,
        box,
        np.maximum(shown, posterior.model.noise * (1 + posterior.model.wander)),
    )
