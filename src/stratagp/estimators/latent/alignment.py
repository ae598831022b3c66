"""Pairing the rows of two views that were recorded apart."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from stratagp.estimators.latent.fitting import LatentFit
from stratagp.estimators.latent.inference import take
from stratagp.estimators.latent.new_rows import best, complete
from stratagp.numerics.chunks import pad_rows, padded_size
from stratagp.numerics.scope import to_numpy

MAX_ROWS = 5000
_ROUNDS = 8  # in which the greedy method learns from the pairs that it has made


def _surprise(fit: LatentFit, given: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """(given, candidates): −ln p(candidate | given row) + ln p(candidate), cell by cell."""
    y, known = complete(fit, given, None), ~np.isnan(candidates)
    r, values = 1 / np.maximum(y.variance, 1e-12), np.nan_to_num(candidates)
    own = (r * y.mean**2 - np.log(r)) @ known.T
    return (own - 2 * (r * y.mean) @ values.T + (r - 1) @ values.T**2) / 2


def _costs(fit: LatentFit, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _surprise(fit, first, second) + _surprise(fit, second, first).T


def _taught(fit: LatentFit, first: np.ndarray, second: np.ndarray) -> LatentFit:
    """With q(u) conditioned on these pairs too."""
    Y = np.where(np.isnan(first), second, first)
    latents, size = best(fit, Y)[0], padded_size(len(Y))
    Y = np.where(np.isnan(Y), complete(fit, Y, None).mean, Y)
    rows, weights = pad_rows(np.arange(len(Y)), size), 1.0 * (np.arange(size) < len(Y))
    return replace(
        fit, posterior=to_numpy(fit.posterior.updated(take(latents, rows), Y[rows], weights))
    )


def align(fit: LatentFit, first: np.ndarray, second: np.ndarray, method: str) -> np.ndarray:
    """Rows hold all views' columns, with NaN outside their own. −1 marks one left unpaired."""
    pairs = np.full(len(first), -1)
    if method == "optimal":
        rows, columns = linear_sum_assignment(_costs(fit, first, second))
        pairs[rows] = columns
        return pairs
    free, total = np.arange(len(second)), min(len(first), len(second))
    for count in map(len, np.array_split(np.arange(total), min(total, _ROUNDS))):
        open_, made = np.flatnonzero(pairs < 0), []
        costs = _costs(fit, first[open_], second[free])
        for _ in range(count):  # The surest pair first.
            row, column = np.unravel_index(costs.argmin(), costs.shape)
            costs[row], costs[:, column], pairs[open_[row]] = np.inf, np.inf, free[column]
            made.append(open_[row])
        free = np.setdiff1d(free, pairs)
        fit = _taught(fit, first[made], second[pairs[made]])
    return pairs
