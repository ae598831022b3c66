import jax
import numpy as np
import pytest
from scipy import stats

import stratagp as sg
from stratagp.models.shallow.wishart import WishartNoise

RNG = np.random.default_rng(0)
T = np.arange(700.0)[:, None]
CORRELATION, STD = 0.8 * np.cos(T[:, 0] / 60), np.exp(np.sin(T[:, 0] / 45) / 2)
Z = RNG.normal(size=(2, 700))
Y = np.column_stack(
    [5 + STD * Z[0], 1e-4 * (CORRELATION * Z[0] + np.sqrt(1 - CORRELATION**2) * Z[1])]
)
GAPS = np.where(RNG.random(Y.shape) < 0.1, np.nan, Y)


@pytest.fixture(scope="module")
def model():
    return sg.WishartProcess(n_inducing=32, max_iter=800).fit(T[:500], GAPS[:500])


def test_the_density_integrates_out_missing_targets(float64):
    noise = WishartNoise(np.arange(3.0), RNG.normal(size=(3, 3)), np.full(3, 0.1))
    y, f = RNG.normal(size=3), RNG.normal(size=9)
    root = np.tril(noise.factor) @ f.reshape(3, 3)
    covariance = (root @ root.T + 0.1 * np.eye(3))[::2, ::2]
    expected = stats.multivariate_normal([0, 2], covariance).logpdf(y[::2])
    np.testing.assert_allclose(
        jax.jit(WishartNoise.log_prob)(noise, y, np.array([1.0, 0, 1]), f), expected
    )


def test_recovers_a_changing_covariance_despite_gaps(model):
    assert np.corrcoef(model.correlation(T[:500])[:, 0, 1], CORRELATION[:500])[0, 1] > 0.9
    assert np.corrcoef(model.predict(T[:500], return_std=True)[1][:, 0], STD[:500])[0, 1] > 0.85
    low, high = (end[:, 0, 0] for end in model.covariance_interval(T[:500]))
    assert np.mean((low < STD[:500] ** 2) & (STD[:500] ** 2 < high)) > 0.8
    one = np.column_stack([Y[:8, 0], np.full(8, np.nan)])
    np.testing.assert_allclose(
        model.log_prob(T[:8], one), model.predict_dist(T[:8]).log_prob(one)[:, 0]
    )


def test_forecasts_use_earlier_rows_only_and_beat_a_constant(model):
    forecast = model.forecast(T[500:], Y[500:])
    standard = (Y - Y[:500].mean(axis=0)) / Y[:500].std(axis=0)
    constant = stats.multivariate_normal(cov=np.cov(standard[:500].T)).logpdf(standard[500:])
    assert np.mean(forecast.log_prob - constant) + np.log(Y[:500].std(axis=0)).sum() > 0.15
    blind = model.forecast(T[500:], np.where(T[500:] < 600, Y[500:], np.nan))
    np.testing.assert_allclose(blind.covariance[:101], forecast.covariance[:101])
    assert not np.allclose(blind.covariance[101], forecast.covariance[101], atol=0)
    np.testing.assert_allclose(forecast.covariance[0], model.covariance(T[500:501])[0])
