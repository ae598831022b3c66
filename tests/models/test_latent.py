from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import stratagp as sg
from stratagp import kernels, layers, means
from stratagp.layers import Free, InducingPoints, Mapping, Normals, Stack, mapping
from stratagp.layers.collapsed import collapsed_posterior
from stratagp.likelihoods import Gaussian
from stratagp.models import LatentModel, MeanFieldGP, Projected, SemiDescribedGP
from stratagp.numerics.linalg import inverse_summary
from stratagp.numerics.quadrature import hermite_rule
from stratagp.parameters import Gaussian as Whitened
from stratagp.parameters import stacked, unwrap

pytestmark = pytest.mark.usefixtures("float64")
KERNEL = kernels.RBF([0.9, 1.4], 1.2)


def layer(Z, noise=0.1):
    return Mapping(KERNEL, InducingPoints(Z), Gaussian(noise))


def beliefs(rng, rows=8):
    return Normals(rng.normal(size=(rows, 2)), 0.05 + 0.2 * rng.random((rows, 2)))


def with_gaps(rng, rows=8, columns=6):
    Y = rng.normal(size=(rows, columns))
    Y[np.arange(columns), np.arange(columns)] = np.nan
    return Y


def test_certain_inputs_at_the_inducing_points_give_the_exact_evidence(rng):
    X, Y = 2 * rng.normal(size=(8, 2)), with_gaps(rng)
    C = np.asarray(KERNEL.gram(X)) + 0.1 * np.eye(8)
    exact = sum(
        multivariate_normal(cov=C[np.ix_(k, k)]).logpdf(y[k])
        for y, k in zip(Y.T, ~np.isnan(Y.T), strict=True)
    )
    assert layer(X).bound(Normals(X, 0 * X), sg.Data.of(X, Y)) == pytest.approx(exact, abs=2e-3)


def test_low_noise_and_crowded_inducing_points_keep_the_sparse_bound(rng):
    X, Z = rng.uniform(-1, 1, (300, 2)), rng.uniform(-1, 1, (80, 2))
    data = sg.Data.of(X, np.sin(X[:, 0]) + 0.003 * rng.normal(size=300))
    found = (
        replace(layer(Z, 1e-5), rule=rule)
        for rule in (layers.rules.Analytic(), layers.rules.AtMean())
    )
    A = np.linalg.solve(
        np.linalg.cholesky(KERNEL.gram(Z) + 1.2e-6 * np.eye(80)), KERNEL.cross(Z, X)
    )
    expected = multivariate_normal(cov=A.T @ A + 1e-5 * np.eye(300)).logpdf(data.y[:, 0])
    expected -= (1.2 * 300 - np.sum(A**2)) / 2e-5
    for each in found:
        assert each.bound(Normals(X, 0 * X), data) == pytest.approx(expected, abs=0.3)


def test_chunks_and_an_explicit_optimum_give_the_collapsed_bound(rng, monkeypatch):
    x, data = beliefs(rng, 40), sg.Data.of(np.zeros((40, 0)), rng.normal(size=(40, 3)))
    collapsed = layer(rng.normal(size=(4, 2)))
    expected = float(collapsed.bound(x, data, 0.2))
    q = collapsed_posterior(collapsed.statistics(x, data), data.pattern)
    assert replace(collapsed, q=q).bound(x, data, 0.2) == pytest.approx(expected)
    monkeypatch.setattr(mapping, "_KEPT_NUMBERS", 16 * 24)
    assert jax.jit(lambda x: collapsed.bound(x, data, 0.2))(x) == pytest.approx(expected)


@pytest.fixture
def deep_views(rng):
    """A deep view and a shallow one, with gaps, and a row that lacks the deep one."""
    Y, Z = with_gaps(rng), rng.normal(size=(3, 4, 2))
    Y[7, :3] = np.nan
    stacks = Stack((layer(Z[0]), layer(Z[1])), (Free.at(beliefs(rng)),)), Stack((layer(Z[2], 0.3),))
    return LatentModel(Free.at(beliefs(rng)), stacks, (3, 6)), sg.Data.of(Y[:, :0], Y), Y


def test_the_rows_bounds_less_the_divergences_add_up_to_the_objective(deep_views):
    model, data, Y = deep_views
    (sums, latents), weights = model.statistics(data), 1.0 * ~np.isnan(Y)
    posterior, bound = model.conclude(sums, data)
    total = posterior.row_bounds(
        latents, np.nan_to_num(Y), weights, posterior.curvatures(weights)
    ).sum()
    for process in (decoder.process for view in posterior.views for decoder in view):
        mean = np.linalg.solve(process.whitener[0].T, process.coefficients)
        total -= Whitened(mean, process.root[np.array(process.pattern)]).kl()
    assert total - latents[0].kl().sum() == pytest.approx(float(model.objective(data)))
    assert bound == pytest.approx(float(model.objective(data)))


def test_propagation_equals_quadrature_and_an_update_equals_conditioning_on_all(rng):
    x, Y, Z = beliefs(rng), rng.normal(size=(8, 3)), rng.normal(size=(4, 2))

    def conditioned(rows):
        data = sg.Data.of(Y[:, :0], Y, np.arange(8) < rows)
        return LatentModel(Free.at(x), (Stack((layer(Z),)),), (3,)).condition(data)

    decoder, (points, weights) = conditioned(8).views[0][0], hermite_rule(30, 30)
    mean, variance = decoder.process.marginals(x.mean[0] + x.variance[0] ** 0.5 * points)
    expected = Normals(mean, variance).pooled(weights)
    updated = conditioned(5).updated((x, [[]]), Y, 1.0 * (np.arange(8) >= 5)).views[0][0]
    for found in (decoder.propagate(x), updated.propagate(x)):
        np.testing.assert_allclose(found.mean[0], expected.mean, atol=1e-8)
        np.testing.assert_allclose(found.variance[0], expected.variance, atol=1e-8)


@pytest.mark.slow
def test_the_trained_bound_lies_under_the_evidence_and_near_it(rng):
    Y, kernel = np.array([[0.3, -0.5], [1.0, 0.2], [-0.8, 0.4]]), kernels.RBF(4.0, 1.0)
    points, weights = hermite_rule(12, 12, 12)
    covariances = np.exp(-((points[:, None] - points[:, :, None]) ** 2) / 32) + 0.3 * np.eye(3)
    evidence = logsumexp(
        [multivariate_normal(cov=C).logpdf(Y.T).sum() for C in covariances], b=weights
    )
    top = Free.at(Normals(rng.normal(size=(3, 1)), np.full((3, 1), 0.5)))
    stack = Stack((Mapping(kernel, InducingPoints(np.linspace(-4, 4, 6)[:, None]), Gaussian(0.3)),))
    trained = sg.training.scaled_quasi_newton(
        LatentModel.loss, LatentModel(top, (stack,), (2,)), sg.Data.of(Y[:, :0], Y)
    )
    assert evidence - 1 < -trained.loss < evidence


def test_coupled_beliefs_have_the_opper_archambeau_moments_and_divergence(rng):
    X, sites, kernel = 3 * rng.normal(size=(8, 1)), beliefs(rng), kernels.Matern32(1.0, 1.5)
    data, K = sg.Data.of(X, X, np.arange(8) < 7), np.asarray(kernel.gram(X[:7]))
    S = np.linalg.inv(np.linalg.inv(K) + np.eye(7) / sites.variance.T[:, None, :7])
    m = (S @ (sites.mean / sites.variance).T[:, :7, None])[..., 0]
    second = np.linalg.solve(K, S + m[:, None] * m[..., None])
    kl = (
        np.sum(np.trace(second, 0, 1, 2) - 7 + np.linalg.slogdet(K)[1] - np.linalg.slogdet(S)[1])
        / 2
    )
    own = Free(sites.mean, sites.variance)
    regressed = unwrap(layers.Regressed(own, kernel, InducingPoints(X[:7]), means.Zero(), 1.0))
    for belief in (unwrap(layers.Sequences(own, stacked([kernel] * 2))), regressed):
        x, found = jax.jit(type(belief).infer)(belief, data)
        np.testing.assert_allclose(x.mean[:7], m.T, atol=1e-4)
        np.testing.assert_allclose(x.variance[:7], np.diagonal(S, 0, 1, 2).T, atol=1e-4)
        assert found == pytest.approx(kl, abs=1e-2)
    process = jax.jit(layers.Regressed.process)(regressed, data)
    np.testing.assert_allclose(process.marginals(X[:7])[0], m.T, atol=1e-4)


def test_the_inverse_summary_has_the_derivative_of_plain_algebra(rng):
    def plain(C, t):
        return jnp.linalg.slogdet(C)[1], jnp.linalg.solve(C, t), jnp.diagonal(jnp.linalg.inv(C))

    def total(summary, A, t):
        log_det, alpha, diagonal = summary(A @ A.T + 1e-3 * jnp.eye(5), t)
        return log_det + jnp.sum(jnp.sin(alpha / 1e3) + jnp.sqrt(diagonal))

    given, slopes = (
        (rng.normal(size=(5, 3)), rng.normal(size=5)),
        jax.jit(jax.grad(total, (1, 2)), static_argnums=0),
    )
    for found, expected in zip(slopes(inverse_summary, *given), slopes(plain, *given), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_certain_tops_reduce_to_the_sparse_gp(rng):
    X, y, Z = rng.normal(size=(8, 2)), rng.normal(size=8), rng.normal(size=(4, 2))
    data, stack = sg.Data.of(X, y), Stack((layer(Z),))
    sparse = sg.models.SparseGP(InducingPoints(Z), KERNEL, means.Zero(), Gaussian(0.1))
    described = SemiDescribedGP(Free(np.zeros((8, 2)), np.ones((8, 2))), stack)
    assert described.objective(sg.Data.of(np.hstack([X, 0 * X]), y)) == pytest.approx(
        float(sparse.objective(data)), abs=1e-3
    )
    q, still = Whitened.standard(4, 3, shared=True), kernels.RBF(1.0, 1e-14)
    rows = stacked(
        [layers.SparseLayer(still, InducingPoints(Z), q, means.Constant(w)) for w in np.eye(2, 3)]
    )
    model = MeanFieldGP(Projected(rows, means.Linear(np.eye(2, 3), np.eye(3)[2], 0.0)), stack)
    assert model.objective(data) == pytest.approx(float(sparse.objective(data)), abs=1e-3)
