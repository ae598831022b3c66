"""A job for every public estimator and command, on simulated data that nothing was tuned on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import stratagp as sg

ANCHORS = np.array([[0.0, 0], [9, 1], [8, 7], [-1, 6]])


def table(rows, rng):
    X = rng.uniform(-1.5, 1.5, (rows, 5))
    f = np.sin(2 * X[:, 0] * X[:, 1]) + np.tanh(3 * X[:, 2]) + X[:, 3] ** 2 / 2
    return X, f + 0.1 * rng.normal(size=rows)


def labels(rows, rng):
    X, y = table(rows, rng)
    return X, np.digitize(y, [-0.3, 1.0])


def few_labels(rows, rng):
    X, y = labels(rows, rng)
    return X, np.where(np.arange(rows) % 4, -1, y)


def targets(rows, rng):
    X, y = table(rows, rng)
    return X, np.column_stack([y, X[:, 4] - 2 * y + 0.2 * rng.normal(size=rows)])


def levels(rows, rng):
    (X, y), level = table(rows, rng), np.arange(rows) % 5 == 0
    return X, np.where(level, y, 0.8 * y + X[:, 0] / 3), level.astype(int)


def series(rows, rng):
    t = np.sort(rng.uniform(0, 1, rows))
    return t[:, None], np.sin(40 * t**3) + 0.1 * rng.normal(size=rows)


def returns(rows, rng):
    day = np.arange(rows)[:, None]
    return day, rng.normal(size=(rows, 3)) * np.exp(np.sin(12 * day / rows + np.arange(3)))


def sheet(rows, rng):
    t = np.linspace(0, 1, rows)[:, None]
    causes, mixing = np.sin(t * [17, 29]), np.random.default_rng(0).normal(size=(2, 8))
    return (np.tanh(causes @ mixing) + 0.05 * rng.normal(size=(rows, 8)),)


def views(rows, rng):
    return (np.hsplit(sheet(rows, rng)[0], 2),)


def record(rows, rng):
    u = np.repeat(rng.uniform(-2, 2, rows), 4)[:rows]
    return u, np.tanh(lfilter([0, 0.3], [1, -1.3, 0.6], u)) + 0.05 * rng.normal(size=rows)


def flow(rows, rng):
    X = 2 * np.sin(np.linspace(0, 30, rows)[:, None] * [1, 0.71] + rng.uniform(size=2))
    field = np.cos(2 * X) * np.sin(2 * X[:, ::-1])
    return X, field + 0.05 * rng.normal(size=X.shape)


def readings(rows, rng):
    places = np.random.default_rng(0).uniform(0, 5, (20, 2))[np.arange(rows) % 20]
    day = np.arange(rows) // 20
    return np.column_stack([places, day]), np.sin(places[:, 0] + day / 6) + rng.normal(0, 0.2, rows)


def wind(rows, rng):
    speed = 8 * rng.weibull(2, rows)
    return speed, 1500 / (1 + np.exp(7 - speed)) * rng.normal(1, 0.05, rows)


def ranges(rows, rng):
    true = rng.uniform(1, 6, (rows, 2))
    distances = np.linalg.norm(true[:, None] - ANCHORS, axis=2)
    return ANCHORS, distances + rng.gamma(2, 0.04, distances.shape), true


def scores(rows, rng):
    return (rng.standard_t(4, rows),)


def named(rows, rng):
    X, y = table(rows, rng)
    return pd.DataFrame(X, columns=list("abcde")), pd.Series(y, name="y")


def _linked(X, y):
    """It has no fit of its own, so this fits its two parts."""
    second = sg.GPRegressor().fit(y.to_frame(), np.tanh(y).rename("z"))
    return sg.LinkedEmulator([sg.GPRegressor().fit(X, y), second])


def _predict(model, data, rows):
    return model.predict(data[0][:rows], return_std=True)


def _plain(model, data, rows):
    return model.predict(data[0][:rows])


def _classify(model, data, rows):
    return model.predict_proba(data[0][:rows])


def _transform(model, data, rows):
    return model.transform(data[0][:rows])


def _transform_views(model, data, rows):
    return model.transform([view[:rows] for view in data[0]])


def _simulate(model, data, rows):
    return model.simulate(data[0][:rows]).mean


def _watch(model, data, rows):
    return model.score_rows(data[0][: rows + model.window])


def _locate(model, data, rows):
    return sg.multilaterate(ANCHORS, data[1][:rows], calibration=model).position


class Job(NamedTuple):
    data: Callable  # (rows, rng) -> the arguments of fit
    ask: Callable  # (model, data, rows) -> an answer for that many rows
    usual: int = 1000  # rows
    fit: Callable | None = None  # where that is not the class's own, with default settings


ESTIMATORS = {
    "GPRegressor": Job(table, _predict),
    "AutoRegressor": Job(table, _predict),
    "DeepGPRegressor": Job(table, _predict),
    "MahalanobisGPRegressor": Job(table, _predict),
    "BayesianLinearRegression": Job(table, _predict),
    "BayesianLSSVR": Job(table, _predict),
    "GaussianMixtureRegressor": Job(table, _predict),
    "Emulator": Job(table, _predict, 200),
    "LinkedEmulator": Job(named, _predict, 200, _linked),
    "MultiFidelityRegressor": Job(levels, _predict, 200),
    "Cokriging": Job(targets, _predict, 500),
    "WishartProcess": Job(returns, _predict),
    "StateSpaceDeepGP": Job(series, _predict),
    "PowerCurve": Job(wind, _predict, 3000),
    "GPClassifier": Job(labels, _classify),
    "DeepGPClassifier": Job(labels, _classify),
    "SemiSupervisedClassifier": Job(few_labels, _classify, 500),
    "GPLVM": Job(sheet, _transform, 500),
    "DeepGPLVM": Job(sheet, _transform, 300),
    "DynamicalGPLVM": Job(sheet, _transform, 200),
    "MRD": Job(views, _transform_views, 500),
    "NARX": Job(record, _simulate, 500),
    "RecurrentGP": Job(record, _simulate, 500),
    "StateSpaceGP": Job(record, _simulate, 500),
    "OperatorRegressor": Job(
        flow, _predict, 300, lambda *data: sg.OperatorRegressor(constraint="curl_free").fit(*data)
    ),
    "MagneticMap": Job(flow, _predict, 10_000),
    "SpatioTemporalRegressor": Job(readings, _predict, 20_000),
    "RangeCalibration": Job(ranges, _locate),
    "AnomalyDetector": Job(sheet, _watch, 2000),
    "ExtremeThreshold": Job(scores, _plain, 100_000),
}

# In this order, since later ones read what earlier ones write.
COMMANDS = {
    "fit": "table.csv --target y --output table.sgp",
    "predict": "table.sgp table.csv",
    "evaluate": "table.sgp table.csv",
    "inspect": "table.sgp",
    "suggest": "runs.csv --space space.toml --target y",
    "embed": "sheet.csv",
    "impute": "sheet.csv",
    "identify": "record.csv --inputs u --outputs y --output record.sgp",
    "simulate": "record.sgp record.csv",
    "demo": "",
}


def write_files(folder, rows):
    """What `COMMANDS` read, with half as many rows for a sheet or a record, and a tenth of runs."""
    rng = np.random.default_rng(0)
    (frame := pd.concat(named(rows, rng), axis=1)).to_csv(folder / "table.csv", index=False)
    frame[: rows // 10].to_csv(folder / "runs.csv", index=False)
    (folder / "space.toml").write_text(
        "".join(f"{name} = {{ low = -1.5, high = 1.5 }}\n" for name in "abcde")
    )
    cells = pd.DataFrame(sheet(rows // 2, rng)[0]).add_prefix("c")
    cells.mask(rng.random(cells.shape) < 0.05).to_csv(folder / "sheet.csv", index=False)
    steps = pd.DataFrame(np.transpose(record(rows // 2, rng)), columns=["u", "y"])
    steps.to_csv(folder / "record.csv", index=False)
