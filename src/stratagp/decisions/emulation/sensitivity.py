"""Sobol indices of a fitted regressor, with the uncertainty that its runs leave."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from stratagp.decisions.experiments.designs import sobol_places
from stratagp.decisions.experiments.space import Space
from stratagp.tables.names import find_columns

_FINE, _COARSE, _REPEATS, _DRAWS = 2048, 256, 4, 96


def _indices(
    function: Callable[[Any], np.ndarray], space: Space, count: int, random: Any
) -> np.ndarray:
    """(functions, first and total, dimensions), by Saltelli's and Jansen's estimators."""
    A, B = np.hsplit(sobol_places(2 * len(space), count, random), 2)
    swapped = [np.where(column, B, A) for column in np.eye(len(space), dtype=bool)]
    table = space.frame(space.codes(np.vstack([A, B, *swapped])))
    values = function(table if space.named else table.set_axis(range(len(space)), axis=1))
    values = values.reshape(len(values), -1, count)
    a, b, mixed = np.split(values - values[:, :2].mean(axis=(1, 2), keepdims=True), [1, 2], axis=1)
    variance = np.mean(a**2 + b**2, axis=2) / 2
    if np.ptp(values[0]) <= 1e-9 * np.abs(values[0]).max():
        raise ValueError("the output is constant over this space, so it has no variance to share")
    both = np.mean([b * (mixed - a), (mixed - a) ** 2 / 2], axis=3)
    return (both / variance).swapaxes(0, 1)


def sobol_indices(
    model: Any, space: Any, *, target: int | str = 0, level: float = 0.95, random_state: Any = 0
) -> pd.DataFrame:
    """Each input's share of the output's variance, alone ("first") and with others ("total").

    Inputs are independent and uniform over the space, or over its logarithm. The credible
    intervals come from functions drawn from the posterior, and allow for the sampling error too.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
    space, seed = Space.of(space), check_random_state(random_state).randint(2**31)
    paths = model.sample_functions(_DRAWS, random_state=seed)
    at = find_columns([target], model.target_names_)[0] if isinstance(target, str) else target

    def mean(X: Any) -> np.ndarray:
        return model.predict_dist(X, latent=True).mean.reshape(1, len(X), -1)[..., at]

    def mean_and_draws(X: Any) -> np.ndarray:
        return np.vstack([mean(X), paths(X).reshape(_DRAWS, len(X), -1)[..., at]])

    # Draws are dear, so on a small design they only say how far from the mean's index theirs lie.
    fine = np.vstack([_indices(mean, space, _FINE, seed + run) for run in range(_REPEATS)])
    coarse, centre = _indices(mean_and_draws, space, _COARSE, seed), fine.mean(axis=0)
    chance = np.random.default_rng(seed).standard_t(_REPEATS - 1, coarse[1:].shape)
    draws = centre + coarse[1:] - coarse[0] + chance * fine.std(axis=0, ddof=1) / _REPEATS**0.5
    found = np.quantile(draws, [0.5, (1 - level) / 2, (1 + level) / 2], axis=0).clip(0, 1)
    columns = [kind + end for kind in ("first", "total") for end in ("", "_lower", "_upper")]
    return pd.DataFrame(
        found.T.reshape(len(space), -1), pd.Index(space.names, name="input"), columns
    )
