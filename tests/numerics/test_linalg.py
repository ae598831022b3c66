import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from stratagp.numerics import linalg, waves
from stratagp.numerics.chunks import padded_size
from stratagp.numerics.distance import squared_distances
from stratagp.numerics.quadrature import gamma_rule, normal_rule

pytestmark = pytest.mark.usefixtures("float64")


def plain_inverse_root(K):
    return jnp.linalg.inv(jnp.linalg.cholesky(K))


def plain_unwhiten(K, mean, roots):
    W = plain_inverse_root(K)
    return W.T @ mean, [W.T @ (R @ R.T - jnp.eye(len(K))) @ W for R in roots]


PAIRS = {
    "inverse_root": (lambda K, z, R: linalg.inverse_root(K), lambda K, z, R: plain_inverse_root(K)),
    "log_det_and_quadratic": (
        lambda K, z, R: linalg.log_det_and_quadratic(K, z),
        lambda K, z, R: (jnp.linalg.slogdet(K)[1], jnp.sum(z * jnp.linalg.solve(K, z))),
    ),
    "log_det_and_inverse": (
        lambda K, z, R: linalg.log_det_and_inverse(K),
        lambda K, z, R: (jnp.linalg.slogdet(K)[1], jnp.linalg.inv(K)),
    ),
    "unwhiten": (linalg.unwhiten, plain_unwhiten),
    "column_quadratics": (
        lambda K, z, R: linalg.column_quadratics(K, z),
        lambda K, z, R: jnp.diag(z.T @ K @ z),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_hand_written_derivatives_equal_autodiff(name, rng):
    x, z, roots = np.linspace(0, 1, 12), rng.normal(size=(12, 3)), rng.normal(size=(2, 12, 12))

    def gradient(function):
        def scalar(x, z, roots, jitter):
            K = jnp.exp(-((x[:, None] - x) ** 2)) + jitter * jnp.eye(12)
            leaves = jax.tree.leaves(function(K, z, roots))
            return sum(jnp.vdot(leaf, jnp.cos(jnp.arange(leaf.size))) for leaf in leaves)

        return jax.jit(jax.value_and_grad(scalar, (0, 1, 2)))

    ours, plain = map(gradient, PAIRS[name])
    for jitter, tolerance in ((0.1, 1e-11), (1e-8, 1e-5)):
        results = (jax.tree.leaves(each(x, z, roots, jitter)) for each in (ours, plain))
        for found, expected in zip(*results, strict=True):
            np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


def test_inverse_root_stays_accurate_on_a_nearly_singular_matrix(rng):
    X = rng.normal(size=(400, 3)) / 100
    K = np.exp(-cdist(X, X, "sqeuclidean"))
    root = np.linalg.cholesky(K[:300, :300] + 1e-12 * np.eye(300))
    A = linalg.inverse_root(root @ root.T) @ K[:300, 300:]
    expected = solve_triangular(root, K[:300, 300:], lower=True)
    np.testing.assert_allclose(
        np.sum(A**2, axis=0), np.sum(expected**2, axis=0), atol=1e-11, rtol=0
    )


def test_covariance_root_of_a_singular_matrix():
    root = linalg.covariance_root(np.ones((4, 4)))
    np.testing.assert_allclose(root @ root.T, 1, atol=1e-9)


@pytest.mark.parametrize("width", [1, 5])
def test_distances_survive_a_large_offset(width, rng):
    A, B = (rng.integers(100, size=(rows, width)) + 1.7e9 for rows in (6, 4))
    np.testing.assert_allclose(squared_distances(A, B, 2.0), cdist(A, B, "sqeuclidean") / 4)


@pytest.mark.parametrize("dimensions", [1, 3, 6])
def test_normal_rule_has_the_right_moments(dimensions):
    points, weights = normal_rule(dimensions)
    np.testing.assert_allclose(weights @ points, 0, atol=1e-12)
    np.testing.assert_allclose((points.T * weights) @ points, np.eye(dimensions), atol=1e-12)


@pytest.mark.parametrize("shape", [0.5, 2.0, 50.0])
def test_gamma_rule_has_the_right_moments(shape):
    points, log_weights = gamma_rule(shape, 96)
    moments = [jnp.exp(log_weights) @ points**power for power in (1, 2)]
    np.testing.assert_allclose(moments, [1, 1 + 1 / shape], rtol=1e-5)


def test_padding_uses_few_sizes_and_wastes_little():
    sizes = {rows: padded_size(rows) for rows in range(1, 5000)}
    assert all(rows <= size <= max(rows + 31, 1.125 * rows) for rows, size in sizes.items())
    assert len(set(sizes.values())) < 45


def test_the_quick_sine_and_its_slopes_are_exact_to_rounding(float64, rng):
    x = np.concatenate(
        [np.arange(-8, 9) * np.pi / 2, rng.normal(size=200) * 10.0 ** rng.uniform(-9, 4, 200)]
    )
    found = [waves.sine(x), waves.cosine(x), jax.vmap(jax.grad(jax.grad(waves.sine)))(x)]
    assert np.all(
        np.abs(np.subtract(found, [np.sin(x), np.cos(x), -np.sin(x)])) < 1e-15 * (2 + np.abs(x))
    )
