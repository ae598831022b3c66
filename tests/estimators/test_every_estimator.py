"""What holds for every estimator, whatever it predicts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import stratagp as sg
from stratagp.estimators.base import Estimator
from tests.helpers import concrete_subclasses, smooth_problem

GENERAL = [
    sg.GPRegressor(),
    sg.AutoRegressor(time_budget=8),
    sg.DeepGPRegressor(max_iter=200),
    sg.GPClassifier(),
    sg.DeepGPClassifier(max_iter=200),
    sg.Cokriging(),
    sg.Emulator(),
    sg.BayesianLinearRegression(),
    sg.BayesianLSSVR(),
    sg.GaussianMixtureRegressor(),
    sg.WishartProcess(max_iter=200),
    sg.MahalanobisGPRegressor(2, n_inducing=16, max_iter=60),
    sg.SemiSupervisedClassifier(n_inducing=16, max_iter=100),
]
LATENT = [sg.GPLVM(2, n_inducing=8), sg.DeepGPLVM(2, n_inducing=8)]


def test_no_estimator_is_left_out():
    # A power curve takes one column, MRD a list of tables, and frames in time depend on each other.
    elsewhere = {sg.PowerCurve, sg.MRD, sg.DynamicalGPLVM, sg.NARX, sg.RecurrentGP, sg.StateSpaceGP}
    # These need levels, other models, or one column of times.
    elsewhere |= {sg.MultiFidelityRegressor, sg.LinkedEmulator, sg.StateSpaceDeepGP}
    # And these take coordinates, tracks, ranges or scores.
    elsewhere |= {sg.OperatorRegressor, sg.MagneticMap, sg.SpatioTemporalRegressor}
    elsewhere |= {sg.AnomalyDetector, sg.RangeCalibration, sg.ExtremeThreshold}
    assert {*map(type, GENERAL + LATENT), *elsewhere} == concrete_subclasses(Estimator)


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else np.transpose(model.predict(X, True))


@pytest.mark.slow
@pytest.mark.parametrize("estimator", GENERAL, ids=lambda each: type(each).__name__)
def test_raw_frames_saving_and_independent_rows(estimator, raw_table, tmp_path):
    X, y = raw_table.drop(columns="crop").assign(sample_id=range(120)), raw_table["crop"].copy()
    X.loc[::17, "dose"], y[5] = np.nan, np.nan
    y = pd.qcut(y, 3, ["poor", "fair", "good"]) if is_classifier(estimator) else y
    model = clone(estimator).fit(X, y)
    expected = answers(model, X)
    assert np.isfinite(expected).all()
    assert isinstance(model, sg.WishartProcess) or model.score(X[6:], y[6:]) > 0.7
    assert "'sample_id' identifies rows" in model.summary()
    sg.save(model, tmp_path / "model.sgp")
    np.testing.assert_array_equal(answers(sg.load(tmp_path / "model.sgp"), X), expected)
    np.testing.assert_allclose(answers(model, X.iloc[17:19, ::-1]), expected[17:19], rtol=1e-7)
    np.testing.assert_allclose(answers(model, X[18:19]), expected[18:19], rtol=1e-7)
    assert np.isfinite(answers(model, X[:2].assign(**{"soil type": "peat", "dose": 1e12}))).all()


@pytest.mark.slow
@pytest.mark.parametrize("estimator", GENERAL, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("case", ["three rows", "constant target", "equal columns"])
def test_degenerate_data_give_finite_answers(estimator, case, rng):
    X, y = rng.normal(size=(30, 2)), np.arange(30) % 2
    X, y = {
        "three rows": (X[:3], y[:3]),
        "constant target": (X, y if is_classifier(estimator) else np.full(30, 1e9)),
        "equal columns": (np.column_stack([X[:, 0], X[:, 0], np.ones(30)]), y),
    }[case]
    found = answers(clone(estimator).fit(X, y), X + 0.1)
    assert np.isfinite(found).all() and (found[:, 1] > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("estimator", GENERAL, ids=lambda each: type(each).__name__)
def test_awkward_data_do_as_well_as_tidy_data(estimator):
    """Each table has the same rows and four columns, so that the fits share compilations."""
    X, y = smooth_problem(400, 4, seed=2)
    y = y > 0 if is_classifier(estimator) else y
    (a, b, _, _), first, copies = X.T, np.arange(90), np.r_[:90, :30]

    def scores(X, y, rows=first):
        model = clone(estimator).fit(X[rows], y[rows])
        if is_classifier(model):
            return model.score(X[90:], y[90:]), 0.95
        dist, y = model.predict_dist(X[90:]), y[90:].astype(float)
        return 1 - np.mean((dist.mean - y) ** 2) / y.var(), sg.metrics.coverage(y, dist)

    def target(change):
        return y if is_classifier(estimator) else change(y)

    tidy = scores(X, y)
    awkward = {
        "offsets": (X * 86_400 + 1.7e9, target(lambda y: y + 1e9)),
        "scales": (X * [1e6, 1e-6, 1, 1e3], target(lambda y: y * 1e-9)),
        "idle columns": (np.c_[a, b, 2 * a, np.full(400, 0.1)], y),
        "float32": (X.astype(np.float32), target(np.float32)),
        "integers": ((100 * X).astype(np.int16), target(lambda y: (100 * y).astype(np.int32))),
    }
    found = {name: scores(*each) for name, each in awkward.items()}
    found["copies"] = scores(X, y, copies)
    assert not {name: each for name, each in found.items() if np.any(np.add(each, 0.1) < tidy)}


@pytest.mark.slow
@parametrize_with_checks(GENERAL + LATENT)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
