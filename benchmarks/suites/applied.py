"""Tables of magnetic maps, streams, multilateration, anomalies and stochastic optimisers."""

import itertools

import numpy as np

from benchmarks.harness import cell, on_one_core_each, summary

DENSITIES = "maf", "realnvp", "mixture", "lof"


def _spread(values):
    return f"{np.mean(values):.2f} ± {np.std(values):.2f}"


def magnetic(quick):
    yield "Readings", "Model", "RMSE", "Coverage", "Seconds, cold"
    sizes = [100] if quick else [30, 100, 300, 1000, 0]
    jobs = itertools.product(sizes, ["map", "independent"])
    cells = {
        (n, model): ("maps.magnetic", model, n, 5 if n and not quick else 1) for n, model in jobs
    }
    for (rows, model), found in on_one_core_each(cells).items():
        scores = _spread(found["rmse"]), f"{np.mean(found['coverage']):.1%}"
        yield str(rows or "all"), model, *scores, f"{found['seconds'][0]:.1f}"


def magnetic_speed(quick):
    yield "Readings", "Cold", "Warm", "Updates a second", "Each with a prediction", "Peak MB"
    for rows in [40_000] if quick else [40_000, 400_000]:
        found = cell("stratagp", "maps.magnetic_speed", rows)
        form = "{cold:.1f} {warm:.1f} {updates:,.0f} {with_predictions:.0f} {peak_mb:.0f}"
        yield f"{rows:,}", *form.format(**found).split()


def positioning(quick):
    yield "Measure", "Median over seeds (worst)"
    for name, values in cell("stratagp", "maps.positioning", 1 if quick else 5).items():
        yield name, summary(values)


def temperatures(quick):
    yield "Model", "New stations", "New weeks", "Both", "Seconds"
    models = ["seasonal", "streaming", *["separable"] * (not quick)]
    for model, found in on_one_core_each({m: ("maps.temperatures", m) for m in models}).items():
        scores = ("{:.2f} ({:.0%})".format(*found[name]) for name in ("stations", "weeks", "both"))
        yield model, *(each.replace(" (nan%)", "") for each in scores), f"{found['seconds']:.0f}"


def stream(quick):
    yield "Readings", "Microseconds a reading, by quarter", "Seconds to solve", "Peak MB"
    for years in [4] if quick else [4, 40]:
        found = cell("stratagp", "maps.stream", years)
        times = ", ".join(f"{each:.0f}" for each in found["microseconds"])
        yield f"{found['readings']:,}", times, f"{found['solve']:.1f}", f"{found['peak_mb']:.0f}"


def ranging(quick):
    yield "Method", "Median error", "90th percentile", "Coverage", "Fixes a second"
    for method in ["least_squares", "laplace", *["posterior"] * (not quick)]:
        found = cell("stratagp", "ranging.uwb", method)
        scores = "{median:.4f} {ninety:.3f} {coverage:.1%} {rate:,.0f}".format(**found)
        yield method, *scores.replace("nan%", "–").split()


def trajectories(quick):
    yield (
        "Ordinary",
        "Window",
        "Score of",
        *(f"{each}: AUROC / false positives" for each in DENSITIES),
    )
    rows = list(itertools.product(["car", "bus"][: 2 - quick], [10] if quick else [10, 20, 30]))
    cells = {
        (*row, d): ("anomalies.modes", *row, d, 1 if quick else 5)
        for row in rows
        for d in DENSITIES
    }
    found = on_one_core_each(cells)
    for row, variant in itertools.product(rows, ["window", "mean", "median", "deviation"]):
        scores = (map(_spread, np.transpose(found[*row, each][variant])) for each in DENSITIES)
        yield *map(str, row), variant, *map(" / ".join, scores)


def detours(quick):
    yield "Density", "Detour", "Trips", "Rows"
    cells = {
        each: ("anomalies.detours", each, 1 if quick else 5) for each in ("maf", "mixture", "lof")
    }
    for density, found in on_one_core_each(cells).items():
        for name in [name for name in found if name != "peak_mb"]:
            yield density, name, *map(_spread, np.transpose(found[name]))


def false_alarms(quick):
    yield "Scores", "Drift", "Risk", "Batch", "Streaming", "Scores a second"
    jobs = itertools.product(
        ["student", "pareto", "lognormal", "normal"][: 1 if quick else 4], [0, 200]
    )
    cells = {job: ("anomalies.false_alarms", *job, 2 if quick else 10) for job in jobs}
    for (job, found), risk in itertools.product(
        on_one_core_each(cells).items(), ["0.001", "0.0001"]
    ):
        ratios = (
            f"{np.median(e):.2f} ({min(e):.2f}–{max(e):.2f})" for e in np.transpose(found[risk])
        )
        yield *map(str, job), risk, *ratios, f"{found['rate']:,.0f}"


def optimisers(quick):
    yield "Problem", "Optimiser", "Steps", "Loss a row", "Best rate", "Seconds"
    jobs = itertools.product(["logistic", "svgp"][: 2 - quick], ["adam", "quasi_newton"])
    for job, found in on_one_core_each({job: ("optimisers.race", *job) for job in jobs}).items():
        for steps in filter(str.isdigit, found):
            yield *job, steps, *"{:.4f} {:g} {:.1f}".format(*found[steps]).split()
