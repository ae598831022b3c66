import jax
import numpy as np
import pytest
from scipy import special, stats

import stratagp as sg
from stratagp.layers import InducingPoints, Sites, SparseLayer
from stratagp.models import SVGP, LatentGP, SiteGP, SparseGP
from stratagp.parameters import Gaussian, move, step_limits
from stratagp.training import alternate
from tests.helpers import smooth_problem

pytestmark = pytest.mark.usefixtures("float64")
X, y = smooth_problem(24)
KERNEL, MEAN = sg.kernels.RBF(1.2, 1.5), sg.means.Constant(0.3)


def settled(likelihood, data, Z, *, ep=False, model=None):
    sites = Sites.flat(len(data), likelihood.latents)
    latents = (LatentGP(KERNEL, MEAN, InducingPoints(Z), likelihood.latents),)
    model = model or SiteGP(latents, likelihood, sites, ep)
    settings = {"learn": False, "tolerance": 1e-13, "max_steps": 400}
    return alternate(SiteGP.sweep, model, data, **settings).parameters


def test_under_gaussian_noise_it_is_the_collapsed_bound():
    data, noise = sg.Data.of(X, y, weights=np.linspace(0, 2, 24)), sg.likelihoods.Gaussian(0.1)
    model, sparse = (
        settled(noise, data, X[:8]),
        SparseGP(InducingPoints(X[:8]), KERNEL, MEAN, noise),
    )
    np.testing.assert_allclose(model.objective(data), sparse.objective(data), rtol=1e-6)
    found, expected = (each.condition(data).marginals(X + 0.1) for each in (model, sparse))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_objective_is_the_bound_of_svgp_at_the_same_q():
    data, likelihood = sg.Data.of(X, np.digitize(y, [-0.5, 0.5])), sg.likelihoods.Softmax(3)
    model = settled(likelihood, data, X[:8])
    process = model.condition(data).process
    q = Gaussian(np.linalg.solve(process.whitener[0].T, process.coefficients), process.root)
    svgp = SVGP(SparseLayer(KERNEL, InducingPoints(X[:8]), q, MEAN), likelihood)
    np.testing.assert_allclose(model.objective(data), svgp.objective(data), rtol=1e-5)


@pytest.mark.parametrize(
    ("likelihood", "ep"),
    [(sg.likelihoods.Bernoulli(), True), (sg.likelihoods.NegativeBinomial(0.3), False)],
)
def test_the_gradient_is_that_of_the_settled_objective(likelihood, ep):
    data = sg.Data.of(X, y > 0, weights=1 + np.arange(24) % 2)
    model = settled(likelihood, data, X[:8], ep=ep).initialise(data)
    zero = np.zeros(step_limits(model).shape[1])
    slope = jax.jit(jax.grad(lambda steps: move(model, steps).objective(data)))(zero)
    step = 1e-3 * np.cos(np.arange(len(zero)))
    up, down = (settled(likelihood, data, X, model=move(model, s)) for s in (step, -step))
    difference = (up.objective(data) - down.objective(data)) / 2
    np.testing.assert_allclose(slope @ step, difference, rtol=2e-3)


def test_ep_is_close_to_the_true_posterior_and_the_bound_lies_under_the_evidence():
    rows, signs = X[:6], np.sign(y[:6])
    prior = stats.multivariate_normal(np.full(6, 0.3), KERNEL.gram(rows))
    f = stats.qmc.MultivariateNormalQMC(prior.mean, prior.cov, rng=0).random(2**17)
    weights = special.ndtr(signs * f).prod(axis=1)
    data, probit = sg.Data.of(rows, signs > 0), sg.likelihoods.Bernoulli()
    ep, variational = (settled(probit, data, rows, ep=each) for each in (True, False))
    assert ep.objective(data) == pytest.approx(np.log(weights.mean()), abs=0.005)
    assert -0.1 < variational.objective(data) - np.log(weights.mean()) < 0
    mean, variance = (np.ravel(each) for each in ep.condition(data).marginals(rows))
    np.testing.assert_allclose(mean, np.average(f, 0, weights), atol=0.01)
    np.testing.assert_allclose(variance, np.average((f - mean) ** 2, 0, weights), rtol=0.03)


def test_in_ep_a_weight_of_two_is_two_copies():
    probit, twice = sg.likelihoods.Bernoulli(), np.r_[:24, :6]
    heavy, copied = sg.Data.of(X, y > 0, np.bincount(twice)), sg.Data.of(X[twice], y[twice] > 0)
    found = [settled(probit, data, X[:8], ep=True).objective(data) for data in (heavy, copied)]
    np.testing.assert_allclose(*found, rtol=1e-6)
