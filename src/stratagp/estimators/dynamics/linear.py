"""Linear models of a record: they choose the lags, start the others, and describe what is left."""

import itertools
from typing import Any

import numpy as np
from scipy.linalg import solve_toeplitz

from stratagp.estimators.dynamics.records import Records
from stratagp.numerics.kalman import Moments

_OWN, _INPUT = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25), (1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 30, 40)


def ridge(F: np.ndarray, targets: np.ndarray, penalty: float = 1e-6) -> np.ndarray:
    """Weights of standardised features, and last the intercept."""
    F = np.column_stack([F, np.ones(len(F))])
    return np.linalg.solve(F.T @ F + (penalty * len(F) + 1e-9) * np.eye(F.shape[1]), F.T @ targets)


def moments_of(states: np.ndarray) -> Moments:
    offsets = states - states.mean(axis=0)
    covariance = offsets.T @ offsets / len(states)
    return Moments(states.mean(axis=0), covariance + np.diag(1e-8 * np.diag(covariance) + 1e-30))


def complete_steps(records: Records, lags: int) -> np.ndarray:
    """Marks the steps whose outputs are known, and those of the `lags` steps before; if there are
    few such, all whose own outputs are known."""
    own: Any = (
        records.seen.all(axis=1) if records.seen.all(axis=1).sum() > 5 else records.seen.any(axis=1)
    )
    whole = (
        own & records.window(records.seen, range(1, lags + 1)).all(axis=1) & (records.age >= lags)
    )
    return whole if whole.sum() > own.sum() / 3 else own


def principal(y: np.ndarray, count: int) -> np.ndarray:
    """The leading principal directions of standardised outputs, as columns; all, unrotated."""
    if y.shape[1] <= count:
        return np.eye(y.shape[1])
    return np.linalg.eigh(y.T @ y)[1][:, : -count - 1 : -1]


def choose_lags(records: Records, lags: int | None, input_lags: int | None) -> tuple[int, int]:
    """The fewest lags of outputs and inputs whose linear model comes near the best by BIC."""
    records = records.sample(20_000)
    y = records.filled()
    y, inputs = y @ principal(y, 3), records.u.shape[1]
    room = min(records.seen.any(axis=1).sum() / 3.5 / y.shape[1], records.age.max() / 2)
    own = [lags] if lags else [n for n in _OWN if n <= max(1, min(room, 10 if inputs else 25))]
    driven = (
        [input_lags]
        if input_lags is not None
        else [n for n in _INPUT if n <= max(1, room / max(1, inputs))]
    )
    driven = driven if inputs else [0]
    rows = complete_steps(records, max(own))
    rows &= records.age >= min(max(driven), np.median(records.age[rows]))
    F = np.hstack([records.window(y, range(1, max(own) + 1)), records.inputs(max(driven)), y])[rows]
    C, count = np.cov(F.T, bias=True) + 1e-10 * np.eye(F.shape[1]), rows.sum()
    costs, targets = {}, np.arange(-y.shape[1], 0)
    for a, b in itertools.product(own, driven):
        used = np.append(
            np.arange(a * y.shape[1]), max(own) * y.shape[1] + np.arange((b + 1) * inputs)
        )
        cross = C[np.ix_(used, targets)]
        left = C[targets, targets] - np.sum(
            cross * np.linalg.solve(C[np.ix_(used, used)], cross), 0
        )
        price = len(used) * np.log(count) / max(count - len(used), 1)
        costs[a, b] = np.mean(np.log(np.maximum(left, 1e-8))) + price
    # On a long record every further lag is significant, long after it has stopped mattering.
    near = [pair for pair, cost in costs.items() if cost <= min(costs.values()) + 0.1]
    return min(near, key=lambda pair: (pair[0] * y.shape[1] + pair[1] * inputs, costs[pair]))


def autocovariance(errors: np.ndarray, count: int) -> np.ndarray:
    """(count, columns): mean products at lags from 0, about zero. NaN counts as zero."""
    size = 2 * max(len(errors), count)
    sums = np.fft.irfft(np.abs(np.fft.rfft(np.nan_to_num(errors), size, axis=0)) ** 2, size, axis=0)
    return sums[:count] / np.maximum((~np.isnan(errors)).sum(axis=0), 1)


def correlation_time(errors: np.ndarray) -> float:
    """About how many of these errors say as much as one independent error."""
    count = max(2, min(len(errors) // 8, 500))
    found = autocovariance(errors, count)
    squares = np.mean((found[1:] / np.maximum(found[0], 1e-300)) ** 2, axis=1) - 1 / len(errors)
    return 1 + 4 * max(0.0, squares @ np.linspace(1, 0, count)[1:])


def autoregression(autocovariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Yule and Walker's coefficients for each column, always stable, and their shocks' variance."""
    columns = [solve_toeplitz(each[:-1], each[1:]) for each in autocovariances.T]
    coefficients = np.transpose(columns)
    return coefficients, autocovariances[0] - np.sum(coefficients * autocovariances[1:], axis=0)


def filled_from_the_past(records: Records, lags: int, input_lags: int) -> np.ndarray:
    """The outputs, with a linear model's predictions in the gaps.

    A straight line across a gap would tell the regressors of the next step what it is going to be.
    """
    y, u = records.filled(), records.inputs(input_lags)
    if records.seen.all():
        return y
    rows, ends = complete_steps(records, lags), (y.min(axis=0), y.max(axis=0))
    weights = ridge(np.hstack([records.window(y, range(1, lags + 1)), u])[rows], y[rows], 1e-3)
    for at in np.flatnonzero(~records.seen.all(axis=1) & (records.age > 0)):
        past = y[at - np.minimum(np.arange(1, lags + 1), records.age[at])]
        y[at] = np.where(
            records.seen[at], y[at], (np.r_[past.ravel(), u[at], 1] @ weights).clip(*ends)
        )
    return y


def subspace_states(records: Records, lags: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The combinations of the past that say most of the coming outputs (canonical variates).

    They are (steps, count), each at the step whose outputs it has seen; with their correlations.
    """
    y, steps = records.filled(), np.arange(len(records))
    past = np.hstack([records.window(each, range(lags)) for each in (y, records.u)])
    ahead = np.minimum(steps + lags, len(y) - 1)
    rows = (records.age >= lags) & (records.age[ahead] == records.age + lags)
    coming, inputs = (records.window(each, range(lags))[ahead] for each in (y, records.u))
    given = np.column_stack([inputs, np.ones(len(y))])[rows]
    P, F = (each[rows] - given @ ridge(inputs[rows], each[rows]) for each in (past, coming))
    whiten = [
        np.linalg.inv(np.linalg.cholesky(M.T @ M / len(M) + 1e-3 * np.eye(M.shape[1])))
        for M in (P, F)
    ]
    directions, correlations, _ = np.linalg.svd(whiten[0] @ (P.T @ F / len(P)) @ whiten[1].T)
    return past @ whiten[0].T @ directions[:, :count], correlations
