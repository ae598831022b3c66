import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stratagp as sg
from stratagp.layers import BasisRegression
from tests.helpers import smooth_problem

RNG = np.random.default_rng(0)


def test_basis_regression_equals_the_dense_gaussian():
    F, y, variances = RNG.normal(size=(9, 4)), RNG.normal(size=9), np.array([2.0, 1.0, 0.5, 3.0])
    sums = BasisRegression.empty(4)
    for rows in np.split(np.arange(9), 3):
        sums = sums.add(F[rows], y[rows], np.ones(3))
    evidence = stats.multivariate_normal(cov=F * variances @ F.T + 0.3 * np.eye(9)).logpdf(y)
    np.testing.assert_allclose(sums.log_evidence(variances, 0.3), evidence)
    q, covariance = (
        sums.weights(variances, 0.3),
        np.linalg.inv(F.T @ F / 0.3 + np.diag(1 / variances)),
    )
    np.testing.assert_allclose(np.asarray(q.mean)[:, 0], covariance @ F.T @ y / 0.3)
    np.testing.assert_allclose(np.asarray(q.root)[0] @ np.asarray(q.root)[0].T, covariance)


def test_linear_regression_agrees_with_least_squares_in_any_units():
    Z = RNG.normal(size=(400, 2))
    y = Z @ [2.0, -1.0] + 0.3 * RNG.normal(size=400)
    X, design = Z * [1e6, 1e-6] + [1.7e9, 0], np.column_stack([np.ones(400), Z])
    model, (best, (misfit,), *_) = (
        sg.BayesianLinearRegression().fit(X, y + 1e9),
        np.linalg.lstsq(design, y),
    )
    np.testing.assert_allclose(model.coef_ * [1e6, 1e-6], best[1:], rtol=1e-3)
    errors = np.sqrt(misfit / 397 * np.diag(np.linalg.inv(design.T @ design)))
    np.testing.assert_allclose(model.coef_std_ * [1e6, 1e-6], errors[1:], rtol=0.01)
    np.testing.assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_, rtol=1e-14)


def test_partial_fit_gives_what_fit_does_and_survives_saving(tmp_path):
    X, y = smooth_problem(40)
    y[7], model = np.nan, sg.BayesianLinearRegression()
    for rows in np.split(np.arange(40), [1, 2, 7, 8]):
        sg.save(model.partial_fit(X[rows], y[rows]), tmp_path / "model.sgp")
        model = sg.load(tmp_path / "model.sgp")
    whole = sg.BayesianLinearRegression().fit(X, y)
    np.testing.assert_allclose(model.predict(X, True), whole.predict(X, True), rtol=1e-6)
    assert model.summary() == whole.summary()


def test_a_batch_that_is_refused_leaves_the_model_as_it_was():
    table = pd.DataFrame({"x": np.arange(6.0), "soil": ["clay", "sand"] * 3})
    model = sg.BayesianLinearRegression().fit(table, np.arange(6) ** 2)
    before = model.predict(table)
    with pytest.raises(ValueError, match="new category"):
        model.partial_fit(table.assign(soil="peat"), np.zeros(6))
    np.testing.assert_array_equal(model.predict(table), before)


@pytest.mark.parametrize("epsilon", [0.0, 0.5])
def test_the_mode_of_ls_svr_is_the_classical_solution(epsilon):
    (X, y), held = smooth_problem(30), sg.Parameter(1.0, fixed=True)
    y, kernel = y + 3, sg.kernels.RBF(held, held)
    model = sg.BayesianLSSVR(kernel, gamma=10.0, epsilon=epsilon).fit(X, y)
    Omega, ones, first = np.asarray(kernel.gram(X)), np.ones((30, 1)), np.eye(31)[0]
    A = np.block([[np.zeros((1, 1)), ones.T], [ones, Omega + np.eye(30) / 10]])
    classical, v = np.linalg.solve(A, np.append(0, y)), np.linalg.solve(A.T @ A, first)
    mode = classical - epsilon * classical[0] * v / (1 + epsilon * v[0])
    np.testing.assert_allclose(np.append(model.intercept_, model.dual_coef_), mode, atol=1e-9)
    features = np.hstack([ones, Omega])
    spread = np.diag(
        features @ np.linalg.solve(A.T @ A + epsilon * np.outer(first, first), features.T)
    )
    expected = features @ mode, np.sqrt(model.likelihood_.variance * (1 + spread))
    np.testing.assert_allclose(model.predict(X, return_std=True), expected)


def two_branches(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, rows)
    y = rng.choice([-1, 1], rows) * (1 + np.sin(x) / 2)
    return x[:, None], np.column_stack([y, 1e3 * y]) + 0.1 * rng.normal(size=(rows, 2)) * [1, 1e3]


@pytest.fixture(scope="module")
def mixture():
    return sg.GaussianMixtureRegressor().fit(*two_branches(600, 0))


def test_a_mixture_keeps_both_branches(mixture):
    X, Y = two_branches(256, 1)
    dist, best = mixture.predict_dist(X), stats.norm(scale=0.1).entropy() + np.log(2)
    assert dist.log_prob(Y)[:, 0].mean() > -best - 0.15
    assert dist.log_prob(0.0)[:, 0].max() < -3
    draws = mixture.sample([[1.5]], 4000)[:, 0]
    assert np.mean(np.sign(draws[:, 0]) == np.sign(draws[:, 1])) == 1
    np.testing.assert_allclose(np.cov(draws.T), mixture.covariance([[1.5]])[0], rtol=0.05)


def test_a_mixture_is_conditioned_and_marginalised_exactly(mixture):
    joint, (x, y) = mixture.mixture_, (0.5, np.array([1.2, 1300.0]))

    def density(point, at):
        parts = (
            stats.multivariate_normal(m[at], C[np.ix_(at, at)])
            for m, C in zip(joint.means, joint.covariances, strict=True)
        )
        return np.exp(joint.log_weights) @ [part.pdf(point) for part in parts]

    found = np.exp(mixture.log_prob([[x], [x], [np.nan]], [y, [y[0], np.nan], y]))
    given = np.array([density([x, *y], [0, 1, 2]), density([x, y[0]], [0, 1])]) / density(x, [0])
    np.testing.assert_allclose(found, [*given, density(y, [1, 2])])
    np.testing.assert_allclose(np.exp(mixture.predict_dist([[x]]).log_prob([y])[0, 0]), given[1])


@pytest.mark.slow
def test_groups_keep_a_mixture_honest_about_new_demonstrations(rng):
    t, demos = np.tile(np.linspace(0, 1, 100), 46)[:, None], np.repeat(np.arange(46), 100)
    scores = np.empty((3, 2))
    for draw in scores:
        y = np.sin(6 * t[:, 0]) + 0.2 * rng.normal(size=46)[demos]
        for at, groups in enumerate([demos[:600], None]):
            model = sg.GaussianMixtureRegressor().fit(t[:600], y[:600], groups)
            draw[at] = model.log_prob(t[600:], y[600:]).mean()
    grouped, plain = scores.mean(axis=0)
    assert grouped > plain + 1
