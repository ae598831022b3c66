"""Rules that turn an expectation into a weighted sum."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import ndtri

_HERMITE_POINTS = {1: 24, 2: 12, 3: 8}


@functools.cache
def normal_rule(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights for N(0, I): Gauss-Hermite, or quasi-random above three dimensions."""
    if dimensions not in _HERMITE_POINTS:
        points = normal_points(256, dimensions)
        return points, np.full(len(points), 1 / len(points))
    return hermite_rule(*[_HERMITE_POINTS[dimensions]] * dimensions)


@functools.cache
def hermite_rule(*counts: int) -> tuple[np.ndarray, np.ndarray]:
    """The Gauss-Hermite rule for N(0, I) with this many nodes along each dimension."""
    nodes, weights = zip(*map(np.polynomial.hermite_e.hermegauss, counts), strict=True)
    points = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, len(counts))
    product = functools.reduce(np.multiply.outer, weights).ravel()
    return points, product / product.sum()


def normal_points(count: int, dimensions: int) -> np.ndarray:
    """Fixed, evenly spread draws of N(0, I), each coordinate with mean 0 and variance 1 exactly."""
    from scipy.stats import qmc

    half = qmc.Sobol(dimensions, rng=0).random(count // 2)
    ranks = np.concatenate([half, 1 - half]).argsort(axis=0).argsort(axis=0)
    points = ndtri((ranks + 0.5) / count)
    if 4 * dimensions > count:
        return points / points.std(axis=0)
    # With enough points the coordinates can be made exactly uncorrelated as well.
    left, _, right = np.linalg.svd(points, full_matrices=False)
    return left @ right * np.sqrt(count)


def gamma_rule(shape: Array | float, count: int) -> tuple[Array, Array]:
    """Points and log weights for Gamma(shape, rate=shape), reaching far into its left tail.

    Student's t, and the spectra of the Matérn and rational quadratic kernels, are mixtures of
    Gaussians over this distribution. The rule is the trapezoid rule in t, with ln g ∝ sinh t.
    """
    t = jnp.linspace(-4.2, 2.4, count)
    log_g = jnp.sinh(t) / jnp.sqrt(shape + 0.25)
    log_weights = shape * (log_g - jnp.exp(log_g)) + jnp.log(jnp.cosh(t))
    return jnp.exp(log_g), jax.nn.log_softmax(log_weights)
