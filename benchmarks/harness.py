"""Runs a cell in its library's own environment, unless its result is already kept."""

import json
import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks" / "results"
# The peers need different versions of NumPy. scikit-learn runs in GPy's environment.
ENVIRONMENTS = {
    "gpboost": ["gpboost==1.8.0", "pandas"],
    "series": ["celerite2==0.3.3", "tinygp==0.3.1", "jax==0.10.2"],
    "gpflash": ["gpflash==0.3.0"],
    "gpflow": [
        "gpflow==2.11.2",
        "gpflux==0.4.5",
        "tensorflow==2.18.*",
        "tf-keras==2.18.*",
        "setuptools<80",
    ],
    "gpy": ["GPy==1.16.1", "matplotlib"],
    "ngboost": ["ngboost==0.7.1"],
    "gpytorch": ["torch==2.13.0", "gpytorch==1.15.2"],
    "search": [
        "torch==2.13.0",
        "botorch==0.18.1",
        "optuna==5.1.0",
        "greenlet",
        "scikit-optimize==0.10.2",
    ],
    "emukit": ["emukit==0.5.1", "GPy==1.16.2", "matplotlib"],
}
SHARED = {"sklearn": "gpy", "celerite2": "series", "tinygp": "series"}
SHARED |= dict.fromkeys(["optuna", "botorch", "skopt"], "search")


def interpreter(library):
    if library == "stratagp":
        return sys.executable
    name = SHARED.get(library, library)
    folder, packages = ROOT / ".peers" / name, [*ENVIRONMENTS[name], "scikit-learn"]
    marker = folder / "installed"
    if not marker.exists() or marker.read_text() != str(packages):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)
        marker.write_text(str(packages))
    return folder / "bin" / "python"


def cell(library, *arguments, platform="cpu", core=None):
    arguments = [str(each) for each in arguments]
    path = RESULTS / f"{'_'.join(arguments + [platform] * (platform != 'cpu'))}.json"
    if not path.exists():
        print(f"measuring {' '.join(arguments)}", file=sys.stderr)
        pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # These select slower kernels.
        environment = {name: value for name, value in os.environ.items() if name not in pinned}
        environment["JAX_PLATFORMS"] = platform
        command = [interpreter(library), "-m", "benchmarks.cell", *arguments]
        if core is not None:
            command = ["taskset", "-c", str(core), *command]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        RESULTS.mkdir(exist_ok=True)
        path.write_text(done.stdout.splitlines()[-1])
    return json.loads(path.read_text())


def on_one_core_each(cells):
    """Our own cells side by side, by name. For scores: their times are those of one core."""
    cores = queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def run(arguments):
        core = cores.get()
        try:
            return cell("stratagp", *arguments, core=core)
        finally:
            cores.put(core)

    with ThreadPoolExecutor(cores.qsize()) as pool:
        return dict(zip(cells, pool.map(run, cells.values()), strict=True))


def over_seeds(quick, *arguments):
    """Each result of a task, as an array over the seeds."""
    found = on_one_core_each({seed: (*arguments, seed) for seed in range(1 if quick else 5)})
    return {name: np.array([each[name] for each in found.values()]) for name in found[0]}


def summary(values, form=".3g", worst=np.max):
    return f"{np.median(values):{form}} ({worst(values):{form}})"
