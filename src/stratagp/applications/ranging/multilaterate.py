"""A position, or many, from ranges to anchors."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
from sklearn.utils import check_random_state

from stratagp.applications.ranging.calibration import RangeCalibration
from stratagp.applications.ranging.laplace import Fixes, fix_each
from stratagp.applications.ranging.likelihood import RangeErrors
from stratagp.applications.ranging.posterior import Position, locate_one
from stratagp.applications.ranging.scene import Scene, read_scene

_GUESS = 0.02  # a range's std as a share of the usual range, until the misfits say more
_TRIED = 2048  # fixes from which the std is estimated
_WILD = 200  # times the usual squared misfit, beyond which a fix holds a faulty range


def _spreads(name: str, given: Any, count: int, lowest: float = 0.0) -> np.ndarray:
    values = np.asarray(given, float)
    if values.shape not in ((), (count,)) or not np.all(np.isfinite(values) & (values >= lowest)):
        least = "above 0" if lowest else "0 or more"
        raise ValueError(f"{name} must be one number or {count}, and {least}; not {given!r}")
    return values * np.ones(count)


def _estimated_std(scene: Scene) -> np.ndarray:
    """From the misfits of the ranges beyond those that a position needs, widened for its doubt."""
    scene = scene.with_rows(*(each[:: 1 + len(each) // _TRIED] for each in scene.rows))
    dimensions, guess = scene.anchors.shape[1], scene.errors.std
    distances = np.linalg.norm(fix_each(scene).position[:, None] - scene.anchors, axis=2)
    spare = np.maximum(scene.seen.sum(axis=1) - dimensions, 0)
    squares = (scene.seen * (scene.ranges - distances) ** 2)[spare > 0]
    if not len(spare := spare[spare > 0]):
        return guess
    misfits = squares.sum(axis=1) / spare
    sound = misfits <= _WILD * np.median(misfits)
    squares, freedom = squares[sound], spare[sound].sum()
    variance = max(
        squares.sum() / freedom - np.mean(scene.errors.anchor_std**2), 0.1 * squares.sum() / freedom
    )
    # The guess counts as one more misfit, but cannot hide that the ranges are far better.
    variance = (freedom * variance + np.minimum(guess**2, 100 * variance)) / (freedom + 1)
    doubt = (
        dimensions * stats.f.ppf(0.95, dimensions, freedom + 1) / stats.chi2.ppf(0.95, dimensions)
    )
    return np.maximum(np.sqrt(doubt * variance), 1e-4 * guess)


def multilaterate(
    anchors: Any,
    ranges: Any,
    *,
    range_std: Any = None,
    anchor_std: Any = 0.0,
    calibration: RangeCalibration | None = None,
    prior: tuple[Any, Any] | None = None,
    random_state: Any = 0,
) -> Position | Fixes:
    """The whole posterior from one row of ranges, or from a table a fast approximation for each.

    Args:
        anchors: (anchors, 2 or 3). List an anchor twice to give it two ranges.
        ranges: (anchors,) or (fixes, anchors), with NaN where one is missing.
        range_std: A number, or one for each anchor. Default: from the ranges' disagreement.
        anchor_std: The same, for the error along each axis in an anchor's position.
        calibration: Supplies the ranges' bias and spread.
        prior: The position's mean and std. Default: wide, around the anchors.
    """
    anchors, ranges = read_scene(anchors, ranges)
    count, dimensions = anchors.shape
    if prior is not None:
        if (
            len(prior) != 2
            or np.shape(prior[0]) != (dimensions,)
            or not np.isfinite(prior[0]).all()
        ):
            raise ValueError(f"prior must be a position and its std, not {prior!r}")
        prior = (
            np.asarray(prior[0], float),
            _spreads("the prior's std", prior[1], dimensions, 1e-100),
        )
    std = _GUESS * np.nanmedian(ranges) if range_std is None else range_std
    errors, widening = RangeErrors(_spreads("range_std", std, count, 1e-100)), 1.0
    if calibration is not None:
        calibration.check_anchors(anchors)
        if range_std is not None:
            raise ValueError("give range_std or a calibration, not both")
        errors, widening = calibration.errors_, calibration.widening_
    errors = replace(errors, anchor_std=_spreads("anchor_std", anchor_std, count))
    scene = Scene.of(anchors, np.atleast_2d(ranges), errors, prior)
    if range_std is None and calibration is None:
        scene = scene._replace(errors=replace(errors, std=_estimated_std(scene)))
    if ranges.ndim == 2:
        return fix_each(scene, widening)
    return locate_one(scene, check_random_state(random_state).randint(2**31))
