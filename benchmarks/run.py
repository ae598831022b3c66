"""Runs the benchmarks and prints their tables: `python -m benchmarks.run [--quick] [SUITE ...]`.

Each cell runs in a process of its own and is kept in benchmarks/results, so a run resumes where
it stopped. Delete a file there to measure that cell again.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.problems import STEPS

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks" / "results"
# The peers need different versions of NumPy. scikit-learn runs in GPy's environment.
ENVIRONMENTS = {
    "gpflash": ["gpflash==0.3.0"],
    "gpflow": [
        "gpflow==2.11.2",
        "gpflux==0.4.5",
        "tensorflow==2.18.*",
        "tf-keras==2.18.*",
        "setuptools<80",
    ],
    "gpy": ["GPy==1.16.1", "matplotlib"],
    "gpytorch": ["torch==2.13.0", "gpytorch==1.15.2"],
}
PEERS = {
    "exact": ["sklearn", "gpy", "gpflow", "gpytorch"],
    "sparse": ["gpy", "gpflow", "gpytorch"],
    "svgp": ["gpflow", "gpytorch"],
    "deep": ["gpflow", "gpytorch"],
}
SMALL = ["boston", "concrete", "energy", "wine_red", "yacht"]
LARGE = ["kin8nm", "naval", "power", "protein"]
DEPTH_ALONE = ["concrete", "energy", "power"]  # published sets on which one layer is kept
CLOSE = 0.02  # nats a row within which two scores count as the same


def interpreter(library):
    if library == "stratagp":
        return sys.executable
    name = "gpy" if library == "sklearn" else library
    folder, packages = ROOT / ".peers" / name, [*ENVIRONMENTS[name], "scikit-learn"]
    marker = folder / "installed"
    if not marker.exists() or marker.read_text() != str(packages):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)
        marker.write_text(str(packages))
    return folder / "bin" / "python"


def cell(library, *arguments):
    arguments = [str(each) for each in arguments]
    path = RESULTS / f"{'_'.join(arguments)}.json"
    if not path.exists():
        print(f"measuring {' '.join(arguments)}", file=sys.stderr)
        pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # These select slower kernels.
        environment = {name: value for name, value in os.environ.items() if name not in pinned}
        command = [interpreter(library), "-m", "benchmarks.cell", *arguments]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        RESULTS.mkdir(exist_ok=True)
        path.write_text(done.stdout.splitlines()[-1])
    return json.loads(path.read_text())


def steps(quick):
    yield "Work", "Library", "Warm ms", "Ratio to stratagp", "First call s", "Peak MB", "Loss"
    for name in STEPS:
        method = name.split("-")[0]
        peers = ["gpflash"] * (method == "exact") + PEERS[method]
        if quick:
            peers = ["gpflash", "gpy"] if method == "exact" else ["gpflow"]
        for library in ["stratagp", *peers]:
            ours, found = (cell(each, "step", each, name) for each in ("stratagp", library))
            loss = f"{found['objective']:.2f}" if method in ("exact", "sparse") else ""
            times = f"{1000 * found['seconds']:.3g}", f"{found['seconds'] / ours['seconds']:.2f}"
            yield name, library, *times, f"{found['cold']:.1f}", f"{found['peak_mb']:.0f}", loss


def fits(quick):
    yield "Fit", "Library", "Seconds", "Ratio to stratagp", "Test log-likelihood", "Peak MB"
    jobs = [("exact", "concrete", 0), ("exact", "energy", 0), ("exact", "kin8nm", 4000)]
    jobs += [("sparse", "protein", 0), ("deep", "kin8nm", 0), ("deep", "protein", 0)]
    for method, name, rows in jobs[:2] if quick else jobs:
        estimator, title = "deep" if method == "deep" else "default", f"{method}, {name}"
        ours = cell("stratagp", "fit", estimator, name, 0, rows, "warm")
        seconds = f"{ours['cold']:.1f} (warm {ours['warm']:.1f})"
        yield (
            title,
            "stratagp",
            seconds,
            "",
            f"{ours['log_likelihood']:.3f}",
            f"{ours['peak_mb']:.0f}",
        )
        for library in PEERS[method]:
            allowance = 240 if method == "deep" else 180
            peer = cell(library, "peer_fit", library, method, name, rows, allowance)
            # A peer that does not stop by itself is timed to when it first nears its last score.
            score = peer["trace"][-1][1]
            time = next(time for time, reached in peer["trace"] if reached >= score - CLOSE)
            time = peer["trace"][-1][0] if peer["stopped"] else time
            seconds = f"{time:.1f}" + " (cut off)" * (not peer["stopped"])
            ratio = f"{time / ours['cold']:.1f}" + " (score missed)" * (
                ours["log_likelihood"] < score - CLOSE
            )
            yield title, library, seconds, ratio, f"{score:.3f}", f"{peer['peak_mb']:.0f}"


def accuracy(quick):
    yield "Data", "Estimator", "Log-likelihood", "RMSE", "Coverage", "Longest fit s", "Kept"
    for name in ["yacht", "step"] if quick else [*SMALL, *LARGE, "step"]:
        # On the large sets the default is the sparse method.
        for estimator in [
            "default",
            *["sparse"] * (name not in LARGE),
            "deep",
            *["deep_only"] * (name in DEPTH_ALONE),
        ]:
            found = [
                cell("stratagp", "fit", estimator, name, split, 0)
                for split in range(1 if quick else 3)
            ]
            scores, errors, covered = (
                [each[key] for each in found] for key in ("log_likelihood", "rmse", "coverage")
            )
            kept = ", ".join(dict.fromkeys(each["method"] for each in found))
            means = f"{np.mean(scores):.3f}", f"{np.mean(errors):.3g}", f"{np.mean(covered):.1%}"
            yield name, estimator, *means, f"{max(each['cold'] for each in found):.0f}", kept


def calibration(quick):
    yield "Rows", "Relevant inputs", "Irrelevant inputs", "Coverage of the 95% interval"
    for rows, irrelevant in [(30, 0), (200, 0), (60, 40), (200, 40), (1000, 40)][
        : 2 if quick else 5
    ]:
        found = cell("stratagp", "calibration", rows, irrelevant)
        yield str(rows), "2", str(irrelevant), f"{found['coverage']:.1%}"


def scale(quick):
    yield "Job", "Seconds", "Added MB"
    for rows in (500,) if quick else (500, 5000):
        for command, seconds in cell("stratagp", "command_line", rows).items():
            if command != "peak_mb":
                yield f"`stratagp {command}`, {rows:,} rows", f"{seconds:.2f}", ""
    jobs = [
        ("predict", "default", 10**5),
        ("predict", "default", 10**6),
        ("predict", "deep_only", 10**6),
    ]
    jobs += [("fit", "default", 10**5), ("fit", "default", 10**6)]
    for job, estimator, rows in jobs[:1] if quick else jobs:
        found = cell("stratagp", f"{job}_memory", estimator, rows)
        yield (
            f"{job}, {estimator}, {rows:,} rows",
            f"{found['seconds']:.1f}",
            f"{found['added_mb']:.0f}",
        )


def main():
    suites = {suite.__name__: suite for suite in (steps, fits, accuracy, calibration, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; default: all")
    parser.add_argument("--quick", action="store_true", help="about 5 minutes, not an hour")
    options = parser.parse_args()
    if "STRATAGP_DATA" not in os.environ:
        parser.error("set STRATAGP_DATA to the folder that holds uci/")
    os.environ["STRATAGP_DATA"] = str(Path(os.environ["STRATAGP_DATA"]).resolve())
    for name in options.suites or suites:
        header, *rows = suites[name](options.quick)
        print(f"\n## {name}\n")
        for row in (header, ["---"] * len(header), *rows):
            print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
