"""Tables of every estimator and command at three sizes, and of calibration."""

import itertools
import os

import numpy as np

from benchmarks.catalogue import COMMANDS, ESTIMATORS
from benchmarks.harness import cell, on_one_core_each
from benchmarks.tasks import prior, structured_prior

FACTORS = 0.1, 1, 10  # of the usual size
_COLUMNS = {
    "Rows": "{rows:,}",
    "Fit s": "{fit:.1f}",
    "Warm": "{refit:.1f}",
    "Compilations": "{compilations}",
    "Compiling s": "{compiling:.1f}",
    "Arithmetic s": "{arithmetic:.2g}",
    "1,000 rows s": "{predict:.2f}",
    "Warm ms": "{again_ms:.0f}",
    "First row s": "{first_row:.2f}",
    "Later rows ms": "{row_ms:.2g}",
    "Save s": "{save:.2f}",
    "Load s": "{load:.2f}",
    "File MB": "{file_mb:.1f}",
    "Peak MB": "{peak_mb:.0f}",
}


def estimators(quick):
    yield "Estimator", *_COLUMNS
    names, factors = list(ESTIMATORS)[:: 3 if quick else 1], FACTORS[: 1 if quick else 3]
    jobs = [(name, factor) for factor in factors for name in names]  # The long ones come last.
    measured = on_one_core_each({job: ("everything.estimator", *job) for job in jobs})
    for name, factor in itertools.product(names, factors):
        found = measured[name, factor]
        found |= {"again_ms": 1000 * found["again"], "row_ms": 1000 * found["row"]}
        yield name, *(form.format(**found).replace("nan", "–") for form in _COLUMNS.values())


def peers(quick):
    yield "Estimator", "Fastest peer", "Its seconds"
    core = min(os.sched_getaffinity(0))
    for name, job in list(ESTIMATORS.items())[:: 3 if quick else 1]:
        if found := cell("gpy", "everything_peers.fastest", name, job.usual, core=core)["peer"]:
            yield name, found[0], f"{found[1]:.2g}"


def commands(quick):
    factors = FACTORS[: 1 if quick else 3]
    yield "Command", *(f"× {factor}: seconds / peak MB" for factor in factors)
    found = on_one_core_each({factor: ("everything.commands", factor) for factor in factors})
    for name in COMMANDS:
        yield name, *("{:.1f} / {:.0f}".format(*each[name]) for each in found.values())


def one_row(quick):
    yield "Method", "Microseconds"
    for method in ["exact", "sparse", *["sklearn"] * (not quick)]:
        yield method, f"{1e6 * cell('stratagp', 'everything.one_row', method)['seconds']:.0f}"


def own_prior(quick):
    yield "Model", "Function, 50%", "Function, 95%", "Target, 50%", "Target, 95%"
    names = list(prior.SETTINGS)[: 3 if quick else None]
    draws = {name: 20 if name in ("deep", "sghmc", "svgp") else 40 for name in names}
    found = on_one_core_each({name: ("prior.coverage", name, draws[name]) for name in names})
    yield from map(_coverages, found.items())


def structured(quick):
    yield "Model", "Function, 50%", "Function, 95%", "Target, 50%", "Target, 95%"
    names = [each.__name__ for each in structured_prior.MODELS][: 3 if quick else None]
    slow = "state_space", "varying", "mahalanobis", "dynamical_gplvm", "recurrent"
    cells = {
        name: ("structured_prior.coverage", name, 20 // (1 + (name in slow))) for name in names
    }
    cells["positions: whole, then table"] = "structured_prior.positions", 400
    yield from map(_coverages, on_one_core_each(cells).items())


def _coverages(result):
    covered = 100 * np.transpose(result[1]["covered"])
    cells = (f"{e.mean():.1f} ± {e.std(ddof=1) / len(e) ** 0.5:.1f}" for e in covered)
    return result[0], *(each.replace("nan ± nan", "") for each in cells)
