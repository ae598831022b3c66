"""Each likelihood through the estimators, on data that it describes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import KFold

import stratagp as sg
from tests.helpers import smooth_problem

TRUTHS = {
    "heteroscedastic": lambda f, x: stats.norm(f, 0.15 * np.exp(0.8 * x)),
    "heteroscedastic_student_t": lambda f, x: stats.t(4, f, 0.15 * np.exp(0.8 * x)),
    "warped": lambda f, x: stats.lognorm(0.4, scale=np.exp(f)),
    "poisson": lambda f, x: stats.poisson(np.exp(1 + f)),
    "negative_binomial": lambda f, x: stats.nbinom(3, 3 / (3 + np.exp(3 + f))),
}
ESTIMATORS = {
    "shallow": lambda name: sg.GPRegressor(likelihood=name),
    "deep": lambda name: sg.DeepGPRegressor(
        likelihood=name, n_inducing=24, max_iter=1500, fallback=False
    ),
}


def simulate(name, rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows)
    truth = TRUTHS[name](np.sin(2 * x), x)
    y = truth.rvs(random_state=rng)
    return x[:, None], y, (truth.logpmf if hasattr(truth, "logpmf") else truth.logpdf)(y)


@pytest.mark.parametrize("kind", ["shallow", pytest.param("deep", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", TRUTHS)
@pytest.mark.slow
def test_the_prediction_is_near_the_true_distribution(name, kind, tmp_path):
    (X, y, _), (new, actual, best) = simulate(name, 250, 0), simulate(name, 256, 1)
    sg.save(ESTIMATORS[kind](name).fit(X, y), tmp_path / "model.sgp")
    model = sg.load(tmp_path / "model.sgp")
    dist, (low, high) = model.predict_dist(new), model.predict_dist(new).interval(0.9)
    assert np.mean(best - dist.log_prob(actual)) < 0.08
    assert 0.85 < np.mean((low <= actual) & (actual <= high)) < 0.98
    if model.likelihood_.discrete:
        assert (dist.cdf(high) >= 0.95).all() and (dist.cdf(high - 1) < 0.95).all()
    else:
        np.testing.assert_allclose(dist.cdf(high), 0.95)
    draws = model.sample(new[:8], 4000)
    np.testing.assert_allclose((draws.mean(axis=0) - dist.mean[:8]) / dist.std[:8], 0, atol=0.08)
    np.testing.assert_allclose(np.mean(draws <= high[:8], axis=0), dist.cdf(high)[:8], atol=0.02)
    assert type(model.likelihood_).__name__ in model.summary()


def test_without_noise_a_count_model_speaks_of_its_rate():
    X, y, _ = simulate("poisson", 250, 0)
    model, rows = sg.GPRegressor(likelihood="poisson").fit(X, y), np.array([[0.7], [0.9], [3.0]])
    rate, draws = model.predict_dist(rows, latent=True), model.sample(rows, 20_000, latent=True)
    np.testing.assert_allclose(rate.mean, model.predict(rows))
    np.testing.assert_allclose(rate.quantile(0.1), np.quantile(draws, 0.1, axis=0), rtol=0.05)
    covariance = model.predict_cov(rows, latent=True)
    np.testing.assert_allclose(np.diag(covariance), rate.variance)
    np.testing.assert_allclose(covariance[:2, :2], np.cov(draws[:, :2].T), rtol=0.05)
    assert np.abs(model.sample_functions(2)(rows)[:, 0] - rate.mean[0]).max() < 5 * rate.std[0]


@pytest.mark.parametrize("level", [0.02, 1e6])
def test_rare_and_huge_counts(level):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(250, 1))
    rate = level * np.exp(np.sin(2 * X[:, 0]))
    dist = sg.GPRegressor(likelihood="poisson").fit(X, rng.poisson(rate)).predict_dist(X)
    new = rng.poisson(rate)
    assert np.mean(stats.poisson.logpmf(new, rate) - dist.log_prob(new)) < 0.1


@pytest.mark.parametrize("name", ["heteroscedastic", "warped"])
def test_units_change_nothing_else(name):
    X, y, _ = simulate(name, 250, 0)
    plain, scaled = (
        sg.GPRegressor(likelihood=name).fit(a * X, b * y) for a, b in ((1, 1), (1e6, 1e-9))
    )
    np.testing.assert_allclose(
        1e9 * np.array(scaled.predict(1e6 * X, True)), plain.predict(X, True), atol=0.01
    )


@pytest.mark.parametrize(
    ("likelihood", "value", "message"),
    [
        ("poisson", 1.5, "column 'visits', row 3: '1.5' is not a whole number"),
        ("negative_binomial", -1, "0 or more"),
        ("bernoulli", 2, "from 0 to 1"),
        (sg.likelihoods.Warped(positive=True), 0, "above zero"),
    ],
)
def test_impossible_targets_are_named(likelihood, value, message):
    y = pd.Series([1, 1, np.nan, value], name="visits")
    with pytest.raises(ValueError, match=message):
        sg.GPRegressor(likelihood=likelihood).fit(np.arange(4.0)[:, None], y)


def test_known_noise_is_refused_under_a_warp():
    with pytest.raises(ValueError, match="noise_variance does not apply"):
        sg.GPRegressor(likelihood="warped").fit(*smooth_problem(20), noise_variance=0.1)


def test_student_t_shrugs_off_gross_outliers():
    (X, y), (new, actual), rng = (
        smooth_problem(250),
        smooth_problem(500, seed=1),
        np.random.default_rng(0),
    )
    dirty = np.where(np.arange(250) % 10 == 0, y + rng.uniform(-50, 100, 250), y)
    fits = sg.GPRegressor().fit(X, y), sg.GPRegressor(likelihood="student_t").fit(X, dirty)
    clean, robust = (sg.metrics.rmse(actual, fit.predict_dist(new)) for fit in fits)
    assert robust < 1.2 * clean


@pytest.mark.slow
def test_varying_noise_gains_on_the_motorcycle_data(real_data):
    table, gains = pd.read_csv(real_data / "series/mcycle.csv"), []
    X, y = table[["times"]].to_numpy(), table["accel"].to_numpy()
    for train, test in KFold(10, shuffle=True, random_state=0).split(X):
        fits = (
            sg.GPRegressor(likelihood=n).fit(X[train], y[train])
            for n in ("heteroscedastic", "gaussian")
        )
        gains += [np.subtract(*(fit.predict_dist(X[test]).log_prob(y[test]) for fit in fits))]
    assert np.concatenate(gains).mean() > 0.25


@pytest.mark.slow
def test_each_draw_of_a_warp_shapes_its_own_covariance():
    X, y, _ = simulate("warped", 20, 0)
    model, rows = (
        sg.GPRegressor(likelihood="warped", hyperparameters="laplace").fit(X, y),
        X[:3] + 0.02,
    )
    covariance, draws = (
        model.predict_cov(rows, latent=True),
        model.sample(rows, 50_000, latent=True),
    )
    std = model.predict_dist(rows, latent=True).std
    np.testing.assert_allclose(np.diag(covariance), std**2)
    np.testing.assert_allclose((covariance - np.cov(draws.T)) / np.outer(std, std), 0, atol=0.15)
