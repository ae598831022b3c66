"""The cost and gain of integrating out parameters, and how each model grows with its rows."""

import numpy as np

import stratagp as sg
from benchmarks.tasks.timing import timed


def _problem(rows, width, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(rows, width))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] / 2, rng


def hyperparameters(how):
    """30 rows with two inputs, or one for the grid; scores are means over ten data sets."""
    rows = []
    for seed in range(10):
        X, f, rng = _problem(1030, 1 if how == "grid" else 2, seed)
        y, model = f + 0.1 * rng.normal(size=len(f)), sg.GPRegressor(hyperparameters=how)
        seconds, dist = timed(model.fit, X[:30], y[:30])[1], model.predict_dist(X[30:])
        rows.append(
            [sg.metrics.log_likelihood(y[30:], dist), sg.metrics.coverage(y[30:], dist), seconds]
        )
    score, coverage, _ = np.mean(rows, axis=0)
    return {"log_likelihood": score, "coverage": coverage, "cold": rows[0][2], "warm": rows[-1][2]}


def growth(kind, rows):
    X, f, rng = _problem(int(rows), 4, 0)
    noise = rng.normal(size=(len(f), 3))
    y, Y = f + 0.2 * noise[:, 0], f[:, None] + 0.2 * noise
    model, target = {
        "two_classes": (sg.GPClassifier(), y > 0),
        "five_classes": (sg.GPClassifier(), np.digitize(y, [-1, -0.3, 0.3, 1])),
        "poisson": (sg.GPRegressor(likelihood="poisson"), rng.poisson(np.exp(f))),
        "student_t": (sg.GPRegressor(likelihood="student_t"), y),
        "svgp": (sg.GPRegressor(method="svgp"), y),
        "heteroscedastic": (
            sg.GPRegressor(likelihood="heteroscedastic"),
            f + noise[:, 0] * np.exp(f) / 5,
        ),
        "cokriging": (sg.Cokriging(), Y),
        "wishart": (sg.WishartProcess(), noise * np.exp(f / 2)[:, None]),
        "linear": (sg.BayesianLinearRegression(), y),
        "mixture": (sg.GaussianMixtureRegressor(), y),
    }[kind]
    fitting = timed(model.fit, X, target)[1]
    return {"fit": fitting, "predict": timed(model.predict, X[:10_000])[1]}
