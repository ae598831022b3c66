"""Space-filling designs."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import qmc
from sklearn.utils import check_random_state

from stratagp.decisions.experiments.space import Space
from stratagp.estimators.base import check_choice, check_count


def sobol_places(width: int, count: int, seed: Any) -> np.ndarray:
    """The start of one scrambled sequence, so a longer design contains a shorter one."""
    return qmc.Sobol(width, rng=seed).random_base2((count - 1).bit_length())[:count]


def latin_places(width: int, count: int, seed: int) -> np.ndarray:
    """A Latin hypercube whose rows swap entries for as long as that moves close ones apart."""
    random = np.random.default_rng(seed)
    places = qmc.LatinHypercube(width, rng=random).random(count)
    for _ in range(min(40 * count, 20_000) * (width > 1 and count > 2)):
        pair, column = random.choice(count, 2, replace=False), random.integers(width)
        rows = places[[*pair, *pair]]
        rows[2:, column] = rows[1::-1, column]
        squares = cdist(rows, places, "sqeuclidean")
        squares[:, pair] = np.inf  # The swap leaves the pair's own distance as it was.
        crowding = np.sum(squares**-8.0, axis=1)
        if crowding[2:].sum() < crowding[:2].sum():
            places[pair] = rows[2:]
    return places


METHODS = {"latin": latin_places, "sobol": sobol_places}


def design(space: Any, n: int, method: str = "latin", *, random_state: Any = 0) -> pd.DataFrame:
    """`n` points that fill a space, a row each. Rows can coincide if no dimension is continuous.

    Args:
        method: "latin" puts one point in each n-th of every dimension, and spreads them out.
            "sobol" can be lengthened later without moving a point.
    """
    space = Space.of(space)
    check_choice("method", method, list(METHODS))
    check_count("n", n, 100_000, optional=False)
    seed = check_random_state(random_state).randint(2**31)
    return space.frame(space.codes(METHODS[method](len(space), int(n), seed)))
