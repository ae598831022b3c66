"""A floor under a forecast's variance, from how its trend erred on held-out stretches.

A trend that is slightly wrong errs more with every step, which no member's variance allows for.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from stratagp.data import Data
from stratagp.decisions.validation import Validation
from stratagp.registry import register


@register
@dataclass(frozen=True)
class Drift:
    column: int  # of the inputs, which is time
    end: float  # of the training rows
    reach: float  # the farthest ahead that was tried
    rate: float  # the standard deviation of the error in the slope
    most: float  # the variance of all targets

    @staticmethod
    def of(data: Data, column: int, validation: Validation, errors: np.ndarray) -> "Drift":
        """`errors` are those of the held rows, fold by fold."""
        time, folds = data.X[:, column], list(zip(validation.given, validation.held, strict=True))
        aheads = [time[held] - time[given].max() for given, held in folds]
        parts = np.split(errors, np.cumsum(list(map(len, aheads)))[:-1])
        slopes = [e @ h / (h @ h + 1e-300) for e, h in zip(parts, aheads, strict=True)]
        # Each stretch gives one slope, so their spread is itself uncertain.
        doubt = stats.t.ppf(0.975, max(len(slopes), 3)) / stats.norm.ppf(0.975)
        rate = doubt * np.sqrt(np.mean(np.square(slopes)))
        found = time.max(), max(map(np.max, aheads)), rate, data.y.var()
        return Drift(column, *map(float, found))

    def floors(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A line's error as far as was tried, and then a random walk's.

        The second stops sooner. It is for a warped member, whose mean moves as it widens.
        """
        ahead = np.maximum(X[:, self.column] - self.end, 0)
        variance = self.rate**2 * ahead * np.minimum(ahead, self.reach)
        return np.minimum(variance, self.most), np.minimum(variance, self.most / 20)
