import jax
import numpy as np
import numpyro
import pandas as pd
import pytest
from numpyro import distributions, infer
from scipy import stats

import stratagp as sg
from stratagp.programs import GaussianProcess

X, KERNEL = np.linspace(0, 5, 30), sg.kernels.Matern32(0.7, 2.0)
Y = np.sin(2 * X) + 0.5 * X


@pytest.mark.parametrize("method", ["exact", pytest.param("kalman", marks=pytest.mark.slow)])
def test_the_density_is_the_dense_gaussian_of_what_was_seen(method, float64):
    noise, y = 0.1 + X / 10, np.where(X > 0, Y, np.nan)
    covariance = np.asarray(KERNEL.gram(X[:, None])) + np.diag(noise)
    expected = stats.multivariate_normal(X[1:], covariance[1:, 1:]).logpdf(Y[1:])
    np.testing.assert_allclose(
        GaussianProcess(KERNEL, X, noise, X, method=method).log_prob(y), expected
    )


@pytest.mark.slow
def test_draws_and_predictions(float64):
    process, K = GaussianProcess(KERNEL, X, 0.1, 1.0), np.asarray(KERNEL.gram(X[:, None]))
    np.testing.assert_allclose(
        np.cov(process.sample(jax.random.key(0), (20_000,)).T), K + 0.1 * np.eye(30), atol=0.1
    )
    gain, new = np.linalg.solve(K + 0.1 * np.eye(30), K[:, :4]).T, process.given(Y, X[:4])
    np.testing.assert_allclose(new.mean, 1 + gain @ (Y - 1))
    np.testing.assert_allclose(new.covariance_matrix, K[:4, :4] - gain @ K[:, :4], atol=1e-9)


@pytest.mark.slow
def test_nuts_recovers_the_posterior_of_a_slope(float64):
    def program():
        slope = numpyro.sample("slope", distributions.Normal(0, 10))
        lengthscale = numpyro.sample("lengthscale", distributions.Uniform(0.699, 0.701))
        process = GaussianProcess(sg.kernels.Matern32(lengthscale, 2.0), X, 0.1, slope * X)
        numpyro.sample("y", process, obs=Y)

    chain = infer.MCMC(infer.NUTS(program), num_warmup=200, num_samples=1000, progress_bar=False)
    chain.run(jax.random.key(0))
    solved = np.linalg.solve(KERNEL.gram(X[:, None]) + 0.1 * np.eye(30), X)
    precision, slopes = solved @ X + 0.01, chain.get_samples()["slope"]
    np.testing.assert_allclose(
        [slopes.mean(), slopes.std()], [solved @ Y / precision, precision**-0.5], atol=0.04
    )


def test_float32_is_refused():
    with pytest.raises(TypeError, match="precision"):
        GaussianProcess(KERNEL, X, 0.1)


@pytest.mark.slow
def test_frames_are_read_by_name_and_dates_in_days(float64):
    dated = pd.DataFrame({"when": pd.to_datetime(X, unit="D"), "depth": Y})
    process, plain = (GaussianProcess(KERNEL, each, 0.1) for each in (dated, np.c_[X, Y]))
    found = process.given(Y, dated.iloc[:4, ::-1]).mean
    np.testing.assert_allclose(found, plain.given(Y, np.c_[X, Y][:4]).mean, rtol=1e-6, atol=1e-8)
    with pytest.raises(ValueError, match="1 columns, but the process has 2"):
        process.given(Y, X[:2])
    with pytest.raises(ValueError, match="differs from row to row"):
        GaussianProcess(KERNEL, X, 0.1, X).given(Y, X[:2])
