"""Mauna Loa, financial covariances, and robot demonstrations."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs
from sklearn.linear_model import LinearRegression

import stratagp as sg
from benchmarks import problems
from benchmarks.tasks.timing import timed
from stratagp import kernels


def mauna_loa(variant):
    """Trend, season, irregularities and short-term noise, from scikit-learn's example's start."""
    table, year = (
        pd.read_csv(problems.data_file("series/co2_monthly")),
        sg.Parameter(1.0, fixed=True),
    )
    X, y = table[["t"]].to_numpy(), table["co2"].to_numpy()
    if variant == "sklearn":
        season = 4 * theirs.RBF(100) * theirs.ExpSineSquared(1, 1, periodicity_bounds="fixed")
        kernel = 2500 * theirs.RBF(50) + season + 0.25 * theirs.RationalQuadratic(1, 1)
        kernel += 0.01 * theirs.RBF(0.1) + theirs.WhiteKernel(0.01)
        model, offset = GaussianProcessRegressor(kernel), y[:550].mean()
    elif variant == "same":
        season = kernels.RBF(100, 4) * kernels.Periodic(year, 1, year)
        kernel = kernels.RBF(50, 2500) + season + kernels.RationalQuadratic(1, 0.25, 1)
        noise = sg.likelihoods.Gaussian(0.01)
        model, offset = sg.GPRegressor(kernel + kernels.RBF(0.1, 0.01), likelihood=noise), 0
    else:
        kernel = (
            kernels.RBF() + kernels.RBF() * kernels.Periodic(year) + kernels.RationalQuadratic()
        )
        model, offset = sg.GPRegressor(kernel + kernels.RBF()), 0
    seconds = timed(model.fit, X[:550], y[:550] - offset)[1]
    mean, std = model.predict(X[550:670], return_std=True)
    errors = y[550:670] - offset - mean
    score = stats.norm.logpdf(errors, scale=std).mean()
    return {"rmse": np.sqrt(np.mean(errors**2)), "log_likelihood": score, "seconds": seconds}


def _weighted_scores(returns, cut, decay):
    """One-step log densities under an exponentially weighted covariance; 1 keeps it constant."""
    centred, scores = returns - returns[:cut].mean(axis=0), []
    covariance = np.cov(centred[:cut].T)
    for row in centred:
        scores.append(stats.multivariate_normal.logpdf(row, cov=covariance))
        covariance = decay * covariance + (1 - decay) * np.outer(row, row)
    return np.array(scores)


def covariances(name):
    """Daily log returns in percent; the last fifth is forecast one day at a time."""
    levels = pd.read_csv(problems.data_file(f"series/{name}")).iloc[:, 1:].to_numpy()
    returns = 100 * np.diff(np.log(levels), axis=0)
    days, cut = np.arange(len(returns))[:, None], int(0.8 * len(returns))
    model, seconds = timed(sg.WishartProcess().fit, days[:cut], returns[:cut])
    forecast, forecasting = timed(model.forecast, days[cut:], returns[cut:])
    by_decay = {
        each: _weighted_scores(returns, cut, each) for each in (0.94, 0.96, 0.97, 0.98, 0.99, 0.995)
    }
    best = max(by_decay, key=lambda decay: by_decay[decay][:cut].mean())
    scores = {
        "constant": _weighted_scores(returns, cut, 1.0),
        "0.94": by_decay[0.94],
        "tuned": by_decay[best],
    }
    found = {name: each[cut:].mean() for name, each in scores.items()}
    error = stats.sem(forecast.log_prob - by_decay[best][cut:])
    return found | {
        "wishart": forecast.log_prob.mean(),
        "error": error,
        "seconds": [seconds, forecasting],
    }


def demonstrations(name, every):
    """Position from progress, with each shape's last two demonstrations held out."""
    table, rows = pd.read_csv(problems.data_file(f"robot/{name}")), []
    for _, shape in list(table.groupby(table.columns[0]))[:: int(every)]:
        progress = shape.groupby("demo")["x"].transform(lambda x: np.linspace(0, 1, len(x)))
        X, Y = progress.to_numpy()[:, None], shape[["x", "y"]].to_numpy()
        test = shape["demo"].to_numpy() >= shape["demo"].max() - 1
        model, seconds = timed(
            sg.GaussianMixtureRegressor().fit, X[~test], Y[~test], shape["demo"][~test]
        )
        dist, line = model.predict_dist(X[test]), LinearRegression().fit(X[~test], Y[~test])
        average = Y[~test].reshape(-1, test.sum() // 2, 2).mean(axis=0)
        means = dist.mean, np.tile(average, (2, 1)), line.predict(X[test])
        errors = [np.sqrt(np.mean((each - Y[test]) ** 2)) for each in means]
        covered = sg.metrics.coverage(Y[test], dist)
        rows.append(
            [*errors, model.log_prob(X[test], Y[test]).mean(), covered, model.components_, seconds]
        )
    names = "rmse", "average", "line", "log_likelihood", "coverage", "components", "seconds"
    return dict(zip(names, np.mean(rows, axis=0), strict=True))
