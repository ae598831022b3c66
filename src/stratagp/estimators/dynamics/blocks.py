"""A search for stable linear filters around one static curve, as a start for the recurrent GP.

Gradients cannot find such a model when the curve folds, as |x| does: there the best linear model
is zero. But a filter has few parameters, and the curve is a linear regression once they are known.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from stratagp.estimators.dynamics.linear import ridge
from stratagp.models.dynamics.recurrent import KNOTS

_DRAWS, _MOVES = 200, 200


class Blocks(NamedTuple):
    error: float
    first: np.ndarray  # the first filter's weights: own lags, the window of inputs, an offset
    middle: np.ndarray  # its output
    second: np.ndarray  # the second filter's own lags
    curve: np.ndarray  # the curve's slope, knots and offset
    fitted: np.ndarray


def _denominator(dials: np.ndarray, order: int) -> np.ndarray:
    """A filter with a pair of poles and a real one, from three numbers between 0 and 1."""
    frequency, damping, rate = np.exp(np.log([0.01, 0.04, 0.01]) + dials * np.log([250, 60, 500]))
    apart = np.sqrt(complex(damping**2 - 1))
    poles = np.exp([frequency * (apart - damping), frequency * (-apart - damping), -rate])
    return np.poly(poles[2:] if order == 1 else poles[:order]).real


def _from_rest(denominator: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Filtered at unit gain, as if the first value had always held."""
    return series[0] + lfilter([denominator.sum()], denominator, series - series[0], axis=0)


def search_blocks(
    U: np.ndarray, y: np.ndarray, order: int, two: bool, gram: np.ndarray, rng: np.random.Generator
) -> Blocks:
    """U is (steps, lags + 1, inputs), and y one output with NaN. `gram` is that of the knots."""
    known, (lags, inputs) = ~np.isnan(y), U.shape[1:]
    whitener = np.linalg.inv(np.linalg.cholesky(gram))
    table = gram @ whitener.T  # the whitened features at the knots, between which lines will do

    def fitted(dials: np.ndarray) -> Blocks:
        first, delay = _denominator(dials[:3], order), int(dials[6] ** 2 * max(lags - 1.001, 0))
        now, before = U[:, delay], U[:, min(delay + 1, lags - 1)]
        parts = _from_rest(first, np.hstack([now, now - before]))
        mix = (2 * dials[7:] - 1) ** np.repeat([1, 3], inputs) / (parts.std(axis=0) + 1e-12)
        mix /= np.std(parts @ mix) + 1e-12
        level, taps = np.mean(parts @ mix), np.zeros((lags, inputs))
        taps[delay] = mix[:inputs] + mix[inputs:]
        taps[min(delay + 1, lags - 1)] -= mix[inputs:]
        x = parts @ mix - level
        position = np.interp(x, KNOTS, np.arange(len(KNOTS)) * (1 - 1e-9))
        left, share = position.astype(int), position[:, None] % 1
        F = np.column_stack([x, table[left] * (1 - share) + table[left + 1] * share])
        second = _denominator(dials[3:6], order) if two else np.ones(1)
        F = _from_rest(second, F)
        weights = ridge(F[known], y[known], 2e-3)
        found = F @ weights[:-1] + weights[-1]
        error = np.mean((found - y)[known] ** 2) + 2e-3 * weights @ weights
        own = [np.pad(-each[1:], (0, order + 1 - len(each))) for each in (first, second)]
        driving = first.sum() * np.append(taps, -level)
        curve = second.sum() * np.r_[weights[0], weights[1:-1] @ whitener, weights[-1]]
        return Blocks(error, np.append(own[0], driving), x, own[1], curve, found)

    drawn = rng.random((_DRAWS, 7 + 2 * inputs))
    drawn[::2, 3:6] = 1  # Half begin with a second filter that is too quick to matter.
    dials, best = min(((each, fitted(each)) for each in drawn), key=lambda pair: pair[1].error)
    for size in np.geomspace(0.2, 0.02, _MOVES):
        moved = rng.normal(size=len(dials)) * (rng.random(len(dials)) < 0.4)
        tried = np.clip(dials + size * moved, 0, 1)
        if (found := fitted(tried)).error < best.error:
            dials, best = tried, found
    return best
