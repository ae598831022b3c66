"""Tables of speed, accuracy and memory in regression."""

import numpy as np

from benchmarks.harness import cell
from benchmarks.problems import CLOSE, STEPS

PEERS = {
    "exact": ["sklearn", "gpy", "gpflow", "gpytorch"],
    "sparse": ["gpy", "gpflow", "gpytorch"],
    "svgp": ["gpflow", "gpytorch"],
    "deep": ["gpflow", "gpytorch"],
}
SMALL = ["boston", "concrete", "energy", "wine_red", "yacht"]
LARGE = ["kin8nm", "naval", "power", "protein"]
DEPTH_ALONE = ["concrete", "energy", "power"]  # published sets on which one layer is kept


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
        estimator, title = "default" if method == "exact" else method, f"{method}, {name}"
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
        for estimator in [
            "default",
            "sparse",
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


def gpu(quick):
    """Needs JAX with CUDA, so it runs only when named."""
    yield "Job", "Cold s", "Warm s", "Score"
    for name in STEPS:
        found = cell("stratagp", "step", "stratagp", name, platform="cuda")
        yield f"step, {name}", f"{found['cold']:.1f}", f"{found['seconds']:.5f}", ""
    jobs = [("default", "concrete", 0), ("default", "kin8nm", 4000), ("default", "protein", 0)]
    for estimator, name, rows in jobs[:1] if quick else [*jobs, ("deep", "kin8nm", 0)]:
        found = cell("stratagp", "fit", estimator, name, 0, rows, "warm", platform="cuda")
        yield (
            f"{estimator}, {name}",
            *"{cold:.1f} {warm:.1f} {log_likelihood:.3f}".format(**found).split(),
        )
    found = cell("stratagp", "step", "stratagp", "series-1000000", platform="cuda")
    yield "step, Kalman", f"{found['cold']:.1f}", f"{found['seconds']:.5f}", ""
    found = cell("stratagp", "classes.fit", "default", "digits", platform="cuda")
    yield "digits", *(f"{each:.1f}" for each in found["seconds"]), f"{np.mean(found['losses']):.3f}"
    found = cell("stratagp", "noise.turbine", "default", platform="cuda")
    yield "turbine", f"{found['seconds']:.1f}", "", f"{found['centred']:.3f}"
    found = cell("stratagp", "series.covariances", "eu_stock_markets", platform="cuda")
    yield "Wishart", f"{found['seconds'][0]:.1f}", "", f"{found['wishart']:.3f}"
    found = cell("stratagp", "predict_memory", "default", 10**6, platform="cuda")
    yield "a million predictions", f"{found['seconds']:.1f}", "", ""
    found = cell("stratagp", "maps.magnetic_speed", 40_000, platform="cuda")
    yield "magnetic map", f"{found['cold']:.1f}", f"{found['warm']:.1f}", ""
    found = cell("stratagp", "ranging.uwb", "laplace", platform="cuda")
    yield "1,000 fixes", "", f"{1000 / found['rate']:.4f}", f"{found['median']:.4f}"
    found = cell("stratagp", "anomalies.modes", "car", 10, "maf", 2, platform="cuda")
    yield "anomaly detector", *(f"{each:.1f}" for each in found["seconds"]), ""
