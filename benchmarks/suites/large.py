"""Tables for many rows, clusters and the automatic regressor."""

import numpy as np

from benchmarks.harness import cell, on_one_core_each

# The best test log-likelihood among published deep GPs, an exact GP and boosting.
BEST = {
    "yacht": 0.043,
    "boston": -2.408,
    "energy": -0.63,
    "concrete": -2.927,
    "wine_red": -0.95,
    "kin8nm": 1.38,
    "power": -2.68,
    "naval": 9.35,
    "protein": -2.71,
}


def automatic(quick):
    """The first split is timed on an idle machine; the others run side by side."""
    yield "Data", "Log-likelihood", "Best other", "RMSE", "Boosting", "Coverage", "Seconds"
    names, splits = (["yacht", "boston"], []) if quick else (list(BEST), [1, 2])
    later = on_one_core_each({(n, s): ("large.automatic", n, s) for n in names for s in splits})
    for name in names:
        found = [cell("stratagp", "large.automatic", name, 0), *(later[name, s] for s in splits)]

        def mean(key, found=found):
            return np.mean([each[key] for each in found])

        score = f"{mean('log_likelihood'):.3f}"
        if name == "wine_red":
            score += f" ({mean('without_copies'):.3f} without copies)"
        chance = 2 * np.sqrt(0.95 * 0.05 / (len(found) * mean("rows")))
        errors = f"{mean('rmse'):.3g}", f"{mean('boosting'):.3g}"
        seconds = f"{found[0]['seconds']:.0f}" + " (clock)" * found[0]["clock"]
        yield (
            name,
            score,
            str(BEST[name]),
            *errors,
            f"{mean('coverage'):.1%} ± {chance:.1%}",
            seconds,
        )


def kalman(quick):
    yield "Points", "Library", "Warm ms", "First call s", "Peak MB", "Loss"
    for size in (10**5,) if quick else (10**5, 10**6):
        for library in ("stratagp", "celerite2", "tinygp"):
            found = cell(library, "step", library, f"series-{size}")
            times = f"{1000 * found['seconds']:.0f}", f"{found['cold']:.1f}"
            yield (
                f"{size:,}",
                library,
                *times,
                f"{found['peak_mb']:.0f}",
                f"{found['objective']:.2f}",
            )


def _outcome(found):
    return f"{found['seconds']:.1f}", f"{found['log_likelihood']:.4f}", f"{found['peak_mb']:.0f}"


def vecchia(quick):
    yield "Data", "Library", "Seconds", "Test log-likelihood", "Peak MB"
    for name in ("protein",) if quick else ("protein", "noaa"):
        yield name, "stratagp", *_outcome(cell("stratagp", "large.method", "vecchia", name))
        found = cell("stratagp", "large.method", "vecchia", name, "heteroscedastic")
        yield name, "stratagp, heteroscedastic", *_outcome(found)
        found = cell("gpboost", "peer_vecchia", "gpboost", name, 0.5)
        yield name, "GPBoost, Matérn 1/2", *_outcome(found)


def methods(quick):
    yield "Data", "Asked", "Used", "Seconds", "Test log-likelihood", "Peak MB"
    jobs = [("wind", each) for each in ("auto", "hilbert", "fourier", "sparse")]
    jobs += [("series", "auto"), ("power", "auto"), ("kin8nm", "auto"), ("protein", "auto")]
    for data, name in jobs[:2] if quick else jobs:
        found = cell("stratagp", "large.method", name, data)
        yield data, name, found["method"], *_outcome(found)


def rows(quick):
    yield "Source", "Rows", "Method", "Seconds", "Test log-likelihood", "Peak MB"
    jobs = [
        ("in_memory", 10**5),
        ("in_memory", 10**6),
        ("from_parquet", 10**6),
        ("from_parquet", 10**7),
    ]
    for source, size in jobs[:1] if quick else jobs:
        found = cell("stratagp", f"large.{source}", size)
        yield source, f"{size:,}", found["method"], *_outcome(found)


def cluster(quick):
    yield "Workers", "Rows", "Points", "Seconds a step", "MB sent by workers", "Error of the loss"
    jobs = [(1, 2**16, 512), (2, 2**16, 512), (2, 2**17, 512), (2, 2**17, 256)]
    for job in jobs[:2] if quick else jobs:
        found = cell("stratagp", "large.cluster_step", *job)
        measured = f"{found['seconds']:.2f}", f"{found['sent_mb']:.1f}", f"{found['error']:.0e}"
        yield *(f"{each:,}" for each in job), *measured
