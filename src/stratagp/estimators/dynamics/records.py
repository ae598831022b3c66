"""Records of inputs and outputs, joined end to end."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import median_filter


@dataclass(frozen=True)
class Records:
    u: np.ndarray  # (steps, inputs)
    y: np.ndarray  # (steps, outputs), NaN in gaps
    age: np.ndarray  # steps since the record began

    def __len__(self) -> int:
        return len(self.y)

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.y)

    def window(self, series: np.ndarray, lags: range) -> np.ndarray:
        """Earlier values side by side, the newest first. Before a record, its first."""
        rows = np.arange(len(self))[:, None] - np.minimum(np.array(lags, int), self.age[:, None])
        return series[rows].reshape(len(self), len(lags) * series.shape[1])

    def inputs(self, lags: int) -> np.ndarray:
        """Each step's inputs, and those of the `lags` steps before."""
        return self.window(self.u, range(lags + 1))

    def take(self, rows: Any) -> "Records":
        """These steps. A new record begins after each that is skipped."""
        rows = np.arange(len(self))[rows]
        begins, index = (
            (np.diff(rows, prepend=-2) != 1) | (self.age[rows] == 0),
            np.arange(len(rows)),
        )
        return Records(self.u[rows], self.y[rows], index - np.maximum.accumulate(index * begins))

    def sample(self, steps: int, pieces: int = 2) -> "Records":
        """All steps, or this many in a few stretches that lie apart and in which outputs move."""
        length = steps // pieces
        if len(self) <= steps:
            return self
        activity = np.cumsum(
            np.any(np.diff(self.filled(), axis=0, prepend=0) != 0, axis=1) & self.seen.any(1)
        )
        rows = []
        for part in np.array_split(np.arange(len(self)), pieces):
            starts = part[: max(1, len(part) - length + 1)]
            busy = activity[starts + length - 1] - activity[starts]
            good = starts[busy >= 0.9 * busy.max()]
            rows.append(good[len(good) // 2] + np.arange(length))
        return self.take(np.concatenate(rows))

    def hiding(self, hidden: Any) -> "Records":
        """With the marked steps' outputs, or the marked outputs, as gaps."""
        return replace(self, y=np.where(hidden.reshape(len(self), -1), np.nan, self.y))

    def filled(self) -> np.ndarray:
        """The outputs, with straight lines across the gaps."""
        steps = np.arange(len(self))
        pairs = zip(self.y.T, self.seen.T, strict=True)
        return np.column_stack(
            [np.interp(steps, steps[ok], y[ok]) if ok.any() else 0.0 * steps for y, ok in pairs]
        )

    def despiked(self) -> "Records":
        """With gaps in place of outputs that lie far from the median of their neighbours."""
        y = self.filled()
        for size in (7, 5):
            smooth = median_filter(y, (size, 1), mode="mirror")
            distance = np.abs(y - smooth)
            usual = np.quantile(np.abs(np.diff(smooth, axis=0)), 0.75, axis=0) + np.median(
                distance, axis=0
            )
            y = np.where(distance > 3 * usual, smooth, y)
        return self.hiding(y != self.y)

    def fold(self, index: int, count: int) -> np.ndarray:
        """Marks one of `count` stretches with equal shares of the outputs."""
        known = np.cumsum(self.seen.any(axis=1))
        return (known - 1).clip(0) * count // known[-1] == index
