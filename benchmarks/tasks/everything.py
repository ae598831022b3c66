"""Every step of using one estimator, and every command, at one size."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import stratagp as sg
from benchmarks import arithmetic, catalogue
from benchmarks.tasks.timing import timed

ROWS = 1000  # that are predicted
_REFIT_WITHIN = 10  # seconds without compilation; a longer fit is not repeated


def estimator(name, factor):
    arithmetic.start_counting()
    job, compiling = catalogue.ESTIMATORS[name], {}
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.setdefault(event, []).append(seconds)
    )
    rows, kind = round(job.usual * float(factor)), getattr(sg, name)
    data, new = (job.data(count, np.random.default_rng(count)) for count in (rows, ROWS + 10))
    fit = job.fit or (lambda *data: kind().fit(*data))
    model, seconds = timed(fit, *data)
    compiled = list(compiling.get("/jax/core/compile/backend_compile_duration", []))
    found = {
        "rows": rows,
        "fit": seconds,
        "compilations": len(compiled),
        "compiling": sum(compiled),
        "arithmetic": arithmetic.seconds(),
    }
    found["refit"] = timed(fit, *data)[1] if seconds - sum(compiled) < _REFIT_WITHIN else np.nan
    found["predict"], found["again"] = (timed(job.ask, model, new, ROWS)[1] for _ in range(2))
    found["first_row"], *later = (timed(job.ask, model, new, 1)[1] for _ in range(10))
    with tempfile.TemporaryDirectory() as folder:
        found["save"] = timed(sg.save, model, path := Path(folder, "model.sgp"))[1]
        found |= {"load": timed(sg.load, path)[1], "file_mb": path.stat().st_size / 2**20}
    return found | {"row": np.median(later)}


def one_row(method):
    """Median seconds of a warm mean and std for one row, from a model of 1,000."""
    X, y = catalogue.table(1000, np.random.default_rng(0))
    if method == "sklearn":
        from benchmarks.libraries import with_sklearn

        predict = with_sklearn.fit("exact", X, y, None)
    else:
        model = sg.GPRegressor(method=method).fit(X, y)

        def predict(row):
            return model.predict(row, return_std=True)

    return {"seconds": np.median([timed(predict, row[None] / 2)[1] for row in X])}


def commands(factor):
    """Seconds and peak MB of each command, from the start of its process."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        catalogue.write_files(Path(folder), round(1000 * float(factor)))
        for name, arguments in catalogue.COMMANDS.items():
            words = [sys.executable, "-m", "stratagp", name, *arguments.split()]
            process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
            (_, status, usage), seconds = timed(os.wait4, process.pid, 0)
            if status:
                raise RuntimeError(f"{name} failed")
            found[name] = seconds, usage.ru_maxrss / 1024
    return found
