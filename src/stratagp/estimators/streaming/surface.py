"""The field that a stream's sums imply, and how far it can be trusted."""

import functools
import math

import numpy as np
from scipy import fft
from scipy.spatial import KDTree
from sklearn.isotonic import IsotonicRegression

from stratagp.estimators.streaming.cells import Cells
from stratagp.models.fields.localised import Solution, bridged, solve

_HORIZON = 0.25  # of the stream's span, before and after it
_ROWS_A_WEIGHT = 2
_CELLS_A_SPLINE = 50, 1  # of time, that count as being as far as the next spline
_GAPS = (1, 2, 1, 4, 1, 8, 1, 2, 16, 1, 4, 32)  # cells hidden at a time


def _distances(seen: np.ndarray) -> np.ndarray:
    """From each cell to the nearest other one that has readings."""
    cells, known = np.arange(len(seen)), np.concatenate([[-np.inf], np.flatnonzero(seen), [np.inf]])
    after = known[np.searchsorted(known, cells, "right")] - cells
    return np.minimum(
        np.minimum(after, cells - known[np.searchsorted(known, cells) - 1]), len(seen)
    )


class Surface:
    def __init__(self, cells: Cells) -> None:
        used = np.flatnonzero(cells.squares.any(axis=(1, 2)))
        span = used[-1] + 1 - used[0]
        before = math.ceil(span * _HORIZON / 5)
        after = fft.next_fast_len(before + span + math.ceil(span * _HORIZON), True) - before - span
        self.squares, self.products, self.totals = (
            np.pad(each[used[0] : used[-1] + 1], [(before, after)] + [(0, 0)] * (each.ndim - 1))
            for each in cells.sums
        )
        self.splines, self.step, self.level = cells.splines, cells.step, cells.level
        self.origin = cells.origin + (used[0] - before + 0.5) * cells.step
        self.seen, count = np.asarray(self.squares.any(axis=(1, 2))), self.squares.sum()
        self.variance = self.totals.sum() / count - (self.products.sum() / count) ** 2
        self.variance = max(
            self.variance, ((1e-9 if count > 1.5 else 1) * (abs(self.level) or 1)) ** 2
        )
        weights = count / _ROWS_A_WEIGHT * len(self.seen) / span
        self.cosines = max(1, int(weights / self.products.shape[1]))
        self.solution = self._solved(self.seen)
        self.noise = max(self.solution.noise, 1e-10 * self.variance)
        self.usual = self.solution.series[self.seen].mean(axis=0)

    def _solved(self, kept: np.ndarray) -> Solution:
        sums = self.squares * kept[:, None, None], self.products * kept[:, None], self.totals @ kept
        return bridged(solve(*sums, self.cosines), kept, sums[0].sum(axis=(0, 1)))

    def _hidden(self) -> np.ndarray:
        """Gaps of many lengths, and the last tenth, among the cells that have readings."""
        cells, hidden, at = np.flatnonzero(self.seen), np.zeros_like(self.seen), 2
        for gap in np.resize(_GAPS, len(cells)):
            gap = min(gap, len(cells) // 16 + 1)
            hidden[cells[at : at + gap]] = True
            at += 3 * gap + 8
        hidden[cells[len(cells) - len(cells) // 10 :]] = True
        return hidden

    @functools.cached_property
    def covariances(self) -> np.ndarray:
        """(cells, splines, splines), of the splines' weights.

        The lasso has no posterior. What other times say about a cell is measured by hiding cells,
        by their distance from the rest, and the cell's own readings then narrow it as in a Bayesian
        regression. Directions that no reading has ever shown keep the variance of all readings.
        """
        hidden, size = self._hidden(), self.products.shape[1]
        overall = self.squares.sum(axis=0)
        shape, growth = np.eye(size), np.full(len(hidden), self.variance)
        if hidden.sum() >= 3:
            without = self._solved(self.seen & ~hidden)
            errors = (
                (self.solution.series - without.series)[hidden]
                + self.solution.level
                - without.level
            )
            sizes = np.einsum("ti,ij,tj->t", errors, overall, errors) / overall.sum()
            if sizes.any():
                shape = errors.T @ errors / sizes.sum() + 1e-3 * shape
            tried, apart = _distances(self.seen & ~hidden)[hidden], _distances(self.seen)
            growth = (
                IsotonicRegression(out_of_bounds="clip")
                .fit(np.log2(tried).round(), sizes)
                .predict(np.log2(apart))
            )
            # Beyond the distances tried, it closes in on the variance of all readings.
            beyond = np.clip(apart / tried.max() - 1, 0, 1)
            growth = np.maximum(growth, beyond * self.variance) + 1e-6 * self.variance
        found = np.linalg.inv(
            np.linalg.inv(shape) / growth[:, None, None] + self.squares / self.noise
        )
        return found + np.linalg.inv(overall / self.noise + np.eye(size) / self.variance)

    def _position(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each time lies among the cells' centres, and whether it is within the horizon."""
        position, last = (times - self.origin) / self.step, len(self.seen) - 1
        return position.clip(0, last), (position >= 0) & (position <= last)

    def mean(self, places: np.ndarray, times: np.ndarray) -> np.ndarray:
        (position, within), series = self._position(times), self.solution.series
        left = np.minimum(position.astype(int), len(series) - 2)
        weights = series[left] + (position - left)[:, None] * (series[left + 1] - series[left])
        weights = np.where(within[:, None], weights, self.usual)
        return self.level + self.solution.level + np.sum(self.splines(places) * weights, axis=1)

    def variance_at(self, places: np.ndarray, times: np.ndarray) -> np.ndarray:
        (position, within), s, box = self._position(times), self.splines(places), self.splines.box
        found = np.einsum("ni,nij,nj->n", s, self.covariances[position.round().astype(int)], s)
        outside = np.linalg.norm((places - places.clip(*box)) / np.ptp(box, axis=0), axis=1)
        unknown = np.maximum(~within, np.minimum(outside * self.splines.counts.max(), 1) ** 2)
        return found + unknown * self.variance

    def lasting_share(self, places: np.ndarray, times: np.ndarray, y: np.ndarray) -> float:
        """How much of the readings' misfit is detail too fine for the splines, rather than noise.

        Only that part is shared with a neighbour: at one place in the next cell of time, or in one
        cell at the next place.
        """
        misfits, splines = y - self.mean(places, times), self.splines
        spacing, shared = np.ptp(splines.box, axis=0) / splines.counts, []
        for cells in _CELLS_A_SPLINE:
            points = np.column_stack([cells * places / spacing, times / self.step])
            pairs = KDTree(points).query(points, [1, min(2, len(y))])[1]
            shared.append(misfits[pairs].prod(axis=1).mean())
        # Fitting takes this much from the correlation of neighbours.
        leverage = np.count_nonzero(self.solution.weights) / len(y)
        return float(np.clip(max(shared) / self.noise + leverage, 0, 1))
