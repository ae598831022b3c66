import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.gaussian_process import kernels as reference

from stratagp import kernels
from stratagp.kernels.periodic import strongest_period
from stratagp.parameters import unwrap
from stratagp.parts import Scales
from tests.helpers import concrete_subclasses

ARD = np.array([0.7, 1.5, 2.0])
X = np.random.default_rng(0).normal(size=(7, 3))
X[-1] = X[0]

CASES = [
    (kernels.RBF(ARD, 2.0), 2 * reference.RBF(ARD)),
    (kernels.Matern12(ARD, 2.0), 2 * reference.Matern(ARD, nu=0.5)),
    (kernels.Matern32(ARD, 2.0), 2 * reference.Matern(ARD, nu=1.5)),
    (kernels.Matern52(ARD, 2.0), 2 * reference.Matern(ARD, nu=2.5)),
    (kernels.RationalQuadratic(1.3, 2.0, 0.8), 2 * reference.RationalQuadratic(1.3, 0.8)),
    (kernels.Periodic(1.7, 0.9, 2.0, columns=0), 2 * reference.ExpSineSquared(0.9, 1.7)),
    (kernels.Linear(0.5), 0.5 * reference.DotProduct(0)),
    (kernels.Constant(2.0), reference.ConstantKernel(2.0)),
    (kernels.White(2.0), reference.WhiteKernel(2.0)),
    (kernels.RBF(ARD) + kernels.Linear(0.2), reference.RBF(ARD) + 0.2 * reference.DotProduct(0)),
    (kernels.RBF(ARD) * kernels.Matern32(2.0), reference.RBF(ARD) * reference.Matern(2.0, nu=1.5)),
]
every_kernel = pytest.mark.parametrize(
    ("kernel", "expected"), CASES, ids=[type(kernel).__name__ for kernel, _ in CASES]
)


def test_no_kernel_is_left_out():
    assert {type(kernel) for kernel, _ in CASES} == concrete_subclasses(kernels.Kernel)


@every_kernel
def test_values(kernel, expected):
    seen = X if kernel.columns is None else X[:, kernel.columns]
    np.testing.assert_allclose(kernel.gram(X), expected(seen), atol=1e-12)
    np.testing.assert_allclose(kernel.cross(X, X), expected(seen, seen), atol=1e-12)
    np.testing.assert_allclose(kernel.diagonal(X), expected.diag(seen))


@every_kernel
def test_gradient_equals_finite_differences_with_a_repeated_row(kernel, expected, float64):
    def total(step):
        return jnp.sum(jnp.sin(jax.tree.map(lambda v: v * (1 + step), unwrap(kernel)).gram(X)))

    function = jax.jit(jax.value_and_grad(total))
    difference = (function(1e-6)[0] - function(-1e-6)[0]) / 2e-6
    np.testing.assert_allclose(function(0.0)[1], difference, rtol=1e-6)


@every_kernel
def test_random_features_average_to_the_kernel(kernel, expected, float64):
    features = jax.vmap(lambda key: kernel.features(X, key))
    phi = np.hstack(jax.jit(features)(jax.random.split(jax.random.key(0), 200)))
    np.testing.assert_allclose(phi @ phi.T / phi.shape[1], kernel.cross(X, X), atol=0.06)


@pytest.mark.parametrize("kind", [type(kernel) for kernel, _ in CASES[:-2]])
def test_the_start_follows_the_units(kind, rng):
    inputs, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    changed = inputs * [1e6, 1e-6] + [1e9, 0]
    plain = kind().initialise(Scales.of(inputs, y)).gram(inputs)
    scaled = kind().initialise(Scales.of(changed, 1000 * y + 5)).gram(changed)
    np.testing.assert_allclose(np.asarray(scaled) / 1e6, plain, atol=1e-8)


@pytest.mark.parametrize(("kind", "curvature"), [(kernels.Matern32, 3), (kernels.Matern52, 5 / 3)])
def test_matern_curvature_at_zero_distance(kind, curvature, float64):
    def k(a, b):
        return kind(1.0, 1.0).cross(a.reshape(1, 1), b.reshape(1, 1))[0, 0]

    np.testing.assert_allclose(jax.jit(jax.grad(jax.grad(k), 1))(0.3, 0.3), curvature)


def test_a_kernel_of_two_points_is_a_few_lines():
    class Cauchy(kernels.Kernel):
        width: float = 2.0

        def pair(self, a, b):
            return 1 / (1 + jnp.sum((a - b) ** 2) / self.width**2)

    started = Cauchy().initialise(Scales.of(X, X[:, 0]))
    np.testing.assert_allclose(started.gram(X), reference.RationalQuadratic(2**0.5, 1.0)(X))


def test_unknown_columns_are_named():
    with pytest.raises(ValueError, match="column 5"):
        kernels.RBF(columns=[0, 5]).gram(X)


def test_the_period_starts_at_the_season_despite_a_trend(rng):
    x = np.sort(rng.uniform(0, 240, 300))
    y = np.sin(2 * np.pi * x / 12) + x**2 / 1000 + 0.3 * rng.normal(size=300)
    assert strongest_period(x, y) == pytest.approx(12, rel=0.005)


def test_repr_reads_like_the_constructor():
    kernel = (kernels.RBF(2.0, columns="age") + kernels.White()) * kernels.Constant(3.0)
    assert repr(kernel) == "(RBF(columns=('age',), lengthscale=2) + White()) * Constant(variance=3)"
