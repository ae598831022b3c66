from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import kernels as reference
from sklearn.metrics.pairwise import haversine_distances
from sklearn.mixture import GaussianMixture

from stratagp import kernels, layers, operators
from stratagp.kernels.periodic import strongest_period
from stratagp.models.fields.functionals import Functionals, Operated
from stratagp.parameters import unwrap
from stratagp.parts import Scales
from tests.helpers import concrete_subclasses

ARD = np.array([0.7, 1.5, 2.0])
X = np.random.default_rng(0).normal(size=(7, 3))
X[-1] = X[0]
X[:, 2] = [0, 1, 1, 0, 1, 0, 0]  # also serves as an output's number
MIXTURE = GaussianMixture(2, reg_covar=0.3, random_state=0).fit(X)
FREQUENCIES, STRETCH = np.array([[0.1, 0.2, 0.3], [0.5, 0.0, -0.2]]), np.array([[0.5, -0.3, 0.2]])


class Formula:
    """A reference kernel from a function of two points."""

    def __init__(self, pair):
        self.pair = pair

    def __call__(self, A, B=None):
        return np.array([[self.pair(a, b) for b in (A if B is None else B)] for a in A])

    def diag(self, A):
        return np.diag(self(A))


def spectral(a, b):
    envelopes = np.exp(-np.sum((a - b) ** 2 / np.array([ARD, 2 * ARD]) ** 2, axis=1) / 2)
    return (envelopes * np.cos(2 * np.pi * FREQUENCIES @ (a - b))) @ [1.0, 0.5]


def paciorek(correlation, a, b):
    A, B = (np.diag((ARD * np.exp(STRETCH[0] * np.exp(-x @ x / 2))) ** 2) for x in (a, b))
    det, M = np.linalg.det, (A + B) / 2
    r = np.sqrt((a - b) @ np.linalg.solve(M, a - b))
    return 2 * (det(A) * det(B)) ** 0.25 / det(M) ** 0.5 * correlation([[0.0]], [[r]])[0, 0]


def chordal(a, b):
    angle = haversine_distances(np.radians([a[::-1]]), np.radians([b[::-1]]))[0, 0]
    return np.exp(-((2 * 6371.0088 * np.sin(angle / 2) / 200) ** 2) / 2)


def generative(a, b):
    parts = map(stats.multivariate_normal, MIXTURE.means_, MIXTURE.covariances_)
    return 50 * MIXTURE.weights_ @ [part.pdf(a) * part.pdf(b) for part in parts]


def coregional(a, b):
    B = np.outer([1.0, -0.5], [1.0, -0.5]) + np.diag([0.2, 0.3])
    return np.exp(-np.sum((a - b)[:2] ** 2) / 2) * B[int(a[2]), int(b[2])]


def stretched(a, b):
    u = np.arcsinh((np.array([a, b]) - 0.5) / 2) / (2 * np.arcsinh(0.25))
    return np.exp(-np.sum((np.diff(u, axis=0) / ARD) ** 2) / 2)


NETWORKS = layers.Networks(np.zeros(3), np.ones(3), (np.full((1, 4, 2), 0.3), np.ones((1, 3, 1))))
SINES = layers.HilbertBasis(
    np.full(3, -6.0), np.full(3, 12.0), np.array([[1.0, 1, 1], [3, 2, 1]]), 3
)


def neural(a, b):
    hidden = 0.3 * (np.sum([a, b], axis=1) + 1)
    return np.exp(-(np.sum((a - b) ** 2) + np.ptp(2 * hidden / (1 + np.exp(-hidden))) ** 2) / 2)


def fourier(a, b):
    return 2 * np.mean([0.5, 1.5] * np.cos(FREQUENCIES @ ((a - b) / ARD)))


def hilbert(a, b):
    omega = np.pi * SINES.orders / 12
    density = 2 * np.prod(np.sqrt(2 * np.pi) * ARD * np.exp(-((omega * ARD) ** 2) / 2), axis=1)
    return density @ np.prod(np.sin(omega * (a + 6)) * np.sin(omega * (b + 6)) / 6, axis=1)


def autoregressive(a, b):
    low, gap = (np.exp(-np.sum((a - b)[:2] ** 2) / (2 * each**2)) for each in (1, 2))
    return (-1.5) ** (a[2] + b[2]) * low + a[2] * b[2] * 0.3 * gap


def fused(a, b):
    squares = (a - b) ** 2 / 2
    in_f = np.exp(-squares[0]) + 0.2 * (a[0] - 0.5) * (b[0] - 0.5)
    return np.exp(-squares[1:].sum() / 4) * in_f + 0.3 * np.exp(-squares[1:].sum())


def separable(a, b):
    return 0.5 * np.prod((1 + ARD * np.exp(-(((a - b) / 2) ** 2) / 2)) / (1 + ARD))


def arc_cosine(a, b):
    a, b = (np.append(1, (x - 0.5) / ARD) for x in (a, b))
    size = np.linalg.norm(a) * np.linalg.norm(b)
    angle = np.arccos(min(a @ b / size, 1))
    return 0.3 * (0.2 + size * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi)


def graph_matern(a, b):
    K = np.linalg.matrix_power(4 / 1.5**2 * np.eye(3) + [[1, -1, 0], [-1, 2, -1], [0, -1, 1]], -2)
    return 2 * K[int(a[0]), int(b[0])] / np.diag(K).mean()


def convolutional(a, b):
    squares = (a[:, None] - b) ** 2 + (np.arange(3)[:, None] - np.arange(3)) ** 2
    return ARD @ np.exp(-squares / 8) @ ARD / 9


def operated(a, b):
    """The value (output 0) and the slope along the first column (output 1) of an RBF's function."""
    gap, sign = (a - b)[0], b[2] - a[2]
    return np.exp(-np.sum((a - b)[:2] ** 2) / 2) * (sign * gap if sign else 1 - a[2] * gap**2)


SLOPES = Functionals.of([[operators.value], [operators.derivative(0)]], 2)
VARYING = {"stretch": STRETCH, "anchors": np.zeros((1, 3)), "reach": np.ones(3)}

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
    (kernels.Polynomial(2, 2.0, 0.5), reference.DotProduct(2) ** 2 * (0.5 / 16)),
    (kernels.Trend(1, 2.0, 0.5), reference.DotProduct(2) * (0.5 / 4)),
    (kernels.Brownian(0.1, -3.0), Formula(lambda a, b: 0.1 * np.minimum(a + 3, b + 3).sum())),
    (kernels.SpectralMixture(2, FREQUENCIES, [ARD, 2 * ARD], [1.0, 0.5]), Formula(spectral)),
    (
        kernels.Paciorek(kernels.Matern52(ARD, 2.0), **VARYING),
        Formula(partial(paciorek, reference.Matern(nu=2.5))),
    ),
    (kernels.Gibbs(kernels.RBF(ARD, 2.0), **VARYING), Formula(partial(paciorek, reference.RBF()))),
    (kernels.Chordal(kernels.RBF(200.0), columns=[0, 1]), Formula(chordal)),
    (
        kernels.Dictionary([kernels.RBF(ARD), kernels.White()], [2.0, 0.5]),
        2 * reference.RBF(ARD) + reference.WhiteKernel(0.5),
    ),
    (kernels.Generative.of(MIXTURE, variance=50.0), Formula(generative)),
    (kernels.Coregional(kernels.RBF(), [[1.0], [-0.5]], [0.2, 0.3]), Formula(coregional)),
    (Operated(kernels.RBF(), SLOPES), Formula(operated)),
    (kernels.Blend(ARD, 2.0, 3.0), 0.5 * reference.RBF(ARD) + 1.5 * reference.Matern(ARD, nu=2.5)),
    (kernels.Autoregressive((kernels.RBF(), kernels.RBF(2.0, 0.3)), -1.5), Formula(autoregressive)),
    (kernels.Fused(kernels.RBF(2.0), kernels.RBF(1.0, 0.3), slope=0.2, centre=0.5), Formula(fused)),
    (kernels.Separable(2.0, ARD, 0.5), Formula(separable)),
    (kernels.Stretched(kernels.RBF(ARD), 0.5, 2.0), Formula(stretched)),
    (kernels.ArcCosine(1, ARD, 0.3, 0.2, 0.5), Formula(arc_cosine)),
    (
        kernels.GraphMatern.of(
            [[0, 1], [1, 2]], lengthscale=1.5, variance=2, smoothness=2, columns=2
        ),
        Formula(graph_matern),
    ),
    (layers.Convolutional.of((1, 3), base=kernels.RBF(2.0), weights=ARD), Formula(convolutional)),
    (layers.Neural(NETWORKS, kernels.RBF()), Formula(neural)),
    (
        layers.Fourier(kernels.RBF(ARD, 2.0), FREQUENCIES.T, np.zeros(3), np.array([0.5, 1.5])),
        Formula(fourier),
    ),
    (layers.Hilbert(kernels.RBF(ARD, 2.0), SINES, np.outer([-5, 5], np.ones(3))), Formula(hilbert)),
    (kernels.RBF(ARD) + kernels.Linear(0.2), reference.RBF(ARD) + 0.2 * reference.DotProduct(0)),
    (kernels.RBF(ARD) * kernels.Matern32(2.0), reference.RBF(ARD) * reference.Matern(2.0, nu=1.5)),
]
WITHOUT_A_START = kernels.Chordal, kernels.Generative, kernels.Coregional, kernels.Autoregressive
WITHOUT_A_START += kernels.GraphMatern, layers.Convolutional, Operated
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
@pytest.mark.slow
def test_random_features_average_to_the_kernel(kernel, expected, float64):
    if isinstance(kernel, kernels.Paciorek):
        with pytest.raises(NotImplementedError, match="draw jointly"):
            kernel.features(X, jax.random.key(0))
        return
    features = jax.vmap(lambda key: kernel.features(X, key))
    phi = np.hstack(jax.jit(features)(jax.random.split(jax.random.key(0), 200)))
    np.testing.assert_allclose(phi @ phi.T / phi.shape[1], kernel.cross(X, X), atol=0.06)


@pytest.mark.parametrize("kind", [type(k) for k, _ in CASES[:-5] if type(k) not in WITHOUT_A_START])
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


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_the_kernel_of_a_mixture_is_the_product_of_its_densities(kind):
    mixture = GaussianMixture(2, covariance_type=kind, reg_covar=0.1, random_state=0).fit(X)
    density = np.exp(mixture.score_samples(X))
    found = kernels.Generative.of(mixture, variance=1.0, by_component=False).gram(X)
    np.testing.assert_allclose(found, np.outer(density, density))


def test_chordal_distance_crosses_the_date_line_and_refuses_swapped_columns():
    places = np.array([[179.9, 10.0], [-179.9, 10.0], [0.0, 10.0], [0.2, 10.0]])
    gram = np.asarray(kernels.Chordal(kernels.RBF(50.0)).gram(places))
    assert gram[0, 1] == pytest.approx(gram[2, 3])
    with pytest.raises(ValueError, match="longitude and then latitude"):
        kernels.Chordal().initialise(Scales.of(places[:, ::-1], np.arange(4)))
