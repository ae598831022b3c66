"""All that is kept of a stream: sums over the readings in each cell of time."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from stratagp.models.fields.localised import Splines
from stratagp.parts import spread
from stratagp.registry import register

MAX_CELLS, MAX_SPLINES = 2048, 64
_PLACES_A_SPLINE = 2.5
ROOM = 0.05  # around the first places, as a share of their range
_LONGEST_GAP, _FEWEST_GAPS = 3, 7  # The first is in spans of the rest of the stream.


def check_gaps(times: np.ndarray, covered: tuple[float, float] | None, step: Any) -> None:
    """Refuse a stray time, such as a clock's zero. The cells would merge for good to reach it."""
    gaps = np.diff(times := np.unique(np.append(times, covered or ())))
    if covered:
        gaps[(times[:-1] >= covered[0]) & (times[1:] <= covered[1])] = 0
    elif len(gaps) < _FEWEST_GAPS:
        return
    if not gaps.any():
        return
    rest = np.ptp(times) - (longest := gaps.max())
    if longest > max(_LONGEST_GAP * rest, MAX_CELLS * (step or np.median(gaps))):
        raise ValueError(
            f"the times jump from {times[gaps.argmax()]:.12g} to {times[gaps.argmax() + 1]:.12g} "
            f"(dates count in days since 1970), and otherwise span {rest:.6g}. No row of this "
            "batch was added; leave the stray rows out, or start a new model"
        )


@register
@dataclass
class Cells:
    """When the stream outgrows `MAX_CELLS`, neighbouring cells merge."""

    splines: Splines
    origin: float  # the start of the first cell
    step: float
    level: float  # from which the readings are measured
    squares: np.ndarray  # (cells, splines, splines)
    products: np.ndarray  # (cells, splines)
    totals: np.ndarray  # (cells,): Σ y²

    @staticmethod
    def around(
        places: np.ndarray, times: np.ndarray, y: np.ndarray, box: Any, n_splines: Any, step: Any
    ) -> "Cells":
        """Empty cells and splines that suit these first readings."""
        width, low, high = places.shape[1], places.min(axis=0), places.max(axis=0)
        if box is None:
            room = ROOM * np.where(high > low, high - low, spread(places))
            box = np.array([low - room, high + room])
        wanted = min(len(np.unique(places, axis=0)) / _PLACES_A_SPLINE, MAX_SPLINES, len(y) / 30)
        count = n_splines or max(2, int(wanted ** (1 / width) + 1e-9))
        if (size := count**width) > 4 * MAX_SPLINES:
            raise ValueError(f"{size} splines are more than the limit of {4 * MAX_SPLINES}")
        if step is None and len(gaps := np.diff(np.unique(times))):
            # A whole number of cells spans the times, so that months of uneven length stay apart.
            step = float(np.ptp(times)) / min(np.rint(gaps / np.median(gaps)).sum(), MAX_CELLS - 1)
        step = step or 1.0
        empty = np.zeros((0, size, size)), np.zeros((0, size)), np.zeros(0)
        splines = Splines(box, np.full(width, count))
        return Cells(splines, float(times.min()) - step / 2, step, float(y.mean()), *empty)

    @property
    def sums(self) -> tuple[np.ndarray, ...]:
        return self.squares, self.products, self.totals

    def _widen(self, before: int, after: int, merge: bool = False) -> None:
        sums = (np.pad(each, [(before, after)] + [(0, 0)] * (each.ndim - 1)) for each in self.sums)
        self.squares, self.products, self.totals = (e[::2] + e[1::2] if merge else e for e in sums)
        self.origin, self.step = self.origin - before * self.step, self.step * (1 + merge)

    def _cover(self, earliest: float, latest: float) -> None:
        while True:
            first, last = (
                math.floor((each - self.origin) / self.step) for each in (earliest, latest)
            )
            held = len(self.totals)
            before, after = max(-first, 0), max(last + 1 - held, 0)
            if not before and not after:
                return
            if before + held + after <= MAX_CELLS:  # Spare cells make growth rare.
                self._widen(before, min(after and after + held // 4, MAX_CELLS - before - held))
            else:
                self._widen(0, held % 2, merge=True)

    def add(self, places: np.ndarray, times: np.ndarray, y: np.ndarray) -> None:
        self._cover(times.min(), times.max())
        cells = ((times - self.origin) // self.step).astype(int).clip(0, len(self.totals) - 1)
        order = np.argsort(cells, kind="stable")
        edges = np.union1d(np.flatnonzero(np.diff(cells[order])) + 1, range(2**14, len(y), 2**14))
        for rows in np.split(order, edges.astype(int)):
            s, own, cell = self.splines(places[rows]), y[rows] - self.level, cells[rows[0]]
            self.squares[cell] += s.T @ s
            self.products[cell] += own @ s
            self.totals[cell] += own @ own
