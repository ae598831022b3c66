import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import stratagp as sg
from benchmarks.problems import step_function, uci
from stratagp.estimators.fitting import methods
from tests.helpers import smooth_problem

X, y = smooth_problem(150)
X_NEW, Y_NEW = smooth_problem(600, seed=1)


def held(model):
    """An estimator with this fit's parameters fixed."""
    kernel, mean = model.kernel_, model.posterior_.process.mean

    def fixed(value):
        return sg.Parameter(value, fixed=True)

    return sg.GPRegressor(
        sg.kernels.Matern52(fixed(kernel.lengthscale), fixed(kernel.variance)),
        mean=sg.means.Constant(fixed(mean.value)),
        likelihood=sg.likelihoods.Gaussian(fixed(model.likelihood_.variance)),
    )


@pytest.mark.slow
def test_the_method_follows_the_size(monkeypatch):
    assert sg.GPRegressor().fit(X, y).method_ == "exact"
    monkeypatch.setattr(methods, "EXACT_ROWS", 100)
    model = sg.GPRegressor().fit(X, y)
    assert model.method_ == "sparse"
    assert "more than 100 rows" in model.summary()


def test_the_sparse_fit_adds_up_all_slabs(monkeypatch):
    whole = sg.GPRegressor(n_inducing=24).fit(X, y)
    monkeypatch.setattr("stratagp.estimators.fitting.sparse.slab_size", lambda rows: 64)
    sliced = sg.GPRegressor(n_inducing=24).fit(X, y)
    np.testing.assert_allclose(sliced.predict(X_NEW, True), whole.predict(X_NEW, True), atol=1e-8)
    assert sliced.objective_ == pytest.approx(whole.objective_)


def test_leave_one_out_and_update_equal_refits_with_the_same_parameters():
    gapped = np.where(np.arange(150) == 3, np.nan, y)
    model = sg.GPRegressor().fit(X[:140], gapped[:140])
    same = held(model)
    model.update(X[140:145], y[140:145]).update(X[145:], y[145:])
    np.testing.assert_allclose(model.predict(X_NEW, True), same.fit(X, gapped).predict(X_NEW, True))
    loo = model.leave_one_out()
    for row in (0, 3, 149):
        same.fit(np.delete(X, row, axis=0), np.delete(gapped, row))
        np.testing.assert_allclose([loo.mean[[row]], loo.std[[row]]], same.predict(X[[row]], True))


def test_known_noise_discounts_noisy_rows(rng):
    known = np.where(np.arange(150) % 2, 4.0, 0.0)
    model = sg.GPRegressor().fit(X, y + np.sqrt(known) * rng.normal(size=150), noise_variance=known)
    assert sg.metrics.rmse(Y_NEW, model.predict_dist(X_NEW)) < 0.15
    variances = [model.predict_dist(X_NEW, noise_variance=each).variance for each in (4.0, None)]
    np.testing.assert_allclose(variances[0] - variances[1], 4)


def test_rows_of_tiny_weight_are_ignored():
    junk = np.arange(150) % 3 == 0
    model = sg.GPRegressor().fit(X, y + 100 * junk, sample_weight=np.where(junk, 1e-9, 1))
    expected = sg.GPRegressor().fit(X[~junk], y[~junk]).predict(X_NEW, True)
    np.testing.assert_allclose(model.predict(X_NEW, True), expected, atol=0.01)


def test_weights_equal_copies(rng):
    counts = rng.integers(4, size=150)
    weighted = sg.GPRegressor().fit(X, y, counts)
    copied = sg.GPRegressor().fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_array_equal(weighted.predict(X_NEW, True), copied.predict(X_NEW, True))


def test_weights_on_replicates_are_relative(rng):
    inputs, weights = X[:50].repeat(3, axis=0), rng.integers(1, 30, size=150)
    targets = y[:50].repeat(3) + 0.3 * rng.normal(size=150)
    whole, shares = (
        sg.GPRegressor().fit(inputs, targets, w) for w in (weights, weights / weights.sum())
    )
    np.testing.assert_allclose(whole.predict(X_NEW, True), shares.predict(X_NEW, True), atol=1e-6)


def test_several_targets_have_their_own_scales_and_gaps():
    Y = pd.DataFrame({"a": y, "b": np.where(np.arange(150) < 10, np.nan, 1e6 * y)})
    model = sg.GPRegressor().fit(X, Y)
    dist = model.predict_dist(X_NEW)
    np.testing.assert_allclose(
        dist.mean[:, 1], 1e6 * sg.GPRegressor().fit(X[10:], y[10:]).predict(X_NEW), atol=10
    )
    assert dist.interval()[0].shape == (600, 2)
    assert (
        model.sample(X_NEW[:5], 3).shape == model.sample_functions(3)(X_NEW[:5]).shape == (3, 5, 2)
    )
    assert model.predict(X_NEW[:5], return_cov=True)[1].shape == (5, 5, 2)
    assert "10 rows have no 'b'" in model.summary()


def test_a_composed_kernel_works_in_the_users_units(rng):
    table = pd.DataFrame(
        {"other": rng.normal(size=200), "day": pd.date_range("2024-01-01", periods=200)}
    )
    target = (
        np.sin(2 * np.pi * np.arange(200) / 7) + 0.5 * table["other"] + 0.05 * rng.normal(size=200)
    )
    kernel = sg.kernels.Periodic(columns="day") + sg.kernels.Linear(columns=0)
    model = sg.GPRegressor(kernel).fit(table[:150], target[:150])
    assert model.kernel_.left.period == pytest.approx(7, rel=1e-3)
    assert model.score(table[150:], target[150:]) > 0.98


def test_a_prior_moves_the_estimate():
    firm = sg.Parameter(prior=sg.priors.LogNormal(0.5, 0.01))
    model = sg.GPRegressor(likelihood=sg.likelihoods.Gaussian(firm)).fit(X, y)
    assert model.likelihood_.variance == pytest.approx(0.5, rel=0.02)


def test_student_t_ignores_outliers(rng):
    spoilt = y + (np.arange(150) % 10 == 0) * rng.normal(0, 20, size=150)
    model = sg.GPRegressor(likelihood="student_t", n_inducing=24, max_iter=600).fit(X, spoilt)
    assert sg.metrics.rmse(Y_NEW, model.predict_dist(X_NEW)) < 0.135


def test_a_job_too_large_for_memory_is_refused_with_advice(rng):
    with pytest.raises(MemoryError, match="method='sparse'"):
        sg.GPRegressor(method="exact").fit(rng.normal(size=(500_000, 1)), rng.normal(size=500_000))


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"method": "fast"}, (X, y), "method must be one of"),
        ({"likelihood": "cauchy"}, (X, y), "'student_t'"),
        ({"kernel": "rbf"}, (X, y), "kernel must be"),
        ({"n_inducing": 0}, (X, y), "n_inducing"),
        ({"method": "exact", "likelihood": "student_t"}, (X, y), "use method='auto'"),
        ({"method": "svgp"}, (X, y, None, 1.0), "noise_variance needs"),
        ({"kernel": sg.kernels.RBF(columns="age")}, (X, y), "column 'age'"),
        ({}, (X, y[:-1]), "150 rows, but y has 149"),
        ({}, (X, y * np.nan), "all are NaN"),
        ({}, (X, np.where(y > 1, np.inf, y)), "infinity"),
        ({}, (X, y, -np.ones(150)), "not negative"),
        ({}, (X, ["a"] * 150), "target must be numeric"),
        ({}, (X[:, 0], y), "2D array"),
        ({}, (sparse.csr_array(X), y), "[Ss]parse"),
    ],
)
def test_bad_input_names_its_cause(settings, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sg.GPRegressor(**settings).fit(*arguments)


@pytest.mark.slow
def test_the_sparse_fit_is_calibrated_on_collinear_data_with_hardly_any_noise(real_data):
    X, y, X_test, y_test = uci("naval", 1)
    scores = sg.metrics.scores(y_test, sg.GPRegressor().fit(X, y).predict_dist(X_test))
    assert scores["log_likelihood"] > 9 and scores["coverage"] > 0.93


@pytest.mark.slow
def test_depth_is_kept_for_a_step_and_its_mean_is_smooth():
    gains = []
    for X, y, X_test, y_test in map(step_function, range(3)):
        deep, shallow = sg.DeepGPRegressor().fit(X, y), sg.GPRegressor(method="sparse").fit(X, y)
        scores = [each.predict_dist(X_test).log_prob(y_test).mean() for each in (deep, shallow)]
        gains.append(scores[0] - scores[1])
        assert deep.method_ == "doubly_stochastic"
        assert np.abs(np.diff(deep.predict(np.linspace(-1, 1, 2000)[:, None]))).sum() < 2.3
    assert np.mean(gains) > 0.5


@pytest.mark.slow
def test_one_layer_is_kept_where_depth_does_not_help():
    gapped = np.where(np.arange(300).reshape(150, 2) == 7, np.nan, X)
    model = sg.DeepGPRegressor(n_inducing=24, max_iter=1000).fit(gapped, y)
    assert "one layer was kept" in model.summary()
    assert sg.metrics.rmse(Y_NEW, model.predict_dist(X_NEW)) < 0.135


@pytest.mark.slow
def test_three_narrow_layers_with_input_skip():
    X, y = smooth_problem(400, width=4)
    settings = {
        "width": 2,
        "input_skip": True,
        "n_inducing": 32,
        "max_iter": 2000,
        "fallback": False,
    }
    model = sg.DeepGPRegressor(3, likelihood="student_t", **settings).fit(X[:300], y[:300])
    assert [layer.inducing.Z.shape[1] for layer in model.posterior_.layers] == [4, 6, 6]
    assert model.score(X[300:], y[300:]) > 0.97


@pytest.mark.parametrize(
    ("name", "peer"), [("concrete", -3.00), ("energy", -0.256), ("wine_red", -0.95)]
)
def test_real_data_match_the_best_exact_peer(name, peer, real_data):
    X, y, X_test, y_test = uci(name)
    model = sg.GPRegressor().fit(X, y)
    assert sg.metrics.log_likelihood(y_test, model.predict_dist(X_test)) > peer - 0.02
    assert model.likelihood_.variance > (0.3 if name == "wine_red" else 0)


@pytest.mark.slow
def test_one_row_from_many_inducing_points_differs_by_rounding_alone():
    X, y = smooth_problem(700, 4)
    model = sg.GPRegressor(sg.kernels.Matern32(), n_inducing=520, max_iter=1).fit(X, y)
    expected = np.array(model.predict(X[:2] / 2, return_std=True))[:, :1]
    np.testing.assert_allclose(model.predict(X[:1] / 2, return_std=True), expected, rtol=1e-7)
