"""Tables for the latent models and uncertain inputs."""

import itertools

import numpy as np

from benchmarks.harness import cell, on_one_core_each, over_seeds, summary


def latent_speed(quick):
    yield "Work", "Library", "Seconds", "Ratio", "Result"
    ours = cell("stratagp", "step", "stratagp", "latent")
    for library in ["stratagp", "gpflow", *["gpy"] * (not quick)]:
        found = cell(library, "step", library, "latent")
        times = f"{found['seconds']:.4f}", f"{found['seconds'] / ours['seconds']:.1f}"
        yield "step", library, *times, f"loss {found['objective']:.1f}"
    fits = [cell("stratagp", "latent.oil", seed) for seed in range(1 if quick else 5)]
    fits = {name: [each[name] for each in fits] for name in fits[0]}
    errors = f"errors {summary(fits['two'])} and {summary(fits['all'])}"
    yield "oil", "stratagp", summary(fits["seconds"]), "1.0", errors
    if not quick:
        peer = cell("gpflow", "peer_oil", "gpflow")
        times = f"{peer['seconds']:.1f}", f"{peer['seconds'] / np.median(fits['seconds']):.1f}"
        yield "oil", "gpflow", *times, f"errors {peer['two']} and {peer['all']}"
        for rows in (10_000, 100_000):
            found = cell("stratagp", "latent.large", rows)
            result = "bound {bound:.3f}, RMSE {rmse:.4f}, {peak_mb:.0f} MB, {active} dimensions"
            yield (
                f"{rows:,} rows",
                "stratagp",
                f"{found['seconds']:.0f}",
                "",
                result.format(**found),
            )


def rules(quick):
    yield "Task", "Rule", "Result"
    widths = [5] if quick else [2, 5, 10, 20]
    for width, found in on_one_core_each({w: ("latent.rule_errors", w) for w in widths}).items():
        for name in [name for name in found if name != "peak_mb"]:
            text = "{} points, errors {:.2%} and {:.2%}".format(*found[name])
            yield f"Ψ2 in {width} dimensions", name, text
    names = ["pca", "unscented"]
    if not quick:
        names += ["analytic", "gauss_hermite", *(f"monte_carlo_{n}" for n in (8, 32, 256))]
    for name, found in on_one_core_each({n: ("latent.rule_accuracy", n) for n in names}).items():
        yield "oil, 100 rows", name, summary(found["accuracy"], ".0%", np.min)


def discovery(quick):
    yield "Simulated", "Truth", "Found"
    truths = {"dimensions": 3} | (
        {} if quick else {"two_layers": 2, "views": [2, 1, 1], "one_layer": 1}
    )
    for kind, found in on_one_core_each({k: ("latent.structure", k) for k in truths}).items():
        yield kind, str(truths[kind]), str(found["found"])


def _rows(task, found, form=".3g"):
    for name, values in found.items():
        if name != "peak_mb":
            worst = np.min if name.startswith(("coverage", "optimal", "greedy", "cca")) else np.max
            yield (
                task,
                name,
                summary(values, form, worst) if values.ndim == 1 else str(values.round().tolist()),
            )


def pictures(quick):
    yield "Task", "Measure", "Median (worst)"
    for task in ["digits"] if quick else ["faces", "autoencoder", "digits"]:
        found = over_seeds(quick, f"latent.{task}")
        yield from _rows(task, found)


def views(quick):
    yield "Task", "Measure", "Median (worst)"
    for pair in [("fou", "kar"), *[("fac", "zer")] * (not quick)]:
        yield from _rows(" and ".join(pair), over_seeds(quick, "views.alignment", *pair), ".1%")
    if not quick:
        yield from _rows("legs", over_seeds(quick, "views.legs"))
        kinds = {kind: ("views.pose", kind, 0) for kind in ("sequences", "rows")}
        kinds["baselines"] = ("views.pose_baselines",)
        for name, found in on_one_core_each(kinds).items():
            yield from _rows(
                f"pose, {name}", {key: np.array([each]) for key, each in found.items()}
            )


def partial(quick):
    yield "Task", "Measure", "Median (worst)"
    yield from _rows("oil, 5 labels a class", over_seeds(quick, "partial.few_labels"), ".1%")
    names = [] if quick else ["concrete", "energy"]
    for name, found in on_one_core_each({n: ("partial.missing", n) for n in names}).items():
        for method in ("auto", "semi_described", "iterative", "mean"):
            yield f"{name}, 30% missing", method, summary(found[method], ".3f", np.min)


def collapsed_deep(quick):
    yield "Data", "Model", "Log-likelihood", "Lead over doubly stochastic", "Seconds on one core"
    names = ["boston"] if quick else ["boston", "concrete", "energy", "wine_red"]
    pairs = itertools.product(
        ["doubly_stochastic", "mahalanobis", *["mean_field"] * (not quick)], names
    )
    found = on_one_core_each({pair: ("partial.deep", *pair) for pair in pairs})
    for (kind, name), each in sorted(found.items(), key=lambda item: item[0][1]):
        lead = np.ravel(each["scores"]) - np.ravel(found["doubly_stochastic", name]["scores"])
        lead = f"{lead.mean():.3f} ± {lead.std() / len(lead) ** 0.5:.3f}" * bool(lead.any())
        yield (
            name,
            kind,
            f"{np.mean(each['scores']):.3f}",
            lead,
            f"{np.median(each['seconds']):.0f}",
        )
