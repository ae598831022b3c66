"""Each way of integrating out the parameters, against a posterior known from quadrature."""

import numpy as np
import pytest
from scipy import special, stats

import stratagp as sg

RNG = np.random.default_rng(0)
X = np.sort(RNG.uniform(0, 6, size=(14, 1)), axis=0)
y = np.sin(X[:, 0]) + 0.3 * RNG.normal(size=14)
NEW = np.array([[7.0]])


def build(how, **settings):
    """The lengthscale and the noise are free, and the noise has a bound that bites."""
    lengthscale = sg.Parameter(1.0, prior=sg.priors.LogNormal(1.0, 0.7))
    noise = sg.Parameter(0.1, bounds=(0.05, 10.0), prior=sg.priors.Gamma(2.0, 4.0))
    kernel = sg.kernels.RBF(lengthscale, sg.Parameter(1.0, fixed=True))
    parts = {"mean": sg.means.Zero(), "likelihood": sg.likelihoods.Gaussian(noise)}
    return sg.GPRegressor(kernel, hyperparameters=how, **parts, **settings)


@pytest.fixture(scope="module")
def truth():
    """Weights on a fine grid, the log parameters there, and each one's prediction."""
    edges = np.linspace(np.log(0.05), np.log(10), 101)
    logs = np.stack(np.meshgrid(np.linspace(-3, 3, 100), (edges[1:] + edges[:-1]) / 2), -1).reshape(
        -1, 2
    )
    lengthscale, noise = np.exp(logs).T[:, :, None, None]
    K = np.exp(-((X - X.T) ** 2) / (2 * lengthscale**2)) + noise * np.eye(14)
    k, inverse = np.exp(-((NEW - X.T) ** 2) / (2 * lengthscale**2)), np.linalg.inv(K)
    log_density = -(y @ inverse @ y + np.linalg.slogdet(K)[1]) / 2 + stats.norm.logpdf(
        logs[:, 0], 0, 0.7
    )
    log_density += stats.gamma.logpdf(noise.ravel(), 2, scale=1 / 4) + logs[:, 1]
    variances = (1 + noise - k @ inverse @ k.mT).ravel()
    return special.softmax(log_density), logs, (k @ inverse @ y).ravel(), variances


@pytest.mark.parametrize("how", ["grid", "laplace", "metropolis", "nuts", "smc"])
def test_recovers_the_posterior_and_its_prediction(how, truth):
    (weights, logs, means, variances), model = truth, build(how).fit(X, y)
    mean = weights @ logs
    std, draws = np.sqrt(weights @ (logs - mean) ** 2), np.log(model.draws_.to_numpy())
    # A sampler's 300 effective draws leave a standard error of 0.06; Laplace ignores the skew.
    tolerance = {"grid": 0.02, "laplace": 0.35}.get(how, 0.18)
    np.testing.assert_allclose((draws.mean(axis=0) - mean) / std, 0, atol=tolerance)
    np.testing.assert_allclose(draws.std(axis=0) / std, 1, atol=tolerance)
    assert draws[:, 1].min() >= np.log(0.05)
    expected = weights @ stats.norm.pdf(1.0, means, np.sqrt(variances))
    found = np.exp(model.predict_dist(NEW).log_prob(1.0))
    np.testing.assert_allclose(found, expected, rtol=0.15 if how == "laplace" else 0.05)
    table = model.diagnostics_
    assert list(table.index) == ["kernel.lengthscale", "likelihood.variance"]
    if how not in ("grid", "laplace"):
        assert (table["r_hat"] < 1.03).all() and (table["ess"] > 200).all()
        assert "R-hat" in model.summary()


def test_the_sparse_method_with_a_point_at_each_row_agrees_with_the_exact_one():
    exact, sparse = (build("laplace", method=each).fit(X, y) for each in ("exact", "sparse"))
    np.testing.assert_allclose(sparse.predict(NEW, True), exact.predict(NEW, True), rtol=0.03)


def test_leave_one_out_parameters_predict_left_out_rows_best():
    def score(how):
        kernel, noise = sg.kernels.RBF(1.0, 1.0), sg.likelihoods.Gaussian(0.1)  # without priors
        model = sg.GPRegressor(kernel, likelihood=noise, hyperparameters=how).fit(X, y)
        found = model.leave_one_out().log_prob(y).sum()
        terms = model.posterior_.model.leave_one_out_terms(sg.Data.of(X, y).padded())
        np.testing.assert_allclose(terms[2], found, rtol=1e-5)  # Only one of them has jitter.
        return found, model.objective_

    loo, evidence = score("loo"), score("evidence")
    assert loo[0] > evidence[0] and loo[1] < evidence[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hyperparameters": "grid"}, "up to 3 parameters, and this model has 4"),
        ({"hyperparameters": "nuts", "likelihood": "student_t"}, "needs Gaussian"),
        ({"hyperparameters": "loo", "method": "sparse"}, "the method 'exact'"),
        ({"hyperparameters": "mcmc"}, "must be one of"),
    ],
)
def test_what_does_not_go_together_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        sg.GPRegressor(**settings).fit(np.hstack([X, X**2]), y)


def test_default_priors_leave_a_few_rows_their_signal():
    rows, targets = X[::2], np.sin(X[::2, 0])
    model = sg.GPRegressor(hyperparameters="grid").fit(rows, targets)
    assert model.score(rows, targets) > 0.9
