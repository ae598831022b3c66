"""Cells for many rows, clusters and the automatic regressor."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.ensemble import HistGradientBoostingRegressor

import stratagp as sg
from benchmarks import problems
from stratagp.decisions import search
from stratagp.estimators.fitting.large import _bound
from stratagp.estimators.fitting.sparse import in_slabs
from stratagp.parameters import step_limits
from stratagp.training import Cluster, two_passes
from stratagp.training.quasi_newton import loss_and_gradient


def _scored(model, X, y, X_test, y_test):
    start = time.perf_counter()
    model.fit(X, y)
    found = {"seconds": time.perf_counter() - start, "method": model.method_}
    dist = model.predict_dist(X_test)
    found["predicting"] = time.perf_counter() - start - found["seconds"]
    scores = sg.metrics.rmse, sg.metrics.log_likelihood, sg.metrics.coverage
    return found | {score.__name__: score(y_test, dist) for score in scores}, dist


def automatic(name, split):
    X, y, X_test, y_test = rows = problems.uci(name, int(split))
    if len(os.sched_getaffinity(0)) < 2:  # The plan is the same, but takes longer on one core.
        search.OVERRUN = np.inf
    model = sg.AutoRegressor(60 if len(X) < 2000 else 180)
    found, dist = _scored(model, *rows)
    errors = HistGradientBoostingRegressor(random_state=0).fit(X, y).predict(X_test) - y_test
    found |= {"boosting": float(np.sqrt(np.mean(errors**2))), "rows": len(y_test)}
    if name == "wine_red":
        whole = np.log(dist.cdf(y_test + 0.5) - dist.cdf(y_test - 0.5))
        new = ~(X_test[:, None] == X).all(axis=2).any(axis=1)
        found |= {"log_likelihood": whole.mean(), "without_copies": whole[new].mean()}
    return found | {"clock": model.clock_acted_, "summary": model.summary()}


def method(name, data, likelihood="gaussian"):
    if data == "series":
        t, y = problems.long_series(1_010_000)
        held = np.arange(len(t)) % 101 == 50
        rows = t[~held, None], y[~held], t[held, None], y[held]
    elif data == "wind":
        rows = problems.turbine()
    else:
        rows = problems.uci(data) if data in ("power", "kin8nm") else problems.spatial(data)
    return _scored(sg.GPRegressor(method=name, likelihood=likelihood), *rows)[0]


def in_memory(rows):
    return _scored(sg.GPRegressor(), *problems.friedman(int(rows)), *problems.friedman(50_000, 99))[
        0
    ]


def from_parquet(rows):
    def frame(rows, seed):
        return pd.DataFrame(np.column_stack(problems.friedman(rows, seed)), columns=[*"abcdefghy"])

    with tempfile.TemporaryDirectory() as folder:
        path, test = Path(folder, "rows.parquet"), frame(50_000, 999)
        with pq.ParquetWriter(path, pa.Table.from_pandas(test).schema) as writer:
            for seed in range(int(rows) // 250_000):
                writer.write_table(pa.Table.from_pandas(frame(250_000, seed)))
        return _scored(sg.GPRegressor(n_inducing=512), sg.scan_table(path), "y", test, test["y"])[0]


def _pin(cores, dask_worker):
    """Every thread, since a worker has several before this runs."""
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {cores[dask_worker.name]})


def _sent(dask_worker):
    return dask_worker.transfer_outgoing_bytes_total


def cluster_step(workers, rows, points):
    """Seconds and bytes for the loss and its gradient, with each worker on a core of its own."""
    from distributed import Client, LocalCluster

    data = sg.Data.of(*problems.friedman(int(rows)))
    Z = sg.layers.InducingPoints(sg.Parameter(data.X[: int(points)], unit=1.0))
    model, slabs = sg.models.SparseGP(Z).initialise(data), list(in_slabs(data, 8192))
    steps, times = np.zeros(step_limits(model).shape[1]), []
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=int(workers), **settings) as local, Client(local) as client:
        client.run(_pin, sorted(os.sched_getaffinity(0)))
        homes = list(client.nthreads())
        pieces = [client.scatter([slabs[at::4]], homes[at % len(homes)])[0] for at in range(4)]
        functions = sg.models.SparseGP.statistics, _bound
        evaluate = two_passes(Cluster(client, pieces), *functions, model, data.take(slice(1)))
        for _ in range(4):
            before, start = sum(client.run(_sent).values()), time.perf_counter()
            loss = evaluate(steps)[0]
            times.append(time.perf_counter() - start)
        sent = sum(client.run(_sent).values()) - before
    with sg.precision():
        alone = loss_and_gradient(sg.models.Model.loss, steps, model, data)[0]
    return {
        "seconds": min(times[1:]),
        "sent_mb": sent / 1e6,
        "error": abs(float(loss) / float(alone) - 1),
    }
