"""Data and settings that every library in a comparison shares. Needs NumPy alone."""

import os
import time
from pathlib import Path

import numpy as np

# Rows and inducing points of each timed step, all with 8 inputs.
STEPS = {
    "exact-200": (200, 0),
    "exact-2000": (2000, 0),
    "sparse": (20_000, 256),
    "svgp": (1024, 256),
    "deep": (1000, 100),
}
LENGTHSCALE, NOISE = 8**0.5, 0.1
PEER_INDUCING = {"sparse": 256, "deep": 100}


def step_data(name):
    rows, inducing = STEPS[name]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 8))
    y = np.sin(X[:, :3].sum(axis=1)) + 0.3 * rng.normal(size=rows)
    return X, y, X[:inducing].copy()


def uci(name, split=0, rows=None):
    """The standard 90/10 split of a UCI set: training inputs and targets, then the test ones."""
    path = next(Path(os.environ["STRATAGP_DATA"], "uci").glob(f"{name}.csv*"))
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    rng = np.random.RandomState(1)
    order = [rng.permutation(len(table)) for _ in range(split + 1)][-1]
    cut = round(0.9 * len(table))
    train, test = table[order[:cut][:rows]], table[order[cut:]]
    return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def step_function(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(2300, 1))
    y = np.sign(X[:, 0]) + 0.05 * rng.normal(size=len(X))
    return X[:300], y[:300], X[300:], y[300:]


def kmeans(X, count):
    from sklearn.cluster import KMeans

    return KMeans(count, n_init=1, random_state=0).fit(X[:10_000]).cluster_centers_


class OutOfTimeError(Exception):
    """A peer's fit has used its allowance."""


class Trace:
    """Records a peer's test score as it trains, with the clock stopped while it is scored."""

    def __init__(self, X, y, log_scale, allowance):
        self.X, self.y, self.log_scale, self.allowance = X, y, log_scale, allowance
        self.points = []
        self.start = time.perf_counter()

    def record(self, predict):
        """`predict` gives means and variances, with one row per mixture component."""
        seconds = time.perf_counter() - self.start
        mean, variance = (np.reshape(part, (-1, len(self.y))) for part in predict(self.X))
        density = -0.5 * (np.log(2 * np.pi * variance) + (self.y - mean) ** 2 / variance)
        score = np.logaddexp.reduce(density, axis=0).mean() - np.log(len(mean)) - self.log_scale
        self.points.append((seconds, float(score)))
        self.start = time.perf_counter() - seconds

    def tick(self, predict):
        """Call after each iteration: records 15 times in the allowance, then ends the fit."""
        seconds = time.perf_counter() - self.start
        if seconds > self.allowance * (len(self.points) + 1) / 15:
            self.record(predict)
            if seconds > self.allowance:
                raise OutOfTimeError
