import jax
import jax.numpy as jnp
import numpy as np
import pytest

import stratagp as sg
from stratagp import layers
from stratagp.models.shallow import sparse
from stratagp.parameters import Gaussian, unwrap
from tests.helpers import smooth_problem

pytestmark = pytest.mark.usefixtures("float64")


def sparse_model(Z, noise):
    parts = sg.kernels.RBF([1.0, 2.0], 1.3), sg.means.Constant(0.1), sg.likelihoods.Gaussian(noise)
    return sg.models.SparseGP(layers.InducingPoints(Z), *parts)


def plain_objective(model, data):
    terms = model.terms(data)
    root = jnp.linalg.cholesky(model.inducing.jittered(model.kernel, sparse.JITTER)[0])
    A = jax.scipy.linalg.solve_triangular(root, terms.Kuf, lower=True)
    psi2 = jnp.einsum("in,np,jn->pij", A, terms.precision, A)
    statistics = layers.Statistics(psi2, A @ terms.weighted_targets, terms.constant)
    return layers.collapsed_bound(statistics, data.pattern)


@pytest.mark.parametrize(("points", "noise", "tolerance"), [(8, 0.1, 1e-9), (256, 6e-6, 1e-3)])
def test_two_passes_give_the_gradient_of_plain_autodiff(points, noise, tolerance, rng):
    X, y = smooth_problem(2500, noise=noise**0.5)
    Y = np.column_stack([y, np.where(rng.random(2500) < 0.3, np.nan, -y)])
    model, data = sparse_model(X[:points], noise), sg.Data.of(X, Y, rng.uniform(0.5, 1, 2500))
    ours, plain = (
        jax.jit(jax.value_and_grad(objective, (0, 1)))(model, data)
        for objective in (sg.models.SparseGP.objective, plain_objective)
    )
    np.testing.assert_allclose(ours[0], plain[0], rtol=tolerance / 1000)
    for found, expected in zip(jax.tree.leaves(ours[1]), jax.tree.leaves(plain[1]), strict=True):
        np.testing.assert_allclose(
            found, expected, atol=tolerance * max(np.abs(expected).max(), 100)
        )


def test_statistics_add_over_rows():
    X, y = smooth_problem(64)
    model, data = sparse_model(X[:5], 0.1), sg.Data.of(X, y)
    halves = [model.statistics(data.take(part)) for part in (slice(32), slice(32, None))]
    for whole, *parts in zip(model.statistics(data), *halves, strict=True):
        np.testing.assert_allclose(whole, sum(parts))


def test_memory_grows_by_no_more_than_a_copy_of_the_rows():
    def temporary_bytes(rows):
        X, y = smooth_problem(rows)
        gradient = jax.jit(jax.grad(sg.models.SparseGP.objective))
        compiled = gradient.lower(sparse_model(X[:64], 0.1), sg.Data.of(X, y)).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    # A row is 5 numbers; its share of Kuf would be 64.
    assert temporary_bytes(2**17) - temporary_bytes(2**12) <= 5 * 8 * (2**17 - 2**12)


@pytest.mark.parametrize("roots", [1, 3])
def test_layer_marginals_and_kl_equal_the_dense_formulas(roots, rng):
    X, Z, kernel = rng.normal(size=(6, 2)), rng.normal(size=(5, 2)), sg.kernels.Matern32(1.0, 2.0)
    q = Gaussian(rng.normal(size=(5, 3)), np.triu(rng.normal(size=(roots, 5, 5))))
    layer = layers.SparseLayer(kernel, layers.InducingPoints(Z), q, scale=np.array([1.0, 2.0, 3.0]))
    A = np.linalg.solve(np.linalg.cholesky(kernel.gram(Z) + 2e-6 * np.eye(5)), kernel.cross(Z, X))
    S = np.broadcast_to(q.root @ q.root.mT, (3, 5, 5))
    variance = 2 + np.einsum("in,dij,jn->nd", A, S - np.eye(5), A)
    for found in (layer.marginals(X), layer.condition().marginals(X)):
        np.testing.assert_allclose(found, (A.T @ q.mean * [1, 2, 3], variance * [1, 4, 9]))
    kl = np.trace(S, axis1=1, axis2=2) + np.sum(q.mean**2, axis=0) - 5 - np.linalg.slogdet(S)[1]
    np.testing.assert_allclose(layer.kl(), kl.sum() / 2)


def test_inducing_points_are_distinct_and_ignore_irrelevant_columns(rng):
    assert len(unwrap(layers.InducingPoints.among(np.tile(np.eye(3), (9, 1)), 10)).Z) == 3
    Z = unwrap(layers.InducingPoints.among(rng.random((400, 2)), 20, np.array([1.0, 0.0]))).Z
    assert np.diff(np.sort(Z[:, 0])).max() < 0.1
