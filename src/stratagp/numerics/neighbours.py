"""Nearest rows, among all rows or among those that come earlier in an order."""

import numpy as np
from scipy.spatial import KDTree

_TREE_COLUMNS = 12  # With more, a tree visits nearly every row, and matrix products are quicker.
_SLACK = 0.5  # A neighbour may be this much farther than the true one, which prunes the search.


class Index:
    """Points that are ready for any number of searches."""

    def __init__(self, points: np.ndarray) -> None:
        self.size, self.wide = len(points), points.shape[1] > _TREE_COLUMNS
        if self.wide:
            from sklearn.neighbors import NearestNeighbors

            self._search = NearestNeighbors(algorithm="brute").fit(points)
        else:
            self._search = KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)

    def nearest(self, points: np.ndarray, count: int) -> np.ndarray:
        """(points, count) row numbers, nearest first, and then −1 if there are too few rows."""
        found = min(count, self.size)
        if self.wide:
            rows = self._search.kneighbors(points, found, return_distance=False)
        else:
            workers = -1 if len(points) > 64 else 1
            rows = self._search.query(points, range(1, found + 1), _SLACK, workers=workers)[1]
        return np.pad(rows, ((0, 0), (0, count - found)), constant_values=-1)


def _first(rows: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    order = np.argsort(~allowed, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(np.where(allowed, rows, -1), order, axis=1)


def other_rows(points: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """The neighbours of each chosen row among all the others."""
    rows = Index(points).nearest(points[chosen], count + 1)
    return _first(rows, rows != chosen[:, None], count)


def earlier_rows(points: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """The neighbours of each chosen row among the rows before it, which are in random order.

    Rows are searched in prefixes that shrink by a third, so most of what is found is earlier.
    """
    found, end = np.empty((len(chosen), count), int), len(points)
    while end:
        start = 2 * end // 3 if end > 3 * count else 0
        if (own := (chosen >= start) & (chosen < end)).any():
            rows = Index(points[:end]).nearest(points[chosen[own]], (2 if start else 3) * count)
            found[own] = _first(rows, rows < chosen[own, None], count)
        end = start
    return found
