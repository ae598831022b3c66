"""Kriging and cokriging."""

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import stratagp as sg
from benchmarks import problems
from benchmarks.tasks.timing import timed


def jura(variant):
    """Cadmium at the 100 test sites, with nickel and zinc known everywhere."""
    table = pd.read_csv(problems.data_file("fields/jura"))
    test, X, Y = table["split"] != "train", table[["x", "y"]], table[["Cd", "Ni", "Zn"]].copy()
    Y.loc[test, "Cd"] = np.nan
    two = [sg.kernels.Matern52(), sg.kernels.Matern52()]
    model = {
        "alone": sg.GPRegressor(),
        "default": sg.Cokriging(),
        "gaussian": sg.Cokriging(likelihood="gaussian"),
        "linear": sg.Cokriging(two),
        "sparse": sg.Cokriging(n_inducing=256),
    }[variant]
    seconds = timed(model.fit, X, Y[["Cd"]] if variant == "alone" else Y)[1]
    dist, actual = model.predict_dist(X[test]), table.loc[test, "Cd"].to_numpy()
    errors = [np.abs(each[:, 0] - actual).mean() for each in (dist.mean, dist.quantile(0.5))]
    scores = dist.log_prob(table.loc[test, dist.names])[:, 0]
    return {
        "mean": errors[0],
        "median": errors[1],
        "log_likelihood": scores.mean(),
        "seconds": seconds,
    }


def meuse(variant):
    """Log zinc by 10-fold cross-validation."""
    table, local = pd.read_csv(problems.data_file("fields/meuse")), ["x", "y"]
    X, y = table[local].assign(river=np.sqrt(table["dist"])), np.log(table["zinc"]).to_numpy()
    trend = sg.kernels.Matern52(columns=local) + sg.kernels.Trend(columns="river")
    model, X = (sg.GPRegressor(), X[local]) if variant == "ordinary" else (sg.GPRegressor(trend), X)
    rows = []
    for train, test in KFold(10, shuffle=True, random_state=0).split(X):
        dist = model.fit(X.iloc[train], y[train]).predict_dist(X.iloc[test])
        rows.append(
            [
                (dist.mean - y[test]) ** 2,
                dist.log_prob(y[test]),
                np.abs(dist.cdf(y[test]) - 0.5) < 0.475,
            ]
        )
    squares, score, coverage = np.hstack(rows).mean(axis=1)
    return {"rmse": squares**0.5, "log_likelihood": score, "coverage": coverage}
