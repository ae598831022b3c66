"""Awkward data through the estimators that do not predict one target from any table."""

import traceback
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import stratagp as sg
from benchmarks import simulated_jobs as simulated
from stratagp.estimators.base import Estimator
from tests.estimators.test_every_estimator import GENERAL
from tests.helpers import concrete_subclasses

pytestmark = pytest.mark.slow


def same(values):
    return values


def flat(values):
    return np.full(values.shape, 1e9)


def collinear(values):
    return values if values.ndim == 1 else values[:, :1] * np.arange(1, values.shape[1] + 1)


class Case(NamedTuple):
    """What befalls the inputs and the outputs, and which of the training rows are given."""

    x: object = same
    y: object = same
    rows: object = np.arange

    def split(self, make, count):
        """Training and test arrays, interleaved, for a series as much as for a table."""
        arrays = make(2 * count, np.random.default_rng(0))
        return [each[::2][self.rows(count)] for each in arrays], [each[1::2] for each in arrays]


AWKWARD = {
    "offsets": Case(lambda x: x * 86_400 + 1.7e9, lambda y: y + 1e9),
    "tiny": Case(lambda x: x * 1e-6, lambda y: y * 1e-9),
    "huge": Case(lambda x: x * 1e6, lambda y: y * 1e9),
    "float32": Case(np.float32, np.float32),
    "integers": Case(lambda x: (1000 * x).astype(np.int16), lambda y: (1000 * y).astype(np.int32)),
    "copies": Case(rows=lambda count: np.r_[:count, : count // 16]),
}
DEGENERATE = {
    "constant outputs": Case(y=flat),
    "constant inputs": Case(x=flat),
    "collinear columns": Case(collinear, collinear),
    "three rows": Case(rows=lambda count: np.arange(3)),
    "one row many times": Case(rows=lambda count: np.zeros(count, int)),
}


def regression(model, make, count):
    def answers(case):
        (X, y, *more), (X_new, y_new, *_) = case.split(make, count)
        model.fit(case.x(X), case.y(y), *more)
        return case.y(y_new), *model.predict(case.x(X_new), return_std=True)

    return answers


def levels(rows, rng):
    X, y = simulated.table(rows, rng)
    level = np.arange(rows) % 6 > 0
    return X[:, :4], np.where(level, y, 0.8 * y + X[:, 0] / 3), level.astype(int)


def stations(rows, rng):
    return [np.repeat(each, 2, axis=0) for each in simulated.readings(rows // 2, rng)]


def linked(case):
    (X, y), (X_new, y_new) = case.split(simulated.table, 100)
    middle = pd.Series(case.y(y), name="middle")
    first = sg.GPRegressor().fit(pd.DataFrame(case.x(X), columns=list("abcde")), middle)
    second = sg.GPRegressor().fit(middle.to_frame(), pd.Series(case.y(np.tanh(y)), name="end"))
    asked = pd.DataFrame(case.x(X_new), columns=list("abcde"))
    return case.y(np.tanh(y_new)), *sg.LinkedEmulator([first, second]).predict(asked, True)


def filling(model):
    def answers(case):
        (Y,), (new,) = case.split(simulated.sheet, 60)
        (Y, new), hidden = map(case.y, (Y, new)), np.arange(8) >= 6
        if isinstance(model, sg.MRD):
            found = model.fit([Y[:, ~hidden], Y[:, hidden]]).predict([new[:, ~hidden], None], True)
            return new[:, hidden], found[0][1], found[1][1]
        when = [{}, {}]
        if isinstance(model, sg.DynamicalGPLVM):
            when = [{"time": case.x(np.arange(len(each)) / 10)} for each in (Y, new)]
        found = model.fit(Y, **when[0]).impute(np.where(hidden, np.nan, new), True, **when[1])
        return new[:, hidden], *(each[:, hidden] for each in found)

    return answers


def simulation(model):
    def answers(case):
        (u, y), rows = simulated.record(300, np.random.default_rng(0)), case.rows(150)
        model.fit(case.x(u[rows]), case.y(y[rows]))
        dist = model.simulate(case.x(u[150:]), case.y(y[150:160]))
        return case.y(y[160:]), dist.mean, dist.std

    return answers


def ranging(case):
    """Places are the inputs. Ranges share their unit, but not their origin."""
    anchors = case.x(simulated.ANCHORS)
    unit = np.ptp(anchors.astype(float)) / np.ptp(simulated.ANCHORS) or 1
    (ranges, places), (new, true) = case.split(lambda *given: simulated.ranges(*given)[1:], 128)
    model = sg.RangeCalibration().fit(anchors, unit * ranges, case.x(places))
    fixes = sg.multilaterate(anchors, unit * new, calibration=model)
    return case.x(true), fixes.position, np.sqrt(np.einsum("nii->ni", fixes.covariance))


QUICK = {"n_inducing": 12, "max_iter": 60}
ANSWERS = {
    sg.MultiFidelityRegressor: regression(sg.MultiFidelityRegressor("linear"), levels, 90),
    sg.StateSpaceDeepGP: regression(sg.StateSpaceDeepGP(max_iter=200), simulated.series, 120),
    sg.PowerCurve: regression(sg.PowerCurve(n_inducing=32, max_iter=40), simulated.wind, 200),
    sg.OperatorRegressor: regression(
        sg.OperatorRegressor(constraint="curl_free"), simulated.flow, 48
    ),
    sg.MagneticMap: regression(sg.MagneticMap(n_basis=128), simulated.flow, 200),
    sg.SpatioTemporalRegressor: regression(sg.SpatioTemporalRegressor(), stations, 1000),
    sg.LinkedEmulator: linked,
    sg.GPLVM: filling(sg.GPLVM(2, **QUICK)),
    sg.DeepGPLVM: filling(sg.DeepGPLVM(2, prune=False, **QUICK)),
    sg.DynamicalGPLVM: filling(sg.DynamicalGPLVM(2, **QUICK)),
    sg.MRD: filling(sg.MRD(2, **QUICK)),
    sg.NARX: simulation(sg.NARX(2)),
    sg.RecurrentGP: simulation(sg.RecurrentGP(2, depth=1, n_inducing=8, max_iter=3)),
    sg.StateSpaceGP: simulation(sg.StateSpaceGP(2, n_states=2, n_basis=24, max_iter=40)),
    sg.RangeCalibration: ranging,
}


def alarms(model):
    def marks(case):
        rng = np.random.default_rng(0)
        calm, new = (rng.normal(size=(600, 2)) for _ in range(2))
        new[300] += 12
        width = slice(None) if isinstance(model, sg.AnomalyDetector) else 0
        model.fit(case.y(calm[case.rows(600), width]))
        return model.predict(case.y(new[:, width]))

    return marks


MARKS = {
    sg.AnomalyDetector: alarms(sg.AnomalyDetector(3)),
    sg.ExtremeThreshold: alarms(sg.ExtremeThreshold()),
}


def each_of(table):
    return pytest.mark.parametrize("kind", table, ids=lambda kind: kind.__name__)


def test_no_estimator_is_left_out():
    assert {*map(type, GENERAL), *ANSWERS, *MARKS} == concrete_subclasses(Estimator)


@each_of(ANSWERS)
def test_awkward_data_do_as_well_as_tidy_data(kind):
    def scores(case):
        y, mean, std = (np.asarray(each, float) for each in ANSWERS[kind](case))
        explained = 1 - np.mean((mean - y) ** 2 / y.var(axis=0))
        return np.array([explained, np.mean(np.abs(mean - y) < 2 * std)])

    tidy = scores(Case())
    assert tidy.min() > 0.6
    found = {name: scores(case) for name, case in AWKWARD.items()}
    assert not {name: each for name, each in found.items() if not np.all(each + 0.1 > tidy)}


@each_of(MARKS)
def test_awkward_data_raise_the_one_true_alarm(kind):
    for case in AWKWARD.values():
        marks = MARKS[kind](case)
        assert marks[300] and marks.sum() < 10


@each_of(ANSWERS | MARKS)
def test_degenerate_data_give_finite_answers_or_a_reason(kind):
    for name, case in DEGENERATE.items():
        try:
            found = (ANSWERS | MARKS)[kind](case)
        except ValueError as error:
            raised_in = traceback.extract_tb(error.__traceback__)[-1]
            assert "stratagp" in raised_in.filename and raised_in.line.startswith("raise"), name
        else:
            assert np.isfinite(found).all(), name
