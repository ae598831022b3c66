"""Optimisation and multi-fidelity runs, for any library."""

import importlib
import time
import warnings

import numpy as np

from benchmarks import objectives
from benchmarks.tasks.timing import timed


def _library(name):
    return importlib.import_module(f"benchmarks.libraries.with_{name}")


def run_once(minimize, objective, seed, **settings):
    """The noise-free value at the recommended point, and the seconds spent outside the function."""
    random, inside = np.random.default_rng(seed), 0.0

    def measured(x):
        nonlocal inside
        value, seconds = timed(objective.function, x)
        inside += seconds
        return float(value + objective.noise * random.normal())

    start = time.perf_counter()
    x = minimize(measured, objective.space, objective.calls, seed, objective.noise > 0, **settings)
    seconds = time.perf_counter() - start - inside
    return float(objective.function(x)), seconds


def search(library, name, seeds, acquisition=None):
    """One run for each seed, in one process: the first is cold and the others warm."""
    warnings.simplefilter("ignore")
    minimize = _library(library).minimize
    settings = {"acquisition": acquisition} if acquisition else {}
    runs = [
        run_once(minimize, objectives.SCORED[name], seed, **settings) for seed in range(int(seeds))
    ]
    return dict(zip(("values", "seconds"), zip(*runs, strict=True), strict=True))


def fusion(library, name, method, seeds, ladders=objectives.LADDERS):
    warnings.simplefilter("ignore")
    fuse, found = _library(library).fuse, []
    for seed in range(int(seeds)):
        Xs, ys, X_test, y_test = objectives.ladder(name, seed, ladders)
        predict, fitting = timed(fuse, method, Xs, ys, seed)
        (mean, log_prob), predicting = timed(predict, X_test, y_test)
        error = np.sqrt(np.mean((mean - y_test) ** 2))
        found.append((float(error), float(np.mean(log_prob)), fitting + predicting))
    return dict(zip(("rmse", "log_likelihood", "seconds"), zip(*found, strict=True), strict=True))


def first_run(name):
    """The seconds that a process's first run spends in tracing and compiling, and in all."""
    import jax

    import stratagp as sg

    spans, _ = [], sg.minimize
    jax.monitoring.register_event_time_span_listener(lambda _, *span, **__: spans.append(span))
    seconds = run_once(_library("stratagp").minimize, objectives.SCORED[name], 0)[1]
    # Traces nest, so only the union of the spans counts.
    starts, ends = np.transpose(sorted(spans))
    reached = np.append(starts[0], np.maximum.accumulate(ends)[:-1])
    return {"compiling": np.sum((ends - np.maximum(starts, reached)).clip(0)), "seconds": seconds}


def portfolio(name, kind, members, seeds):
    from stratagp.acquisitions import BY_NAME, ConfidenceBound

    three = ["ei", "pi", "lcb"]
    more = [BY_NAME[each](margin) for each in three[:2] for margin in (0.1, 1.0)]
    three[0] = BY_NAME["ei"](0.01)
    chosen = [*three, *more, ConfidenceBound(nu=0.1), ConfidenceBound(nu=1.0)][: int(members)]
    return search("stratagp", name, seeds, BY_NAME[kind](chosen))


def sensitivity(seed):
    import stratagp as sg

    box, truth = [(-np.pi, np.pi)] * 3, objectives.ISHIGAMI_INDICES.T
    emulator, building = timed(
        lambda: sg.emulate(objectives.ishigami, box, 150, random_state=int(seed))
    )
    found, seconds = timed(emulator.sobol)
    middle, low, high = (
        found[[f"first{end}", f"total{end}"]].to_numpy() for end in ("", "_lower", "_upper")
    )
    inside = ((low <= truth) & (truth <= high))[truth > 0]
    error, r2 = np.abs(middle - truth).max(), emulator.validation_["r2"].item()
    return {
        "error": error,
        "inside": inside.mean(),
        "r2": r2,
        "building": building,
        "indices": seconds,
    }


def designs(seeds):
    """The emulator's error on the borehole function after 60 runs, chosen in two ways."""
    import stratagp as sg

    box, errors = objectives.BOREHOLE_BOX, {"active": [], "latin": []}
    X_test = sg.design(box, 2048, "sobol", random_state=99).to_numpy()
    for seed in range(int(seeds)):
        X = sg.design(box, 60, random_state=seed).to_numpy()
        active = sg.emulate(lambda x: objectives.borehole(x[None]), box, 60, random_state=seed)
        for name, model in (
            ("active", active),
            ("latin", sg.Emulator(box).fit(X, objectives.borehole(X))),
        ):
            errors[name].append(
                np.sqrt(np.mean((model.predict(X_test) - objectives.borehole(X_test)) ** 2))
            )
    return errors


def integrals(width, calls, seeds):
    """Rows of: inside the 50% and 95% intervals, our error, and that of Sobol points."""
    from scipy.stats import qmc

    import stratagp as sg
    from benchmarks.integrands import FAMILIES, genz

    def case(family, seed):
        f, exact = genz(family, int(width), seed)
        found = sg.integrate(f, [(0.0, 1.0)] * int(width), int(calls), random_state=seed)
        plain = np.mean([f(x) for x in qmc.Sobol(int(width), rng=seed).random(int(calls))])
        inside = [abs(found.mean - exact) < np.ptp(found.interval(p)) / 2 for p in (0.5, 0.95)]
        return [*map(float, inside), abs(found.mean / exact - 1), abs(plain / exact - 1)]

    return {family: [case(family, seed) for seed in range(int(seeds))] for family in FAMILIES}


def equation(name, rtol):
    from scipy.integrate import solve_ivp

    import stratagp as sg
    from benchmarks.integrands import EQUATIONS

    (f, end, y0), rtol, solve = EQUATIONS[name], float(rtol), sg.solve_ode
    t = np.sort(np.random.default_rng(0).uniform(0, end, 200))
    exact = solve_ivp(f, (0, end), y0, "Radau", t, rtol=1e-13, atol=1e-15).y.T
    found, seconds = timed(lambda: solve(f, (0, end), y0, t, rtol=rtol))
    scipy = timed(lambda: solve_ivp(f, (0, end), y0, "Radau", t, rtol=rtol, atol=rtol / 1e3))
    z = np.abs(found.mean - exact) / found.std
    error, other = (
        np.max(np.abs(y - exact) / np.abs(exact).max(0)) for y in (found.mean, scipy[0].y.T)
    )
    inside = {"half": np.mean(z < 0.674), "most": np.mean(z < 1.96)}
    return inside | {"error": error, "seconds": seconds, "radau": scipy[1], "radau_error": other}


def growth(rows):
    """A warm step's seconds after this many runs in six dimensions."""
    import stratagp as sg

    optimizer, f = sg.Optimizer([objectives.UNIT] * 6), objectives.hartmann6
    X = sg.design([objectives.UNIT] * 6, int(rows) - 20, "sobol").to_numpy()
    optimizer.tell(X, list(map(f, X)))
    first = timed(optimizer.run, f, len(X) + 4)[1]
    return {"first": first, "seconds": timed(optimizer.run, f, int(rows))[1] / 16}
