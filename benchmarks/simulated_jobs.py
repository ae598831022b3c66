"""Simulated data that nothing was tuned on: from rows and a generator to the arguments of `fit`."""

import numpy as np
from scipy.signal import lfilter

ANCHORS = np.array([[0.0, 0], [9, 1], [8, 7], [-1, 6]])


def table(rows, rng):
    X = rng.uniform(-1.5, 1.5, (rows, 5))
    f = np.sin(2 * X[:, 0] * X[:, 1]) + np.tanh(3 * X[:, 2]) + X[:, 3] ** 2 / 2
    return X, f + 0.1 * rng.normal(size=rows)


def labels(rows, rng):
    X, y = table(rows, rng)
    return X, np.digitize(y, [-0.3, 1.0])


def few_labels(rows, rng):
    X, y = labels(rows, rng)
    return X, np.where(np.arange(rows) % 4, -1, y)


def targets(rows, rng):
    X, y = table(rows, rng)
    return X, np.column_stack([y, X[:, 4] - 2 * y + 0.2 * rng.normal(size=rows)])


def levels(rows, rng):
    (X, y), level = table(rows, rng), np.arange(rows) % 5 == 0
    return X, np.where(level, y, 0.8 * y + X[:, 0] / 3), level.astype(int)


def series(rows, rng):
    t = np.sort(rng.uniform(0, 1, rows))
    return t[:, None], np.sin(40 * t**3) + 0.1 * rng.normal(size=rows)


def returns(rows, rng):
    day = np.arange(rows)[:, None]
    return day, rng.normal(size=(rows, 3)) * np.exp(np.sin(12 * day / rows + np.arange(3)))


def sheet(rows, rng):
    t = np.linspace(0, 1, rows)[:, None]
    causes, mixing = np.sin(t * [17, 29]), np.random.default_rng(0).normal(size=(2, 8))
    return (np.tanh(causes @ mixing) + 0.05 * rng.normal(size=(rows, 8)),)


def views(rows, rng):
    return (np.hsplit(sheet(rows, rng)[0], 2),)


def record(rows, rng):
    u = np.repeat(rng.uniform(-2, 2, rows), 4)[:rows]
    return u, np.tanh(lfilter([0, 0.3], [1, -1.3, 0.6], u)) + 0.05 * rng.normal(size=rows)


def flow(rows, rng):
    X = 2 * np.sin(np.linspace(0, 30, rows)[:, None] * [1, 0.71] + rng.uniform(size=2))
    field = np.cos(2 * X) * np.sin(2 * X[:, ::-1])
    return X, field + 0.05 * rng.normal(size=X.shape)


def readings(rows, rng):
    places = np.random.default_rng(0).uniform(0, 5, (20, 2))[np.arange(rows) % 20]
    day = np.arange(rows) // 20
    return np.column_stack([places, day]), np.sin(places[:, 0] + day / 6) + rng.normal(0, 0.2, rows)


def wind(rows, rng):
    speed = 8 * rng.weibull(2, rows)
    return speed, 1500 / (1 + np.exp(7 - speed)) * rng.normal(1, 0.05, rows)


def ranges(rows, rng):
    true = rng.uniform(1, 6, (rows, 2))
    distances = np.linalg.norm(true[:, None] - ANCHORS, axis=2)
    return ANCHORS, distances + rng.gamma(2, 0.04, distances.shape), true


def scores(rows, rng):
    return (rng.standard_t(4, rows),)
