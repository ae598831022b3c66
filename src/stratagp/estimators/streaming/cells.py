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
        places: np.ndarray, times: np.ndarray, y: np.ndarray, box: Any, n_splines: Any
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
        gaps = np.diff(np.unique(times))
        step = (
            max(float(np.median(gaps)), float(np.ptp(times)) / (MAX_CELLS - 1))
            if len(gaps)
            else 1.0
        )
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
