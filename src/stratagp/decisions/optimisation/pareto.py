"""Several objectives: the Pareto front, and the volume that a run is expected to add behind it."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from stratagp.acquisitions import log_improvement

_FAR = 1e4  # below any standardised value


def on_front(values: np.ndarray) -> np.ndarray:
    """Marks the rows that no other row beats in one column without losing in another."""
    front = np.ones(len(values), bool)
    for at in np.lexsort(values.T[::-1]):
        if front[at]:
            front &= ~(np.all(values >= values[at], axis=1) & np.any(values > values[at], axis=1))
    return front


def open_boxes(front: np.ndarray, reference: np.ndarray, floor: Any) -> np.ndarray:
    """Disjoint boxes that fill what no row dominates, as (boxes, 2 corners, objectives)."""
    boxes = np.stack(np.broadcast_arrays(floor, reference))[None].astype(float)
    # In order of the last column, what is cut off along it is never cut again.
    for point in front[np.argsort(front[:, -1])]:
        hit = np.all(boxes[:, 1] > point, axis=1)
        rest, pieces = boxes[hit], [boxes[~hit]]
        for axis in reversed(range(len(point))):
            pieces.append(rest[rest[:, 0, axis] < point[axis]])
            pieces[-1][:, 1, axis] = point[axis]
            rest[:, 0, axis] = np.maximum(rest[:, 0, axis], point[axis])
        boxes = np.concatenate(pieces)
    return boxes


def hypervolume(values: np.ndarray, reference: np.ndarray) -> float:
    """The volume between the rows and the reference."""
    floor = np.min(np.vstack([values, reference]), axis=0)
    boxes = open_boxes(values[on_front(values)], reference, floor)
    return float(np.prod(reference - floor) - np.prod(boxes[:, 1] - boxes[:, 0], axis=1).sum())


class VolumeGain:
    """ln Σ_boxes Π_objectives [E(upper − y)₊ − E(lower − y)₊], exact for independent Gaussians."""

    def __init__(self, values: np.ndarray) -> None:
        front = values[on_front(values)]
        # A fifth beyond the front keeps its ends growing; a narrow one borrows the values' scale.
        self.reference = front.max(axis=0) + np.maximum(np.ptp(front, axis=0), 0.5) / 5
        boxes = open_boxes(front, self.reference, -_FAR)
        self._edges = [np.unique(each, return_inverse=True) for each in boxes.T]

    def __call__(self, marginals: list[np.ndarray]) -> np.ndarray:
        total = 0.0
        for (edges, (lower, upper)), (mean, std) in zip(self._edges, marginals, strict=True):
            logs = log_improvement(edges[:, None] - mean, std)
            total += logs[upper] + np.log(np.maximum(-np.expm1(logs[lower] - logs[upper]), 1e-300))
        return logsumexp(total, axis=0)
