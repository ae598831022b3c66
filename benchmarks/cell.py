"""Measures one cell in this process and prints it as JSON: `python -m benchmarks.cell KIND ...`."""

import contextlib
import importlib
import json
import resource
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import latent_data, problems


def _library(name):
    return importlib.import_module(f"benchmarks.libraries.with_{name}")


def step(library, name):
    """Best warm time of one evaluation, under the better of one BLAS thread and all of them."""
    if name == "latent":
        run = _library(library).latent_step(*latent_data.oil_start())
    elif name.startswith("series"):
        run = _library(library).series_step(*problems.long_series(int(name.split("-")[1])))
    else:
        run = _library(library).step(name.split("-")[0], *problems.step_data(name))
    start = time.perf_counter()
    objective = float(np.sum(run()))
    cold, times = time.perf_counter() - start, []
    for threads in (None, 1):
        with threadpool_limits(threads, user_api="blas"):
            deadline = time.perf_counter() + 2
            while (start := time.perf_counter()) < deadline:
                run()
                times.append(time.perf_counter() - start)
    return {"cold": cold, "seconds": min(times) / getattr(run, "steps", 1), "objective": objective}


def peer_fit(library, method, name, rows, allowance):
    """A peer's fit on standardised data: its (seconds, test log-likelihood) as it trains."""
    peer = _library(library)
    X, y, X_test, y_test = problems.uci(name, rows=int(rows) or None)
    problems.kmeans(X[:9], 2)  # Imports are not timed.
    X, X_test = ((part - X.mean(axis=0)) / X.std(axis=0) for part in (X, X_test))
    trace = problems.Trace(X_test, (y_test - y.mean()) / y.std(), np.log(y.std()), float(allowance))
    stopped = False
    with contextlib.suppress(problems.OutOfTimeError):
        trace.record(peer.fit(method, X, (y - y.mean()) / y.std(), trace))
        stopped = True
    return {"trace": trace.points, "stopped": stopped}


def peer_vecchia(library, name, smoothness):
    peer, (X, y, X_test, y_test) = _library(library), problems.spatial(name)
    X, X_test = ((part - X.mean(axis=0)) / X.std(axis=0) for part in (X, X_test))
    trace = problems.Trace(X_test, (y_test - y.mean()) / y.std(), np.log(y.std()), np.inf)
    trace.record(peer.vecchia(X, (y - y.mean()) / y.std(), float(smoothness)))
    return dict(zip(("seconds", "log_likelihood"), trace.points[0], strict=True))


def peer_classify(library, name, goal, allowance):
    """A peer's fit on standardised data, until its test log-loss falls to `goal`."""
    from sklearn.preprocessing import StandardScaler

    peer, (X, y, X_test, y_test) = _library(library), problems.labelled(name)
    problems.kmeans(X[:9], 2)
    scale = StandardScaler().fit(X).transform
    trace = problems.ClassTrace(scale(X_test), y_test, -float(goal), float(allowance))
    with contextlib.suppress(problems.OutOfTimeError):
        trace.record(peer.classify(scale(X), y, trace))
    return {"trace": trace.points}


def peer_oil(library):
    peer, start = _library(library), latent_data.oil_start()
    began = time.perf_counter()
    Z, relevance = peer.latent_fit(*start)
    seconds = time.perf_counter() - began
    return {"seconds": seconds} | latent_data.oil_scores(Z, relevance, latent_data.oil()[1])


def peer_turbine(library):
    """A peer's Gaussian prediction of power as a share of rated, scored in kW."""
    from scipy.special import ndtr

    peer, (speed, power, new, actual) = _library(library), problems.turbine()
    start = time.perf_counter()
    predict = peer.power_curve((speed - speed.mean()) / speed.std(), power / 3600)
    seconds = time.perf_counter() - start
    mean, variance = map(np.ravel, predict((new - speed.mean()) / speed.std()))
    return {"seconds": seconds} | problems.turbine_scores(
        new, actual, 3600 * mean, lambda kw: ndtr((kw / 3600 - mean) / variance**0.5)
    )


def _find(kind):
    """A function here, in the stratagp library, or given as `task.function`."""
    task, _, name = kind.rpartition(".")
    if task:
        return getattr(importlib.import_module(f"benchmarks.tasks.{task}"), name)
    return globals().get(name) or getattr(_library("stratagp"), name)


if __name__ == "__main__":
    kind, *arguments = sys.argv[1:]
    result = _find(kind)(*arguments)
    result["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps(result))
