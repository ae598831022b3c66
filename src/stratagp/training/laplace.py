"""The parameters' posterior as an unbounded density; its Laplace approximation, and a grid."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.optimize import minimize
from scipy.special import softmax

from stratagp.numerics.quadrature import normal_points
from stratagp.parameters import move, step_limits
from stratagp.training.progress import FitError, Loss, Progress

DRAWS = 1024
GRID_PARAMETERS = 3
_WIDEST = 2.0  # the standard deviation, in steps, of a direction in which the loss is flat


class Density(eqx.Module):
    """exp(−loss) over points u, which are the parameters' steps with the bounds rounded off."""

    loss: Loss = eqx.field(static=True)
    parameters: Any
    data: Any
    limits: Any

    @staticmethod
    def of(loss: Loss, parameters: Any, data: Any) -> "Density":
        return Density(loss, parameters, data, step_limits(parameters).clip(-1e3, 1e3))

    def steps(self, u: Array) -> Array:
        low, high = self.limits
        return low + jax.nn.softplus(u - low) - jax.nn.softplus(u - high)

    def __call__(self, u: Array) -> Array:
        low, high = self.limits
        stretch = jax.nn.log_sigmoid(u - low) + jax.nn.log_sigmoid(high - u)
        value = stretch.sum() - self.loss(move(self.parameters, self.steps(u)), self.data, None)
        return jnp.where(jnp.isnan(value), -jnp.inf, value)


class Draws(NamedTuple):
    """Equally weighted points, and for a sampler each coordinate's R-hat and effective size."""

    points: np.ndarray
    r_hat: np.ndarray | None = None
    effective: np.ndarray | None = None


class Peak(NamedTuple):
    """A Gaussian over u: the points centre + root z."""

    centre: np.ndarray
    root: np.ndarray

    def at(self, z: Any) -> Any:
        return self.centre + z @ self.root.T


Method = Callable[[Density, Peak, int, Progress], Draws]  # the third argument is a seed


@jax.jit
def _value_and_slope(density: Density, u: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(density)(u)


@jax.jit
def _values(density: Density, points: Array) -> Array:
    return jax.lax.map(density, points)


def find_peak(density: Density) -> Peak:
    """The mode, with the curvature there from differences of the gradient."""
    evaluate, size = functools.partial(_value_and_slope, density), density.limits.shape[1]
    if not np.isfinite(level := float(evaluate(np.zeros(size))[0])):
        raise FitError

    def loss(u: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = map(np.asarray, evaluate(u))
        return (level - value, -slope) if np.isfinite(value + slope.sum()) else (1e3, 0 * u)

    centre = minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", tol=1e-6).x
    hessian = np.array([loss(centre + h)[1] - loss(centre - h)[1] for h in 1e-4 * np.eye(size)])
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 4e-4)
    # The symmetric root, which unlike the eigenvectors has no arbitrary signs.
    return Peak(centre, directions / np.sqrt(curvatures.clip(_WIDEST**-2)) @ directions.T)


def laplace(density: Density, peak: Peak, seed: int, progress: Progress) -> Draws:
    return Draws(peak.at(normal_points(DRAWS, len(peak.centre))))


def grid(density: Density, peak: Peak, seed: int, progress: Progress) -> Draws:
    """The trapezoid rule along the peak's axes, with spacings that grow out to 13 of its widths."""
    size = len(peak.centre)
    if size > GRID_PARAMETERS:
        raise ValueError(
            f"a grid takes up to {GRID_PARAMETERS} parameters, and this model has {size}: "
            "fix some, or use 'laplace' or 'nuts'"
        )
    axis = np.linspace(-2.6, 2.6, (61, 25, 15)[size - 1])
    t = np.stack(np.meshgrid(*[axis] * size), axis=-1).reshape(len(axis), -1, size)
    points, log_masses = peak.at(2 * np.sinh(t)), np.log(np.cosh(t)).sum(axis=2)
    for at, plane in enumerate(points):
        log_masses[at] += np.asarray(_values(density, plane))
        progress.update(at * len(plane))
    masses = np.cumsum(softmax(log_masses.ravel()))
    chosen = np.searchsorted(masses, (np.arange(DRAWS) + 0.5) / DRAWS)
    return Draws(points.reshape(-1, size)[chosen])
