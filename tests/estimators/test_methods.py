"""The methods for many rows, through the estimator."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import stratagp as sg
from stratagp import kernels as k
from stratagp.estimators.copies import merge_rows
from stratagp.estimators.fitting import methods
from stratagp.estimators.fitting.exact import starting_points
from stratagp.estimators.fitting.problem import Problem
from stratagp.estimators.fitting.sparse import learning_rows
from tests.helpers import smooth_problem

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("method", ["vecchia", "kalman", "hilbert", "fourier"])
def test_each_method_answers_every_query(method):
    X, y = smooth_problem(700, 1)
    sizes = {"n_neighbours": 16} if method == "vecchia" else {"n_inducing": 64}
    model = sg.GPRegressor(k.Matern52(), method=method, **sizes).fit(X[:400] + 1e4, y[:400])
    exact = sg.GPRegressor().fit(X[:400], y[:400]).predict_dist(X[400:])
    found = sg.metrics.log_likelihood(y[400:], model.predict_dist(X[400:] + 1e4))
    assert model.method_ == method and found > sg.metrics.log_likelihood(y[400:], exact) - 0.06

    new = 1e4 + np.array([[0.0], [0.01], [9.0]])
    dist, covariance = model.predict_dist(new, latent=True), model.predict_cov(new, latent=True)
    assert dist.std[2] > 10 * dist.std[0]
    np.testing.assert_allclose(np.diag(covariance), dist.variance, rtol=1e-5)
    np.testing.assert_allclose(model.sample(new, 2000, latent=True).std(0), dist.std, rtol=0.1)
    paths = model.sample_functions(150)(new[:2])
    np.testing.assert_allclose(paths.std(axis=0), dist.std[:2], rtol=0.3)
    np.testing.assert_allclose(sum(part.mean for part in model.decompose(new).values()), dist.mean)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(new[1:]), dist.mean[1:])


def test_vecchia_sees_past_replicates(rng):
    def truth(X):
        return np.sin(2 * X[:, 0]) + X[:, 1] / 2

    X = np.tile(0.6 * np.indices((6, 6)).reshape(2, -1).T, (70, 1))
    model = sg.GPRegressor(k.Matern52(), method="vecchia")
    model.fit(X, truth(X) + 0.1 * rng.normal(size=len(X)))
    new = rng.uniform(0, 3, (200, 2))
    assert np.std(model.predict(new) - truth(new)) < 0.03


def test_vecchia_follows_noise_that_varies(rng):
    X = rng.uniform(-2, 2, (3000, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + np.where(X[:, 0] > 0, 0.5, 0.05) * rng.normal(size=3000)
    settings = {"method": "vecchia", "likelihood": "heteroscedastic", "hyperparameters": "loo"}
    model = sg.GPRegressor(k.Matern52(), **settings).fit(X, y)
    std = model.predict(np.c_[np.where(X[:100, 0] > 0, 1, -1), X[:100, 1]], return_std=True)[1]
    np.testing.assert_allclose(np.median(std[X[:100, 0] > 0]), 0.5, rtol=0.25)
    assert np.median(std[X[:100, 0] <= 0]) < 0.12


def test_kalman_learns_what_the_exact_gp_does(rng):
    t = rng.uniform(0, 40, (300, 1))
    y = np.sin(2 * np.pi * t[:, 0] / 3) ** 3 + np.sin(t[:, 0] / 5) + 0.1 * rng.normal(size=300)
    kernel = k.Periodic(sg.Parameter(3.0, fixed=True)) + k.Matern32()
    found, exact = (sg.GPRegressor(kernel, method=each).fit(t, y) for each in ("kalman", "exact"))
    assert found.objective_ == pytest.approx(exact.objective_, abs=0.5)
    np.testing.assert_allclose(found.predict(t + 0.1), exact.predict(t + 0.1), atol=0.02)


@pytest.mark.parametrize("case", ["kalman", "vecchia", "sparse"])
def test_the_automatic_choice_reads_the_data(case, monkeypatch, rng):
    monkeypatch.setattr(methods, "EXACT_ROWS", 500)
    monkeypatch.setattr("stratagp.estimators.fitting.sparse.LEARNED_POINTS", 32)
    X, y = smooth_problem(1500, 1 if case == "kalman" else 2)
    y += (case == "vecchia") * np.sin(9 * X[:, 0]) * np.sin(11 * X[:, -1])
    assert sg.GPRegressor().fit(X, y).method_ == case


@pytest.mark.parametrize(
    ("settings", "width", "message"),
    [
        ({"method": "kalman"}, 2, "needs one input"),
        ({"method": "kalman", "kernel": k.RBF()}, 1, "needs Matérn, periodic"),
        ({"method": "hilbert"}, 5, "up to 4 inputs"),
        ({"method": "fourier", "kernel": k.Linear()}, 1, "needs one RBF"),
        ({"method": "vecchia", "likelihood": "student_t"}, 1, "Gaussian likelihood"),
        ({"n_neighbours": 0}, 1, "n_neighbours must be"),
    ],
)
def test_refusals_name_the_cause(settings, width, message):
    with pytest.raises(ValueError, match=message):
        sg.GPRegressor(**settings).fit(*smooth_problem(30, width))


def plain_problem(rows, kernel):
    X, y = smooth_problem(rows, 1)
    rows = merge_rows(X, y, np.ones(rows), np.zeros(rows))
    parts = kernel, sg.means.Constant(), sg.likelihoods.Gaussian()
    return Problem(rows, *parts, None, None, None, 0, sg.training.Progress())


def test_a_kernel_with_its_own_lengthscale_is_not_trained_twice_from_one_start():
    assert len(starting_points(plain_problem(300, k.RBF()))) == 5
    given = starting_points(plain_problem(300, k.RBF(sg.Parameter(0.3))))
    assert len(given) == 2
    assert given[1].likelihood.variance.value < given[0].likelihood.variance.value


def test_a_sparse_gp_learns_from_more_rows_when_there_are_millions():
    problem = plain_problem(300, k.RBF())
    assert learning_rows(problem) == 12_288
    assert learning_rows(replace(problem, beyond=SimpleNamespace(rows=10**7))) == 50_000
