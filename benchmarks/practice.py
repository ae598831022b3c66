"""The functions on which the defaults of the optimiser and the multi-fidelity models were chosen.

None of them is scored against a peer.
"""

import functools

import numpy as np
from scipy.optimize import minimize

from benchmarks.objectives import UNIT, Objective, wells


def random_wells(seed, width, calls, hidden=0, noise=0.0, flat=0):
    """Five Gaussian wells with random places, depths and widths along each axis.

    The second deepest is a trench along `flat` of the axes.
    """
    random = np.random.default_rng(seed)
    centres = random.uniform(0.05, 0.95, (5, width))
    widths = 30 * random.uniform(0.05, 1, (5, width)) ** 2 * 6 / width
    widths[1, :flat] /= 100
    function = functools.partial(wells, [1, 0.93, 0.6, 0.4, 0.2], widths, centres)
    floors = sorted(minimize(function, each, bounds=[UNIT] * width).fun for each in centres)
    trap = next((each - floors[0] for each in floors if each > floors[0] + 0.02), np.inf)
    return Objective(function, [UNIT] * (width + hidden), calls, floors[0], noise, 0.99 * trap)


def camel(x):
    a, b = x
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2


def goldstein_price(x):
    a, b = x
    first = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2)
    second = 18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2
    return first * (30 + (2 * a - 3 * b) ** 2 * second)


def levy(x):
    w = 1 + (np.asarray(x) - 1) / 4
    middle = np.sum((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2))
    return (
        np.sin(np.pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    )


def styblinski_tang(x):
    return np.sum(np.polyval([0.5, 0, -8, 2.5, 0], np.asarray(x, float)))


def dixon_price(x):
    x = np.asarray(x, float)
    return (x[0] - 1) ** 2 + np.arange(2, len(x) + 1) @ (2 * x[1:] ** 2 - x[:-1]) ** 2


def colville(x):
    a, b, c, d = x
    valleys = 100 * (a**2 - b) ** 2 + 90 * (c**2 - d) ** 2 + (a - 1) ** 2 + (c - 1) ** 2
    return valleys + 10.1 * ((b - 1) ** 2 + (d - 1) ** 2) + 19.8 * (b - 1) * (d - 1)


def rippled_cone(x):
    x = np.asarray(x)
    return 4 * np.linalg.norm(x) + np.mean(1 - np.cos(9 * x))


def ridge_error(x):
    """Leave-one-out error of kernel ridge regression on a fixed sample."""
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (100, 3))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + np.abs(X[:, 2]) + 0.1 * random.normal(size=100)
    r = np.linalg.norm((X[:, None] - X) * [1, 1, x[2]], axis=2) / x[0]
    K = {"gauss": np.exp(-(r**2)), "laplace": np.exp(-r), "cauchy": 1 / (1 + r**2)}[x[3]]
    inverse = np.linalg.inv(K + x[1] * np.eye(100))
    return 100 * np.sqrt(np.mean((inverse @ y / np.diag(inverse)) ** 2))


_RIDGE = [
    (0.03, 30.0, "log"),
    (1e-6, 10.0, "log"),
    (0.1, 10.0, "log"),
    ["gauss", "laplace", "cauchy"],
]
# Each takes a seed.
OBJECTIVES = {
    "wells3": functools.partial(random_wells, width=3, calls=40),
    "wells3-noisy": functools.partial(random_wells, width=3, calls=60, noise=0.03),
    "wells6": functools.partial(random_wells, width=6, calls=80),
    "trench6": functools.partial(random_wells, width=6, calls=80, flat=2),
    "wells5-in-16": functools.partial(random_wells, width=5, calls=100, hidden=11),
    "camel": lambda _: Objective(camel, [(-3.0, 3.0), (-2.0, 2.0)], 40, -1.0316284535, trap=0.81),
    "camel-noisy": lambda _: Objective(camel, [(-2.0, 2.0), (-1.0, 1.0)], 50, -1.0316284535, 0.1),
    "bowl-noisy": lambda _: Objective(lambda x: np.sum((x - 0.3) ** 2), [UNIT] * 3, 60, 0.0, 0.05),
    "goldstein": lambda _: Objective(goldstein_price, [(-2.0, 2.0)] * 2, 50, 3.0, trap=27),
    "levy4": lambda _: Objective(levy, [(-10.0, 10.0)] * 4, 70, 0.0),
    "tang4": lambda _: Objective(styblinski_tang, [(-5.0, 5.0)] * 4, 70, -156.6646628, trap=14),
    "dixon4": lambda _: Objective(dixon_price, [(-5.0, 5.0)] * 4, 60, 0.0),
    "colville": lambda _: Objective(colville, [(-3, 3), (-3.0, 3.0)] * 2, 60, 0.0),
    "cone5": lambda _: Objective(rippled_cone, [(-2.0, 5.0)] * 5, 80, 0.0),
    "ridge": lambda _: Objective(ridge_error, _RIDGE, 40, 12.9),
}


def forrester(X):
    return (6 * X[:, 0] - 2) ** 2 * np.sin(12 * X[:, 0] - 4)


def circuit(X, gain=1.0):
    """The output voltage of a push-pull circuit."""
    b1, b2, f, c1, c2, beta = X.T
    load = gain * beta * (c2 + 9)
    inner = (12 * b2 / (b1 + b2) + 0.74) * load + 11.35 * f + 0.74 * f * load / c1
    return inner / (load + f)


def ridge(X, blur=0.0):
    return 1 / (0.15 + blur + (X[:, 0] - 0.3) ** 2) * np.cos(X[:, 1]) + 3 * np.sqrt(
        X[:, 1] + blur + 0.02
    )


def friedman(X, error=0.0):
    wave = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) * (1 - error / 5)
    return wave + 20 * (X[:, 2] - 0.5 - error / 20) ** 2 + (5 + 2 * error) * X[:, 3]


def ripple(X):
    return np.cos(15 * X[:, 0])


_CIRCUIT = [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)]
LADDERS = {
    "forrester": ([lambda X: forrester(X) / 2 + 10 * X[:, 0] - 10, forrester], [UNIT], [11, 4]),
    "circuit": ([lambda X: 0.9 * circuit(X, 0.1), circuit], _CIRCUIT, [50, 6]),
    "circuit-close": ([lambda X: 0.8 * circuit(X, 0.9), circuit], _CIRCUIT, [60, 5]),
    "wave": ([ripple, lambda X: (2 + X[:, 0]) * ripple(X) ** 3], [UNIT], [40, 14]),
    "ridge": ([functools.partial(ridge, blur=0.03), ridge], [UNIT] * 2, [14, 5]),
    "friedman": ([functools.partial(friedman, error=1.0), friedman], [UNIT] * 4, [40, 7]),
    "ripple": ([ripple, lambda X: X[:, 0] * np.exp(ripple(X)) - 1], [UNIT], [40, 12]),
    "square": ([ridge, lambda X: (ridge(X) - 5) ** 2 + X[:, 1]], [UNIT] * 2, [40, 12]),
}
