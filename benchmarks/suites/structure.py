"""Tables for classification, other noise, several outputs and the classic regressors."""

import functools

import numpy as np

from benchmarks.harness import cell
from benchmarks.problems import CLOSE

ours = functools.partial(cell, "stratagp")


def classification(quick):
    yield "Data", "Model", "Log-loss", "Lead of the default", "Seconds", "Ratio to the default"
    for name in ["wine"] if quick else ["breast_cancer", "wine", "digits", "oil"]:
        models = ["default", "sklearn", "boosting", *["deep"] * (not quick)]
        found = {model: ours("classes.fit", model, name) for model in models}
        for model, each in found.items():
            lead = np.subtract(each["losses"], found["default"]["losses"])
            lead = f"{lead.mean():.3f} ± {lead.std() / len(lead) ** 0.5:.3f}" * (model != "default")
            seconds = ", warm ".join(f"{took:.1f}" for took in each["seconds"])
            yield name, model, f"{np.mean(each['losses']):.3f}", lead, seconds, ""
        goal = round(
            min(np.mean(found[each]["losses"]) for each in ("sklearn", "boosting")) + CLOSE, 4
        )
        short = ours("classes.until", name, goal)
        stopped = f"default, to {goal:.3f} in {short['sweeps']} sweeps"
        yield name, stopped, f"{short['loss']:.3f}", "", f"warm {short['seconds']:.2f}", ""
        for peer in ["sklearn", *["gpy"] * (name == "breast_cancer"), "gpflow", "gpytorch"]:
            seconds, score = cell(peer, "peer_classify", peer, name, goal, 45)["trace"][-1]
            ratio = (
                f"{seconds / found['default']['seconds'][0]:.1f}"
                if -score <= goal
                else "not reached"
            )
            yield name, f"{peer}, to {goal:.3f}", f"{-score:.3f}", "", f"{seconds:.1f}", ratio


def noise(quick):
    yield "Data", "Likelihood", "Score", "Seconds"
    for likelihood in ["gaussian", "heteroscedastic", *["heteroscedastic_student_t"] * (not quick)]:
        found = ours("noise.motorcycle", likelihood)
        seconds = f"{found['cold']:.1f}, warm {found['warm']:.1f}"
        yield "mcycle", likelihood, f"log-likelihood {found['log_likelihood']:.3f}", seconds
    for name in ["boston"] if quick else ["boston", "concrete", "energy", "yacht", "power"]:
        for likelihood, share in [("gaussian", 0), ("gaussian", 0.1), ("student_t", 0.1)]:
            found = ours("noise.outliers", name, likelihood, share)
            yield (
                f"{name}, {share:.0%} outliers",
                likelihood,
                f"RMSE {found['rmse']:.3g}",
                f"{found['seconds']:.1f}",
            )


def turbine(quick):
    yield "Model", "MAE, kW", "ln P(bin), centred", "ln P(bin), edged", "Coverage", "Seconds"
    variants = (
        ["default"] if quick else ["plain", "logistic", "gaussian", "student", "local", "default"]
    )
    found = {each: ours("noise.turbine", each) for each in variants}
    found |= {
        each: cell(each, "peer_turbine", each) for each in ["gpytorch", "ngboost"] * (not quick)
    }
    for name, each in found.items():
        yield (
            name,
            *"{mae:.1f} {centred:.3f} {edged:.3f} {coverage:.1%} {seconds:.1f}".format(
                **each
            ).split(),
        )


def kriging(quick):
    yield "Data", "Model", "Scores"
    for variant in ["default"] if quick else ["alone", "gaussian", "default", "linear", "sparse"]:
        text = "MAE {mean:.3f}, median's {median:.3f}; ln p {log_likelihood:.3f}; {seconds:.1f} s"
        yield "Jura", variant, text.format(**ours("fields.jura", variant))
    for variant in ("ordinary", "trend"):
        text = "RMSE {rmse:.3f}; log-likelihood {log_likelihood:.3f}; coverage {coverage:.1%}"
        yield "meuse", variant, text.format(**ours("fields.meuse", variant))


def series(quick):
    yield "Mauna Loa", "RMSE, ppm", "Log-likelihood", "Seconds"
    for variant in ["sklearn", "same", *["unstarted"] * (not quick)]:
        found = ours("series.mauna_loa", variant)
        yield variant, *"{rmse:.3f} {log_likelihood:.3f} {seconds:.1f}".format(**found).split()


def covariance(quick):
    yield (
        "Returns",
        "Constant",
        "Weighted, 0.94",
        "Weighted, tuned",
        "Wishart",
        "Seconds: fit, forecast",
    )
    for name in ["eu_stock_markets", *["exchange_rates"] * (not quick)]:
        found = ours("series.covariances", name)
        peers = (f"{found[each]:.3f}" for each in ("constant", "0.94", "tuned"))
        yield (
            name,
            *peers,
            "{wishart:.3f} ± {error:.3f}".format(**found),
            "{:.1f}, {:.1f}".format(*found["seconds"]),
        )


def demonstrations(quick):
    yield (
        "Data",
        "RMSE",
        "Of the mean path",
        "Of a line",
        "Log-likelihood",
        "Coverage",
        "Components",
        "Seconds",
    )
    text = "{rmse:.3f} {average:.3f} {line:.3f} {log_likelihood:.3f} {coverage:.1%}"
    text += " {components:.1f} {seconds:.1f}"
    for name in ("lasa", "letters"):
        yield name, *text.format(**ours("series.demonstrations", name, 15 if quick else 1)).split()


def hyperparameters(quick):
    yield "hyperparameters", "Log-likelihood", "Coverage", "Cold s", "Warm s"
    for how in ["evidence", "laplace", "loo", "metropolis", "nuts", "smc", "grid"][
        : 2 if quick else 7
    ]:
        found = ours("simulated.hyperparameters", how)
        yield (
            how,
            *"{log_likelihood:.3f} {coverage:.1%} {cold:.1f} {warm:.1f}".format(**found).split(),
        )


def growth(quick):
    yield "Model", "Rows", "Fit s", "Predict s, up to 10,000 rows", "Peak MB"
    kinds = ["two_classes", "linear", "five_classes", "poisson", "student_t", "svgp"]
    for kind in (
        kinds[:2] if quick else [*kinds, "heteroscedastic", "cokriging", "wishart", "mixture"]
    ):
        for rows in [10_000] if quick else [10_000, 100_000]:
            found = ours("simulated.growth", kind, rows)
            yield (
                kind,
                f"{rows:,}",
                *"{fit:.1f} {predict:.1f} {peak_mb:.0f}".format(**found).split(),
            )
