"""Bringing a simulation's bands to what it was seen to miss by.

A model that is fitted one step ahead takes its errors for independent. Where they are not, they
pile up faster than it thinks. An ensemble can err the other way. Only the variance beyond that of
one step is changed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stratagp.registry import register


def moments(means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of an even mixture along the second axis."""
    return means.mean(axis=1), variances.mean(axis=1) + means.var(axis=1)


@register
@dataclass(frozen=True)
class Widening:
    factor: Any = 1.0  # of each output
    least: Any = 0.0  # the variance of one step

    @staticmethod
    def covering(errors: np.ndarray, variances: np.ndarray) -> "Widening":
        """The least with which 95% bands hold 95% of these errors, NaN aside."""
        least = variances.min(axis=0)
        needed = (errors**2 / 1.96**2 - least) / np.maximum(variances - least, 0.1 * least)
        factors = [
            np.quantile(n[~np.isnan(n)], 0.95) if np.any(~np.isnan(n)) else 1 for n in needed.T
        ]
        return Widening(np.clip(factors, 1, 1e3), least)

    def stretch(self, variance: np.ndarray) -> np.ndarray:
        """The factor on a standard deviation."""
        return np.sqrt(1 + (self.factor - 1) * np.maximum(1 - self.least / variance, 0))

    def __call__(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = (each[:, None] for each in moments(means, variances))
        stretch = self.stretch(variance)
        return mean + stretch * (means - mean), stretch**2 * variances
