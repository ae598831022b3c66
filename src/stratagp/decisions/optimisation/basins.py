"""The default strategy: expected improvement, which tries other basins once the best is settled.

A GP that has studied one basin judges the rest of the space by it, and sees no reason to leave.
So the runs are sorted into basins, and the best unsettled one is descended under a GP of its own,
which has not seen the better ones.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from stratagp.decisions.experiments.surrogate import Surrogate
from stratagp.decisions.optimisation.outlook import Outlook

# A basin is settled, or done, when its third run is this share of the range above its first.
_SETTLED, _DONE = 5e-3, 3e-4
_WORTHWHILE = 3e-3  # standard deviations of gain close to the best run, which are not passed up
_NEAR, _FAR, _REACH = 0.5, 1.5, 0.2  # in lengthscales


def _basins(outlook: Outlook) -> tuple[np.ndarray, np.ndarray]:
    """For each run the best run of its basin, and its distance from the nearest better run.

    It follows that run if it is near, or not far and the model sees no hill between the two.
    """
    X, values, model = outlook.inputs, outlook.values[:, 0], outlook.objectives[0]
    scaled = X / np.sqrt(model.lengthscale / 2)  # Half trusted, since one basin has set them.
    apart = np.where(values < values[:, None], cdist(scaled, scaled), np.inf)
    better, distance = apart.argmin(axis=1), apart.min(axis=1)
    between = np.vstack([X + share * (X[better] - X) for share in (0.2, 0.5)])
    downhill = np.all(model.marginals(between)[0].reshape(2, -1) <= values, axis=0)
    follows, leader = distance < np.where(downhill, _FAR, _NEAR), np.arange(len(X))
    for run in np.argsort(values):
        leader[run] = leader[better[run]] if follows[run] else run
    return leader, distance


def _heights(outlook: Outlook) -> np.ndarray:
    """How far each run is above the best, as a share of the range: warped or not, the larger."""
    both = np.stack([latent := outlook.values[:, 0], outlook.objectives[0].warp.inverse(latent)])
    both -= both.min(axis=1, keepdims=True)
    return np.max(both / np.maximum(np.quantile(both, 0.9, axis=1, keepdims=True), 1e-200), axis=0)


def _elsewhere(outlook: Outlook, heights: np.ndarray, fit: Callable[..., Surrogate]) -> np.ndarray:
    (leader, distance), order = _basins(outlook), np.argsort(outlook.values[:, 0])
    for run in order[leader[order] == order][1:]:
        top = order[leader[order] == run][:3]
        level = len(top) == 3 and heights[top[2]] < 1.02 * heights[run] + _SETTLED
        if level and distance[top[1:]].max() < 1.2 * _NEAR:
            continue
        if (rest := heights[leader] >= heights[run]).sum() < 4:
            break
        values = outlook.objectives[0].warp.inverse(outlook.values[rest, 0])
        model = fit("other basins", outlook.inputs[rest], values, warped=True, noisy=outlook.noisy)
        search = replace(outlook.search, lengthscale=model.lengthscale)
        box = (outlook.places[run] + _REACH * np.outer([-1, 1], search.unit)).clip(0, 1)
        local = replace(outlook, search=search, objectives=[model])
        return local.improving(outlook.improvement(), [run], box)[0]
    return outlook.nominee(outlook.improvement(margin=0.02))[0]


def choose(
    outlook: Outlook, step: int, fit: Callable[..., Surrogate], memory: dict[str, Any]
) -> np.ndarray:
    """The best basin keeps one step in four once it is settled, and one in eight once done."""
    heights = _heights(outlook)
    third = np.sort(heights)[2] if len(heights) > 2 else 1.0
    # Values with a long tail upwards come from valleys, along which progress is slow but real.
    settled = third < _SETTLED and outlook.objectives[0].warp.bend < 1
    period = 8 if third < _DONE else 4 if settled else 1
    if step % period and memory.get("gain", 1) < _WORTHWHILE:
        return _elsewhere(outlook, heights, fit)
    place, log_gain = outlook.nominee(outlook.improvement())
    offset = outlook.search.space.inputs(place[None])[0] - outlook.inputs[heights.argmin()]
    close = np.linalg.norm(offset / outlook.objectives[0].lengthscale) < 0.3
    memory["gain"] = float(np.exp(log_gain) * close)
    return place
