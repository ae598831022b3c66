import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import stratagp as sg
from stratagp.estimators.density import InputDensity
from tests.helpers import smooth_problem

slow = pytest.mark.slow


def test_the_density_recovers_a_conditional_gaussian_and_two_modes(rng):
    X = rng.multivariate_normal([5, 0], [[4, 1.6], [1.6, 1]], 2000)
    density = InputDensity.learn(np.where(rng.random(X.shape) < 0.3, np.nan, X))
    mean, variance = density.moments(np.array([[np.nan, 1.0]]))
    np.testing.assert_allclose([mean[0], variance[0]], [[6.6, 1], [1.44, 0]], atol=0.15)
    X[:, 1] = np.sign(X[:, 0] % 0.01 - 0.005) * 3 + 0.1 * X[:, 1]
    draws = InputDensity.learn(X).draws(np.array([[5.0, np.nan]]), 32)[0]
    assert (draws[:, 0] == 5).all() and np.abs(np.abs(draws[:, 1]) - 3).max() < 0.5
    assert 10 < np.sum(draws[:, 1] > 0) < 22


def test_a_gap_is_read_off_the_other_columns(rng):
    X, y = smooth_problem(400)
    X = np.column_stack([X, X[:, 0] + 0.03 * rng.normal(size=400)])
    X[::4, 0] = np.nan
    dist = sg.GPRegressor().fit(X[:150], y[:150]).predict_dist(X[152::4])
    assert sg.metrics.rmse(y[152::4], dist) < 0.2 and dist.std.mean() < 0.25


def test_a_known_error_widens_a_prediction_by_the_slope(rng):
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
    model = sg.GPRegressor().fit(X, 3 * X["a"] + 0.1 * rng.normal(size=60))
    plain, new = model.predict_dist(X[:5]), X[:5]
    for given in ({"a": 0.04}, [0.04, 0], 0.04):
        dist = model.predict_dist(new, input_variance=given)
        np.testing.assert_allclose(dist.variance, plain.variance + 0.36, rtol=0.06)
        np.testing.assert_allclose(dist.cdf(plain.mean + 0.6), norm.cdf(0.6 / dist.std), atol=0.05)
    for given in (-1.0, [1, 2, 3], {"c": 1.0}):
        with pytest.raises(ValueError, match="input_variance"):
            model.predict_dist(new, input_variance=given)


@slow
def test_known_errors_in_training_undo_the_flattening(rng):
    x, grid = rng.uniform(-4, 4, 400), np.linspace(-3, 3, 50)[:, None]
    X, y = (x + 0.35 * rng.normal(size=400))[:, None], np.sin(2 * x) + 0.05 * rng.normal(size=400)
    models = sg.GPRegressor().fit(X, y, input_variance=0.35**2), sg.GPRegressor().fit(X, y)
    told, naive = (np.abs(each.predict(grid) - np.sin(2 * grid[:, 0])).mean() for each in models)
    assert models[0].method_ == "semi_described" and told < 0.6 * naive


@slow
def test_the_semi_described_method_takes_gaps_and_any_kernel(rng):
    X, y = smooth_problem(300)
    gaps = np.where(rng.random((200, 2)) < 0.2, np.nan, X[:200])
    model = sg.GPRegressor(sg.kernels.Matern52(), method="semi_described", n_inducing=30).fit(
        gaps, y[:200]
    )
    filled = sg.GPRegressor().fit(np.nan_to_num(gaps), y[:200])
    scores = [each.predict_dist(X[200:]).log_prob(y[200:]).mean() for each in (model, filled)]
    assert scores[0] > scores[1] + 0.3


@slow
@pytest.mark.parametrize("depth", [2, 3])
def test_the_mean_field_deep_gp_beats_one_layer_on_a_step(depth, rng):
    X = rng.uniform(-1, 1, size=(700, 1))
    y = np.sign(X[:, 0]) + 0.05 * rng.normal(size=700)
    deep = sg.DeepGPRegressor(depth, inference="mean_field", fallback=False).fit(X[:200], y[:200])
    shallow = sg.GPRegressor(sg.kernels.RBF()).fit(X[:200], y[:200])
    scores = [np.median(each.predict_dist(X[200:]).log_prob(y[200:])) for each in (deep, shallow)]
    assert deep.method_ == "mean_field" and scores[0] > scores[1] + 0.2
    with pytest.raises(ValueError, match="needs Gaussian or warped noise"):
        deep.set_params(likelihood="student_t").fit(X, y)


@slow
def test_the_mahalanobis_gp_finds_the_one_direction_that_matters(rng):
    X = rng.normal(size=(500, 4))
    direction = X @ [1.0, -1.0, 0.5, 0]
    y = np.sin(1.5 * direction) + 0.05 * rng.normal(size=500)
    model = sg.MahalanobisGPRegressor(n_inducing=40).fit(X[:250], y[:250])
    embedding = model.embed(X[250:])
    assert abs(np.corrcoef(embedding[:, 0], direction[250:])[0, 1]) > 0.98
    assert model.relevance_[1] < 0.2 * model.relevance_[0]
    dist = model.predict_dist(X[250:])
    assert sg.metrics.rmse(y[250:], dist) < 0.15
    for draws in (model.sample(X[250:255], 400), model.sample_functions(40)(X[250:255])):
        np.testing.assert_allclose(draws.mean(axis=0), dist.mean[:5], atol=0.06)
