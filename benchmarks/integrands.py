"""Integrands and differential equations whose answers are known."""

import itertools
import math

import numpy as np
from scipy.special import erf

FAMILIES = "oscillatory", "product", "corner", "gaussian", "kink", "jump"


def genz(family, width, seed):
    """One of Genz's test functions on the unit cube, with random parameters, and its integral."""
    random = np.random.default_rng([seed, FAMILIES.index(family)])
    a, u = random.uniform(0.2, 1, width), random.uniform(0.1, 0.9, width)
    a *= {"oscillatory": 9, "product": 7.25, "corner": 1.85, "gaussian": 7}.get(family, 5) / a.sum()
    corners = np.array(list(itertools.product([0, 1], repeat=width)))
    return {
        "oscillatory": (
            lambda x: np.cos(2 * np.pi * u[0] + a @ x),
            np.cos(2 * np.pi * u[0] + a.sum() / 2) * np.prod(2 * np.sin(a / 2) / a),
        ),
        "product": (
            lambda x: np.prod(1 / (a**-2 + (x - u) ** 2)),
            np.prod(a * (np.arctan(a * (1 - u)) + np.arctan(a * u))),
        ),
        "corner": (
            lambda x: (1 + a @ x) ** -(width + 1),
            np.sum((-1) ** corners.sum(1) / (1 + corners @ a)) / (math.factorial(width) * a.prod()),
        ),
        "gaussian": (
            lambda x: np.exp(-np.sum((a * (x - u)) ** 2)),
            np.prod(np.pi**0.5 * (erf(a * (1 - u)) + erf(a * u)) / (2 * a)),
        ),
        "kink": (
            lambda x: np.exp(-a @ np.abs(x - u)),
            np.prod((2 - np.exp(-a * u) - np.exp(-a * (1 - u))) / a),
        ),
        "jump": (
            lambda x: np.exp(a @ x / 5) * (x[0] < u[0]),
            np.prod(np.expm1(a / 5 * np.append(u[0], np.ones(width - 1))) / (a / 5)),
        ),
    }[family]


def _lorenz(t, y):
    return [10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def _robertson(t, y):
    decay, recovery, loss = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [recovery - decay, decay - recovery - loss, loss]


# The right-hand side, the end of the span and the start.
EQUATIONS = {
    "pendulum": (lambda t, y: [y[1], -np.sin(y[0])], 25, [2.5, 0]),
    "brusselator": (
        lambda t, y: [1 + y[0] ** 2 * y[1] - 4 * y[0], 3 * y[0] - y[0] ** 2 * y[1]],
        20,
        [1.5, 3],
    ),
    "rigid body": (
        lambda t, y: [-2 * y[1] * y[2], 1.25 * y[0] * y[2], -0.5 * y[0] * y[1]],
        20,
        [1, 0, 0.9],
    ),
    "kepler": (lambda t, y: [*y[2:], *(-y[:2] / np.hypot(*y[:2]) ** 3)], 15, [0.5, 0, 0, 3**0.5]),
    "duffing": (lambda t, y: [y[1], np.cos(1.2 * t) - 0.3 * y[1] - y[0] ** 3], 20, [1, 0]),
    "lorenz": (_lorenz, 5, [1, 1, 20]),
    "robertson": (_robertson, 100, [1, 0, 0]),
}
