from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

import stratagp as sg
from stratagp.layers import InducingPoints, SparseLayer
from stratagp.models import SVGP, DeepGP, ExactGP, Model, SparseGP
from stratagp.models.shallow import exact_tiles
from stratagp.parameters import Gaussian, step_limits, unwrap
from stratagp.training.natural import natural_step
from stratagp.training.quasi_newton import loss_and_gradient
from tests.helpers import smooth_problem

pytestmark = pytest.mark.usefixtures("float64")

KERNEL, MEAN = sg.kernels.Matern32([0.8, 2.0], 1.5), sg.means.Constant(0.3)
NOISE = sg.likelihoods.Gaussian(0.05)
EXACT = ExactGP(KERNEL, MEAN, NOISE)
X, y = smooth_problem(20)
X_NEW = smooth_problem(4, seed=1)[0]
KNOWN = np.linspace(0, 0.1, 20)
Y = np.column_stack([y, np.where(np.arange(20) % 3, y**2, np.nan), -y])
DATA = sg.Data.of(X, Y, noise=KNOWN)


def dense(targets, noise, X_new=X_NEW):
    """Evidence, predictive mean and covariance of one output, by the textbook."""
    seen = ~np.isnan(targets)
    K = np.asarray(KERNEL.gram(np.vstack([X, X_new])))
    S, cross = (K[:20, :20] + np.diag(noise))[seen][:, seen], K[:20, 20:][seen]
    evidence = stats.multivariate_normal.logpdf(targets[seen] - 0.3, cov=S)
    gain = np.linalg.solve(S, cross).T
    return evidence, 0.3 + gain @ (targets[seen] - 0.3), K[20:, 20:] - gain @ cross


@pytest.mark.parametrize("model", [EXACT, SparseGP(InducingPoints(X), KERNEL, MEAN, NOISE)])
def test_equals_the_dense_gaussian_with_gaps_known_noise_and_padding(model):
    evidence, mean, covariance = zip(*(dense(column, KNOWN + 0.05) for column in Y.T), strict=True)
    np.testing.assert_allclose(model.objective(DATA.padded()), sum(evidence), rtol=1e-7)
    posterior = model.condition(DATA.padded())
    found = posterior.joint(X_NEW)
    np.testing.assert_allclose(found[0], np.transpose(mean), atol=1e-7)
    np.testing.assert_allclose(found[1], covariance, atol=1e-7)
    np.testing.assert_allclose(
        posterior.marginals(X_NEW)[1], np.diagonal(covariance, 0, 1, 2).T, atol=1e-7
    )


def test_a_weight_of_two_is_two_rows():
    weights = np.r_[2.0, np.ones(19)]
    doubled = sg.Data.of(np.vstack([X[:1], X]), np.r_[y[0], y])
    np.testing.assert_allclose(EXACT.objective(sg.Data.of(X, y, weights)), EXACT.objective(doubled))


def test_leave_one_out_equals_leaving_each_row_out():
    found = EXACT.condition(DATA).leave_one_out()
    for row in (0, 7):
        for output, column in enumerate(Y.T):
            held = np.where(np.arange(20) == row, np.nan, column)
            _, mean, variance = dense(held, KNOWN + 0.05, X[[row]])
            expected = mean.item(), variance.item()
            np.testing.assert_allclose([each[row, output] for each in found], expected)


def test_extending_equals_conditioning_on_all_rows():
    first = sg.Data.of(X[1:3], Y[1:3], noise=KNOWN[1:3])  # has no gap, and so one pattern
    rest = np.r_[0, 3:20]
    extended = EXACT.condition(first).extend(sg.Data.of(X[rest], Y[rest], noise=KNOWN[rest]))
    np.testing.assert_allclose(extended.marginals(X_NEW), EXACT.condition(DATA).marginals(X_NEW))


def test_tiles_equal_the_pure_model(monkeypatch, rng):
    monkeypatch.setattr(exact_tiles, "TILE", 8)
    data = sg.Data.of(X, y, rng.uniform(0.2, 2, 20), KNOWN)
    model = ExactGP(sg.kernels.RBF() + sg.kernels.White()).initialise(data)
    steps = rng.normal(size=step_limits(model).shape[1]) / 3
    tiles = exact_tiles.TiledEvidence(data)
    expected = loss_and_gradient(Model.loss, steps, model, data)
    np.testing.assert_allclose(np.hstack(tiles.evaluator(model)(steps)), np.hstack(expected))
    np.testing.assert_allclose(
        tiles.condition(model).marginals(X_NEW), model.condition(data).marginals(X_NEW)
    )


def test_tiles_give_the_leave_one_out_loss():
    data = sg.Data.of(X, y)
    mean, variance = EXACT.condition(data).leave_one_out()
    expected = -stats.norm.logpdf(data.y, mean, np.sqrt(variance + 0.05)).sum()
    np.testing.assert_allclose(exact_tiles.TiledEvidence(data).leave_one_out_loss(EXACT), expected)


def test_tiles_predict_well_when_nearly_singular():
    inputs, targets = smooth_problem(700, width=3, noise=0)
    model = ExactGP(sg.kernels.Matern52(100.0, 1e6), MEAN, sg.likelihoods.Gaussian(0.0))
    posterior = exact_tiles.TiledEvidence(sg.Data.of(inputs[:600], targets[:600])).condition(model)
    K = np.asarray(model.kernel.gram(inputs))
    expected = K[600:, :600] @ np.linalg.solve(
        K[:600, :600] + 1e-6 * np.eye(600), targets[:600] - 0.3
    )
    np.testing.assert_allclose(
        posterior.marginals(inputs[600:])[0][:, 0], expected + 0.3, atol=1e-3
    )


def optimal_svgp(data):
    layer = SparseLayer(KERNEL, InducingPoints(X[:8]), unwrap(Gaussian.standard(8, 1)), MEAN)
    slope = jax.jit(jax.grad(Model.loss))(SVGP(layer, NOISE), data).layer.q
    return SVGP(replace(layer, q=natural_step(layer.q, slope, 1.0)), NOISE)


def test_one_natural_step_reaches_the_collapsed_bound_which_lies_under_the_evidence():
    data = sg.Data.of(X, y)
    collapsed = SparseGP(InducingPoints(X[:8]), KERNEL, MEAN, NOISE)
    svgp = optimal_svgp(data)
    np.testing.assert_allclose(svgp.objective(data), collapsed.objective(data), rtol=1e-4)
    expected = collapsed.condition(data).marginals(X_NEW)
    np.testing.assert_allclose(svgp.condition(data).marginals(X_NEW), expected, atol=1e-4)
    assert collapsed.objective(data) < EXACT.objective(data)


def deep_model(input_skip, rng):
    def layer(inputs, outputs, mean):
        q = Gaussian(rng.normal(size=(6, outputs)) / 2, np.eye(6)[None] / 2)
        points = InducingPoints(rng.normal(size=(6, inputs)))
        return SparseLayer(sg.kernels.RBF(1.5, 0.4), points, q, mean)

    layers = layer(2, 2, sg.means.Identity()), layer(4 if input_skip else 2, 1, MEAN)
    return DeepGP(layers, NOISE, input_skip)


def test_one_layer_is_svgp():
    data = sg.Data.of(X, y)
    svgp = optimal_svgp(data)
    deep = DeepGP([svgp.layer], NOISE)
    np.testing.assert_allclose(deep.objective(data, jax.random.key(0)), svgp.objective(data))
    np.testing.assert_allclose(deep.condition().marginals(X_NEW), svgp.condition().marginals(X_NEW))


def test_deep_bound_averages_to_its_quadrature(rng):
    model, data = deep_model(True, rng), sg.Data.of(X, y)
    keys = jax.random.split(jax.random.key(0), 2000)
    estimates = jax.jit(jax.vmap(lambda key: model.objective(data, key)))(keys)
    mean, variance = model.condition().marginals(X)
    expected = np.sum(stats.norm.logpdf(data.y, mean, 0.05**0.5) - variance / 0.1)
    expected -= sum(layer.kl() for layer in model.layers)
    np.testing.assert_allclose(estimates.mean(), expected, rtol=0.01)


@pytest.mark.parametrize("name", ["exact", "sparse", "prior", "deep"])
@pytest.mark.slow
def test_draws_and_functions_have_the_posterior_moments(name, rng):
    posterior = {
        "exact": lambda: replace(EXACT, kernel=KERNEL + sg.kernels.White(1e-4)).condition(DATA),
        "sparse": lambda: SparseGP(InducingPoints(X[:8]), KERNEL, MEAN, NOISE).condition(DATA),
        "prior": lambda: EXACT.condition(sg.Data.of(X, y)).prior(),
        "deep": lambda: deep_model(False, rng).condition(),
    }[name]()
    mean, covariance = map(np.asarray, posterior.joint(X_NEW))
    if name == "prior":
        np.testing.assert_allclose(covariance[0], KERNEL.gram(X_NEW))
    keys = jax.random.split(jax.random.key(0), 1500)
    paths = jax.jit(lambda keys: jax.lax.map(lambda key: posterior.path(key, X_NEW), keys))(keys)
    for draws in (paths, posterior.draw(keys, X_NEW)):
        for output, expected in enumerate(covariance):
            std = np.sqrt(np.diag(expected))
            errors = (np.asarray(draws)[:, :, output] - mean[:, output]) / std
            np.testing.assert_allclose(errors.mean(axis=0), 0, atol=0.1)
            np.testing.assert_allclose(np.cov(errors.T), expected / np.outer(std, std), atol=0.15)


def test_core_works_under_hessian_and_vmap():
    data = sg.Data.of(X, y)

    def evidence(noise):
        return replace(EXACT, likelihood=sg.likelihoods.Gaussian(noise)).objective(data)

    values = jax.jit(jax.vmap(evidence))(np.array([0.0499, 0.05, 0.0501]))
    curvature = (values[0] - 2 * values[1] + values[2]) / 1e-8
    np.testing.assert_allclose(jax.jit(jax.hessian(evidence))(0.05), curvature, rtol=1e-4)
