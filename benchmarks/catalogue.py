"""A job for every public estimator and command, on simulated data that nothing was tuned on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import stratagp as sg
from benchmarks.simulated_jobs import (
    ANCHORS,
    few_labels,
    flow,
    labels,
    levels,
    ranges,
    readings,
    record,
    returns,
    scores,
    series,
    sheet,
    table,
    targets,
    views,
    wind,
)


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
