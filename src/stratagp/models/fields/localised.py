"""The localised spatio-temporal model of Osama, Zachariah and Schön (2018).

y = level + Σ_a Σ_j w_aj spline_a(place) cos_j(time) + noise, so each region has a spectrum of its
own. Fitting the weights' prior variances to the data's covariance comes down to minimising

    ‖y − Φw‖ + Σ √(Γ_jj / n) |w_j|,    Γ = ΦᵀΦ,

which has no constant to tune. Time is cut into equal cells. Γ is then block diagonal over cells,
and the penalty separates over cosines, so ADMM alternates between the two by a cosine transform.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from stratagp.registry import register

_TOLERANCE, _MOST_STEPS = 2e-3, 1000
_BAND = 8  # The spectrum is averaged over frequencies within one part in this many.


@register
@dataclass(frozen=True)
class Splines:
    """Products of cubic B-splines over a box. They add up to 1, and few are active at a place."""

    box: np.ndarray  # (2, dimensions)
    counts: np.ndarray  # along each

    def __call__(self, places: np.ndarray) -> np.ndarray:
        found, pieces = np.ones((len(places), 1)), np.maximum(self.counts - 3, 0)
        scaled = (places - self.box[0]) / (self.box[1] - self.box[0])
        for column, count, own in zip(scaled.clip(0, 1).T, self.counts, pieces, strict=True):
            if count < 4:  # Too few for a cubic: the polynomials of Bernstein.
                k, u = np.arange(count), column[:, None]
                along = [math.comb(count - 1, i) for i in k] * u**k * (1 - u) ** k[::-1]
            else:
                r = np.abs(column[:, None] * own + 1 - np.arange(count))
                along = (np.maximum(2 - r, 0) ** 3 - 4 * np.maximum(1 - r, 0) ** 3) / 6
            found = (found[:, :, None] * along[:, None]).reshape(len(places), -1)
        return found


class Solution(NamedTuple):
    level: float
    series: np.ndarray  # (cells, splines): each spline's weight through time
    weights: np.ndarray  # its cosine transform, most of which is zero
    noise: float


def _forward(series: np.ndarray) -> np.ndarray:
    return fft.dct(series, axis=0, norm="ortho")


def _back(weights: np.ndarray) -> np.ndarray:
    return fft.idct(weights, axis=0, norm="ortho")


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def feature_squares(squares: np.ndarray) -> np.ndarray:
    """Γ's diagonal as (cosines, splines), by cos² x = (1 + cos 2x) / 2."""
    own, cells = np.einsum("tii->ti", squares), len(squares)
    phases = np.exp(-1j * math.pi * np.arange(cells) / cells)[:, None]
    doubled = (phases * fft.fft(own, axis=0)).real
    doubled[0] = 0
    return np.maximum(own.sum(axis=0) + doubled, 0) / cells


def solve(squares: np.ndarray, products: np.ndarray, total: float, cosines: int) -> Solution:
    """From Σ s sᵀ and Σ s y in each cell, for the splines' values s, and Σ y² over all."""
    masses, diagonal = squares.sum(axis=2), feature_squares(squares)
    count = masses.sum()
    scale = math.sqrt(max(total / count - (products.sum() / count) ** 2, 0)) + 1e-150
    penalty = np.sqrt(diagonal)
    penalty[cosines:], penalty[:, diagonal[0] <= 0] = np.inf, np.inf
    stiffness = 0.3 * diagonal[0] + 1e-3 * diagonal[0].mean()
    inverses = np.linalg.inv(squares + np.diag(stiffness))
    series, dual = np.zeros((2, *products.shape))
    # The level is not penalised, and is eliminated from each least-squares step.
    response = _times(inverses, masses)
    for step in range(_MOST_STEPS):
        free = _times(inverses, products + stiffness * (series - dual))
        level = (products.sum() - np.sum(masses * free)) / (count - np.sum(masses * response))
        free -= level * response
        if step % 5 == 0:
            fitted = free + level
            misfit = total + np.sum(fitted * (_times(squares, fitted) - 2 * products))
            std = math.sqrt(max(misfit / count, 0)) + 1e-6 * scale
        relaxed = 1.6 * free - 0.6 * series + dual
        wanted = _forward(relaxed)
        weights = np.sign(wanted) * np.maximum(np.abs(wanted) - std * penalty / stiffness, 0)
        before, series = series, _back(weights)
        dual = relaxed - series
        gap = np.sum(stiffness * ((series - before) ** 2 + (series - free) ** 2)) / count
        if step > 20 and gap < (_TOLERANCE * std) ** 2:
            break
    # A lasso spends one degree of freedom on each weight that is not zero.
    freedom = max(count - np.count_nonzero(weights) - 1, count / 10)
    return Solution(float(level), series, weights, std**2 * count / freedom)


def bridged(solution: Solution, seen: np.ndarray, masses: np.ndarray) -> Solution:
    """With the cells that have no reading kriged from the rest, under the splines' mean spectrum.

    A single spline's spectrum is as noisy as a periodogram, and so is what it puts into a gap.
    """
    power, orders = np.cumsum(np.append(0, solution.weights**2 @ masses)), np.arange(len(seen))
    low, high = orders - orders // _BAND, np.minimum(orders + orders // _BAND + 1, len(seen))
    spectrum = np.maximum(power[high] - power[low], 0) / (high - low)
    spectrum += 1e-10 * spectrum.max() + 1e-300
    picks = np.eye(len(seen))[:, ~seen]
    precision = _back(_forward(picks) * (spectrum.max() / spectrum)[:, None])
    series = solution.series.copy()
    series[~seen] = -np.linalg.solve(precision[~seen], precision[seen].T @ series[seen])
    return solution._replace(series=series)
