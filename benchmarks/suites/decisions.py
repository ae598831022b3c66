"""Tables for optimisation, multi-fidelity regression, emulation and numerical methods."""

import numpy as np
from scipy.stats import rankdata

from benchmarks.harness import cell, on_one_core_each, over_seeds, summary
from benchmarks.integrands import EQUATIONS, FAMILIES
from benchmarks.objectives import LADDERS, SCORED

SEEDS = {"stratagp": 20, "optuna": 20, "botorch": 5, "skopt": 5}
TIE = 1e-3


def _search(library, name):
    return cell(library, "decisions.search", library, name, SEEDS[library], core=0)


def _regrets(name, values):
    """Where the minimum is not known, the lowest value of any of these runs stands for it."""
    lowest = SCORED[name].minimum
    lowest = min(map(min, values)) if np.isnan(lowest) else lowest
    return [np.array(each) - lowest for each in values]


def optimisation(quick):
    """Median regret, and in brackets the runs that end in a wrong basin."""
    libraries, ranks = list(SEEDS)[: 2 if quick else 4], []
    yield "Problem", *libraries
    names = list(SCORED)[: 2 if quick else None]
    on_one_core_each({n: ("decisions.search", "stratagp", n, SEEDS["stratagp"]) for n in names})
    for name in names:
        regrets = _regrets(name, [_search(each, name)["values"] for each in libraries])
        ranks.append(rankdata(np.maximum(list(map(np.median, regrets)), TIE)))
        stuck = [
            f" ({np.sum(each >= SCORED[name].trap)}/{len(each)})" * (SCORED[name].trap < np.inf)
            for each in regrets
        ]
        yield (
            name,
            *(f"{np.median(each):.1e}{note}" for each, note in zip(regrets, stuck, strict=True)),
        )
    yield "mean rank", *(f"{each:.2f}" for each in np.mean(ranks, axis=0))


def optimisation_speed(quick):
    yield "Problem", "Warm s", "Optuna", "Ratio", "First run s", "Of which compiling"
    for name in list(SCORED)[: 2 if quick else None]:
        ours, theirs = (
            np.median(cell(each, "decisions.search", each, name, 4)["seconds"][1:])
            for each in ("stratagp", "optuna")
        )
        first = cell("stratagp", "decisions.first_run", name)
        yield (
            name,
            *(
                f"{each:.2f}"
                for each in (ours, theirs, theirs / ours, first["seconds"], first["compiling"])
            ),
        )
    for rows in () if quick else (100, 1000):
        yield (
            f"a step at {rows} runs",
            f"{cell('stratagp', 'decisions.growth', rows)['seconds']:.3f}",
            *[""] * 4,
        )


def portfolios(quick):
    """Mean of log10 regret, with regrets under 1e-6 counted as that."""
    kinds = [(kind, members) for members in (3, 9) for kind in ("no_past", "hedge")]
    yield "Problem", *(f"{kind} {members}" for kind, members in kinds)
    for name in ["branin"] if quick else ["branin", "hartmann3", "hartmann6", "svr"]:
        found = on_one_core_each({each: ("decisions.portfolio", name, *each, 10) for each in kinds})
        logs = np.log10(
            np.maximum(_regrets(name, [each["values"] for each in found.values()]), 1e-6)
        )
        yield (
            name,
            *(f"{each.mean():.1f} ± {each.std(ddof=1) / len(each) ** 0.5:.1f}" for each in logs),
        )


def fidelity(quick):
    """Medians of 5 designs. The first design's time includes compilation."""
    yield "Problem", "Model", "RMSE", "Log-likelihood", "Seconds", "First"
    models = [("stratagp", each) for each in ("auto", "linear", "nonlinear", "deep", "top")]
    models += [("emukit", "linear"), ("emukit", "nonlinear")]
    for name in ["currin"] if quick else LADDERS:
        for library, method in models:
            found = cell(library, "decisions.fusion", library, name, method, 5, core=0)
            scores = (f"{np.median(found[key]):.3g}" for key in ("rmse", "log_likelihood"))
            times = np.median(found["seconds"][1:]), found["seconds"][0]
            yield name, f"{library} {method}", *scores, *(f"{each:.2f}" for each in times)


def emulation(quick):
    yield "Measure", "Median (worst)"
    found = over_seeds(quick, "decisions.sensitivity")
    yield "Ishigami, largest error of an index", summary(found["error"])
    yield "Indices inside their 95% intervals", f"{found['inside'].mean():.0%}"
    yield "Validation R²", summary(found["r2"], ".5f", np.min)
    yield "Seconds to build", summary(found["building"])
    yield "Seconds for the indices", summary(found["indices"])
    errors = cell("stratagp", "decisions.designs", 1 if quick else 5)
    for name in ("active", "latin"):
        yield f"Borehole RMSE, {name}", summary(errors[name])


def quadrature(quick):
    yield "Family", "In 50%", "In 95%", "Median relative error", "Of Sobol points"
    sizes = [(1, 16), (2, 32), (4, 64)][: 1 if quick else 3]
    found = on_one_core_each({size: ("decisions.integrals", *size, 10) for size in sizes}).values()
    cases = {family: np.vstack([each[family] for each in found]) for family in FAMILIES}
    for family, rows in (cases | {"all": np.vstack(list(cases.values()))}).items():
        inside, errors = rows[:, :2].mean(axis=0), np.median(rows[:, 2:], axis=0)
        yield family, *(f"{each:.0%}" for each in inside), *(f"{each:.0e}" for each in errors)


def equations(quick):
    """Means over the equations for coverage, with the lowest in brackets; medians otherwise."""
    yield "rtol", "In 50%", "In 95%", "Error", "Seconds", "Radau's error", "Its seconds"
    for rtol in [1e-4] if quick else [1e-2, 1e-4, 1e-6]:
        found = on_one_core_each({name: ("decisions.equation", name, rtol) for name in EQUATIONS})
        each = {key: np.array([run[key] for run in found.values()]) for key in found["lorenz"]}
        inside = (f"{each[key].mean():.0%} ({each[key].min():.0%})" for key in ("half", "most"))
        yield (
            f"{rtol:g}",
            *inside,
            *(
                f"{np.median(each[key]):.2g}"
                for key in ("error", "seconds", "radau_error", "radau")
            ),
        )
