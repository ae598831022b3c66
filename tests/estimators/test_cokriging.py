import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stratagp as sg

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, size=(70, 1))
CLEAN = np.sin(2 * X) * [1.0, -1e6] + [0.0, 3e6]
Y = CLEAN + 0.1 * RNG.normal(size=(70, 2)) * [1.0, 1e6]
GAP = X[:, 0] > 5
Y[GAP, 0] = Y[:4, 1] = np.nan


@pytest.fixture(scope="module")
def model():
    return sg.Cokriging().fit(X, pd.DataFrame(Y, columns=["scarce", "plentiful"]))


def test_equals_the_dense_gaussian_of_the_observed_values(model):
    kernel, noises = model.kernel_[0], [each.variance for each in model.likelihood_]
    B = kernel.mixing @ kernel.mixing.T + np.diag(kernel.own)
    K, seen = np.kron(B, np.asarray(kernel.base.gram(X))), ~np.isnan(Y.T.ravel())
    unit, level = (
        np.repeat(np.sqrt(np.diag(B)), 70),
        np.repeat(model.joint_.posterior.process.mean.values, 70),
    )
    K, z = K / np.outer(unit, unit), ((Y.T.ravel() - level) / unit)[seen]
    noisy = (K + np.diag(np.repeat(noises, 70) / unit**2))[np.ix_(seen, seen)]
    evidence = stats.multivariate_normal(cov=noisy).logpdf(z) - np.log(unit[seen]).sum()
    assert model.objective_[0] == pytest.approx(evidence)
    gain, dist = np.linalg.solve(noisy, K[seen]).T, model.predict_dist(X, latent=True)
    np.testing.assert_allclose(dist.mean.T.ravel(), level + unit * (gain @ z), rtol=1e-6)
    np.testing.assert_allclose(
        dist.variance.T.ravel(), unit**2 * np.diag(K - gain @ K[seen]), rtol=1e-5
    )


def test_the_scarce_target_borrows_from_the_other(model):
    assert np.std(model.predict(X[GAP])[:, 0] - CLEAN[GAP, 0]) < 0.12
    assert model.correlation_.loc["scarce", "plentiful"] < -0.95


def test_draws_of_the_targets_belong_together_but_their_noise_does_not(model):
    far = model.sample([[100.0]], 2000, latent=True)[:, 0]
    assert np.corrcoef(far.T)[0, 1] == pytest.approx(model.correlation_.iloc[0, 1], abs=0.02)
    assert abs(np.corrcoef(model.sample([[2.0]], 2000)[:, 0].T)[0, 1]) < 0.3
    assert np.corrcoef(model.sample_functions(12)([[100.0]])[:, 0].T)[0, 1] < -0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"n_inducing": 48},
        pytest.param(
            {"kernel": [sg.kernels.RBF(), sg.kernels.Matern32()], "rank": 1}, marks=pytest.mark.slow
        ),
        pytest.param({"likelihood": "warped"}, marks=pytest.mark.slow),
    ],
    ids=["sparse", "linear model", "warped"],
)
def test_the_other_forms(settings):
    dist = sg.Cokriging(**settings).fit(X, Y).predict_dist(X, latent=True)
    assert (np.std(dist.mean - CLEAN, axis=0) < [0.12, 0.06e6]).all()
    assert np.abs((dist.mean - CLEAN) / dist.std).max() < 4
