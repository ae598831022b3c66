"""Noise that varies, outliers, and the turbine."""

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit
from scipy.special import expit, ndtr
from sklearn.model_selection import KFold

import stratagp as sg
from benchmarks import problems
from benchmarks.tasks.timing import timed


def motorcycle(likelihood):
    table = pd.read_csv(problems.data_file("series/mcycle"))
    X, y, scores, seconds = table[["times"]].to_numpy(), table["accel"].to_numpy(), [], []
    for train, test in KFold(10, shuffle=True, random_state=0).split(X):
        model, took = timed(sg.GPRegressor(likelihood=likelihood).fit, X[train], y[train])
        scores += list(model.predict_dist(X[test]).log_prob(y[test]))
        seconds.append(took)
    return {"log_likelihood": np.mean(scores), "cold": seconds[0], "warm": np.median(seconds)}


def outliers(name, likelihood, share):
    """A share of the training targets is moved by 3 to 10 standard deviations, either way."""
    (X, y, X_test, y_test), rng = problems.uci(name), np.random.default_rng(0)
    shift = y.std() * rng.uniform(3, 10, len(y)) * rng.choice([-1, 1], len(y))
    y = y + shift * (rng.random(len(y)) < float(share))
    model, seconds = timed(sg.GPRegressor(likelihood=likelihood).fit, X, y)
    return {"rmse": sg.metrics.rmse(y_test, model.predict_dist(X_test)), "seconds": seconds}


def _logistic(speed, top, middle, width):
    return top * expit((speed - middle) / width)


def turbine(variant):
    speed, power, new, actual = problems.turbine()
    if variant == "logistic":
        (values, _), seconds = timed(curve_fit, _logistic, speed[:, 0], power, (3600, 8, 1))
        mean, std = _logistic(new[:, 0], *values), np.std(power - _logistic(speed[:, 0], *values))
        scores = problems.turbine_scores(new, actual, mean, lambda kw: ndtr((kw - mean) / std))
        return scores | {"seconds": seconds}
    model = {
        "plain": sg.GPRegressor(n_inducing=48),
        "gaussian": sg.PowerCurve(likelihood="heteroscedastic"),
        "student": sg.PowerCurve(likelihood=sg.likelihoods.HeteroscedasticStudentT(df=4.0)),
        "local": sg.PowerCurve(),
        "default": sg.PowerCurve(),
    }[variant]
    seconds = timed(model.fit, speed, power)[1]
    dist = model.predict_dist(new, **{} if variant in ("plain", "default") else {"faults": False})
    return problems.turbine_scores(new, actual, model.predict(new), dist.cdf) | {"seconds": seconds}
