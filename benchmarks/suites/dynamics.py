"""Tables for the dynamical models."""

import numpy as np

from benchmarks.harness import cell, on_one_core_each, over_seeds, summary

SETS = "actuator", "drive", "ballbeam", "dryer", "gas_furnace", "cascaded_tanks", "narendra_li"


def simulation(quick):
    yield "Record", "RMSE", "NLPD", "Coverage", "Seconds on one core"
    covered = []
    for name in ["gas_furnace"] if quick else SETS:
        found = over_seeds(quick, "dynamics.simulation", "recurrent", name)
        covered.append((np.median(found["coverage"]), found["steps"][0]))
        scores = summary(found["rmse"]), summary(found["nlpd"], ".2f")
        yield name, *scores, summary(found["coverage"], ".1%", np.min), summary(found["seconds"])
    yield (
        "pooled",
        "",
        "",
        f"{np.average(*np.transpose(covered)[:1], weights=np.transpose(covered)[1]):.1%}",
        "",
    )


def other_simulators(quick):
    kinds, names = ("revarb", "narx", "state_space"), ["gas_furnace"] if quick else SETS
    yield "Record, one seed", *kinds
    found = on_one_core_each(
        {(k, n): ("dynamics.simulation", k, n, 0) for n in names for k in kinds}
    )
    for name in names:
        yield (
            name,
            *(
                "{rmse:.3g} ({coverage:.0%}, {seconds:.0f} s)".format(**found[k, name])
                for k in kinds
            ),
        )


def long_records(quick):
    yield (
        "Record",
        "Method",
        "RMSE, mV",
        "NLPD",
        "Coverage",
        "Parameters",
        "Seconds on one core",
        "MB",
    )
    pairs = [("wiener_hammerstein", kind) for kind in ("recurrent", "local", "global")]
    pairs = [] if quick else [*pairs, ("silverbox", "recurrent")]
    for pair, found in on_one_core_each(
        {(n, k): ("dynamics.simulation", k, n, 0) for n, k in pairs}
    ).items():
        text = "{nlpd:.2f} {coverage:.1%} {parameters:,} {seconds:.0f} {peak_mb:.0f}".format(
            **found
        )
        yield *pair, f"{1000 * found['rmse']:.3g}", *text.split()


def identification(quick):
    yield "Task", "Model", "Result"
    for rule, found in cell("stratagp", "dynamics.airline").items():
        if rule != "peak_mb":
            yield (
                "airline",
                rule,
                "NLPD {nlpd:.2f}, RMSE {rmse:.0f}, coverage {coverage:.0%}".format(**found),
            )
    tasks = {("known transition", "state_space"): ["transition"]}
    if not quick:
        tasks |= {
            ("pH, clean", "recurrent"): ["simulation", "recurrent", "ph"],
            ("pH, 30% outliers", "robust"): ["contaminated", "robust"],
            ("damper", "state_space"): ["simulation", "state_space", "damper"],
            ("motion", "narx"): ["motion", "narx"],
            ("motion", "recurrent"): ["motion", "recurrent"],
            ("narendra_li", "told the true states"): ["known_states"],
        }
        yield (
            "damper",
            "linear",
            f"rmse {cell('stratagp', 'dynamics.linear', 'damper')['rmse']:.3g}",
        )
    for label, (task, *arguments) in tasks.items():
        found = over_seeds(quick, f"dynamics.{task}", *arguments)
        worst = {
            "rmse": np.max,
            "coverage": np.min,
            "flagged": np.min,
            "false": np.max,
            "seconds": np.max,
        }
        yield (
            *label,
            ", ".join(f"{k} {summary(found[k], worst=w)}" for k, w in worst.items() if k in found),
        )


def simulation_speed(quick):
    yield "Model", "First 500 steps, s", "Steps a second: 500", "20,000", "200,000", "MB"
    for kind in ["narx"] if quick else ["recurrent", "narx", "state_space"]:
        found = cell("stratagp", "dynamics.speed", kind)
        rates = (f"{found[name]:,.0f}" for name in ("warm", "long", "longer", "peak_mb"))
        yield kind, f"{500 / found['cold']:.1f}", *rates
    if not quick:  # A seed of its own, so that this fit is not one of those held to one core.
        found = cell("stratagp", "dynamics.simulation", "recurrent", "cascaded_tanks", 5)
        yield "fit to 1,024 steps on all cores", f"{found['seconds']:.0f}", "", "", "", ""
