"""Functions to minimise or emulate, written for any library.

A dimension is (low, high), of whole numbers if both are, (low, high, "log"), or a list of choices.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Objective(NamedTuple):
    function: Callable
    space: list
    calls: int
    minimum: float
    noise: float = 0.0
    trap: float = np.inf  # the regret of the second-best basin's floor


def branin(x):
    valley = x[1] - 5.1 * x[0] ** 2 / (4 * np.pi**2) + 5 * x[0] / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10


def wells(depths, widths, centres, x):
    distances = np.sum(widths * (np.asarray(x)[: centres.shape[1]] - centres) ** 2, axis=1)
    return -np.dot(depths, np.exp(-distances))


hartmann3 = functools.partial(
    wells,
    [1, 1.2, 3, 3.2],
    np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]]),
    np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]) / 1e4,
)
hartmann6 = functools.partial(
    wells,
    [1, 1.2, 3, 3.2],
    np.array(
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ]
    ),
    np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    )
    / 1e4,
)


def ackley(x):
    x = np.asarray(x)
    funnel = -20 * np.exp(-0.2 * np.sqrt(np.mean(x**2)))
    return funnel - np.exp(np.mean(np.cos(2 * np.pi * x))) + 20 + np.e


def rosenbrock(x):
    x = np.asarray(x, float)
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@functools.cache
def _diabetes():
    from sklearn.datasets import load_diabetes

    return load_diabetes(return_X_y=True)


def svr_error(x):
    from sklearn.model_selection import cross_val_predict
    from sklearn.svm import SVR

    X, y = _diabetes()
    model = SVR(C=x[0], gamma=x[1], epsilon=x[2], kernel=str(x[3]), max_iter=50_000)
    return np.sqrt(np.mean((cross_val_predict(model, X, y, cv=5) - y) ** 2))


UNIT = (0.0, 1.0)
_SVR_SPACE = [(0.1, 1e4, "log"), (1e-3, 100.0, "log"), (0.01, 100.0, "log")]
SCORED = {
    "branin": Objective(branin, [(-5.0, 10.0), (0.0, 15.0)], 40, 0.3978873577),
    "hartmann3": Objective(hartmann3, [UNIT] * 3, 40, -3.8627797873, trap=0.77),
    "hartmann3-noisy": Objective(hartmann3, [UNIT] * 3, 60, -3.8627797873, 0.1, 0.77),
    "hartmann6": Objective(hartmann6, [UNIT] * 6, 80, -3.3223680114, trap=0.119),
    "hartmann6-in-20": Objective(hartmann6, [UNIT] * 20, 100, -3.3223680114, trap=0.119),
    "ackley5": Objective(ackley, [(-5.0, 10.0)] * 5, 80, 0.0, trap=1.646),
    "rosenbrock4": Objective(rosenbrock, [(-2.0, 2.0)] * 2 + [(-2, 2)] * 2, 60, 0.0),
    # Its minimum is not known: regret is measured from the lowest value that any run finds.
    "svr": Objective(svr_error, [*_SVR_SPACE, ["rbf", "linear", "poly", "sigmoid"]], 40, np.nan),
}


def currin(X):
    a, b = X[:, 0], np.maximum(X[:, 1], 1e-300)
    ratio = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    return (1 - np.exp(-0.5 / b)) * ratio


def currin_low(X):
    return np.mean([currin(X + np.array([a, b])) for a in (-0.05, 0.05) for b in (-0.05, 0.05)], 0)


def park(X):
    a, b, c, d = X.T
    return (np.sqrt(a**2 + (b + c**2) * d) - a) / 2 + (a + 3 * d) * np.exp(1 + np.sin(c))


def park_low(X):
    return (1 + np.sin(X[:, 0]) / 10) * park(X) - 2 * X[:, 0] + X[:, 1] ** 2 + X[:, 2] ** 2 + 0.5


def borehole(X, factor=2 * np.pi, offset=1.0):
    radius, reach, upper, upper_head, lower, lower_head, length, conductivity = X.T
    log_ratio = np.log(reach / radius)
    resistance = (
        offset + 2 * length * upper / (log_ratio * radius**2 * conductivity) + upper / lower
    )
    return factor * upper * (upper_head - lower_head) / (log_ratio * resistance)


def sine_low(X):
    return np.sin(8 * np.pi * X[:, 0])


def sine(X):
    return (X[:, 0] - np.sqrt(2)) * sine_low(X) ** 2


BOREHOLE_BOX = [(0.05, 0.15), (100.0, 5e4), (63070.0, 115600.0), (990.0, 1110.0), (63.1, 116.0)]
BOREHOLE_BOX += [(700.0, 820.0), (1120.0, 1680.0), (9855.0, 12045.0)]
# Levels, box and rows. The first three have the sizes of Cutajar et al., the last of Perdikaris'.
LADDERS = {
    "currin": ([currin_low, currin], [UNIT] * 2, [12, 5]),
    "park": ([park_low, park], [UNIT] * 4, [30, 5]),
    "borehole": (
        [functools.partial(borehole, factor=5, offset=1.5), borehole],
        BOREHOLE_BOX,
        [60, 5],
    ),
    "sine": ([sine_low, sine], [UNIT], [50, 14]),
}


def ladder(name, seed, ladders=LADDERS):
    """X and y of each level on its own Latin hypercube, and 1,000 test rows of the top."""
    from scipy.stats import qmc

    levels, box, sizes = ladders[name]
    random, (low, high) = np.random.default_rng(seed), np.transpose(box)
    *Xs, X_test = (
        low + (high - low) * qmc.LatinHypercube(len(box), rng=random).random(size)
        for size in [*sizes, 1000]
    )
    return Xs, [f(X) for f, X in zip(levels, Xs, strict=True)], X_test, levels[-1](X_test)


def ishigami(x):
    return np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])


_ALONE, _TOGETHER = np.array([(1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 0]), 8 * np.pi**8 / 22500
ISHIGAMI_INDICES = np.array([_ALONE, _ALONE + _TOGETHER * np.array([1, 0, 1])]) / (
    _ALONE.sum() + _TOGETHER
)
