"""Optimisation and multi-fidelity runs, for any library."""

import importlib
import time
import warnings

import numpy as np

from benchmarks import objectives
from benchmarks.tasks.timing import timed


def _library(name):
    return importlib.import_module(f"benchmarks.libraries.with_{name}")


def run_once(minimize, objective, seed, **settings):
    """The noise-free value at the recommended point, and the seconds spent outside the function."""
    random, inside = np.random.default_rng(seed), 0.0

    def measured(x):
        nonlocal inside
        value, seconds = timed(objective.function, x)
        inside += seconds
        return float(value + objective.noise * random.normal())

    start = time.perf_counter()
    x = minimize(measured, objective.space, objective.calls, seed, objective.noise > 0, **settings)
    seconds = time.perf_counter() - start - inside
    return float(objective.function(x)), seconds


def search(library, name, seeds, acquisition=None):
    """One run for each seed, in one process: the first is cold and the others warm."""
    warnings.simplefilter("ignore")
    minimize, settings = (
        _library(library).minimize,
        {"acquisition": acquisition} if acquisition else {},
    )
    runs = [
        run_once(minimize, objectives.SCORED[name], seed, **settings) for seed in range(int(seeds))
    ]
    return dict(zip(("values", "seconds"), zip(*runs, strict=True), strict=True))


def fusion(library, name, method, seeds, ladders=objectives.LADDERS):
    warnings.simplefilter("ignore")
    fuse, found = _library(library).fuse, []
    for seed in range(int(seeds)):
        Xs, ys, X_test, y_test = objectives.ladder(name, seed, ladders)
        predict, fitting = timed(fuse, method, Xs, ys, seed)
        (mean, log_prob), predicting = timed(predict, X_test, y_test)
        error = np.sqrt(np.mean((mean - y_test) ** 2))
        found.append((float(error), float(np.mean(log_prob)), fitting + predicting))
    return dict(zip(("rmse", "log_likelihood", "seconds"), zip(*found, strict=True), strict=True))
