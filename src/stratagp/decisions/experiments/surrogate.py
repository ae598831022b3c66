"""An exact GP on the unit cube that is quick to fit again after every run.

Its parameters are one flat vector θ, so that a fit can start from the last and a call costs
microseconds. Rows are padded to a few sizes, so growing data seldom compile anything.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import Data
from stratagp.kernels import Blend
from stratagp.layers import Process
from stratagp.likelihoods import Gaussian
from stratagp.means import Constant
from stratagp.models import ExactGP
from stratagp.numerics.chunks import map_rows, pad_rows, padded_size
from stratagp.numerics.scope import outermost_jit
from stratagp.parameters import Parameter
from stratagp.training import descend

CHUNK = 128
# After the log lengthscales: log variance, log noise, log roughness, level and bend.
_BOUNDS = np.array([[-4, -22, -14, -10, -12], [9, 1, 7, 10, 30]], float)
_START = np.array([0, -6, 0, 0, 0.1])
_STDS = np.array([1.5, np.inf, 3, 1, 3])  # of their normal priors around zero


def bent(u: Any, bend: Any, xp: Any = np) -> Any:
    """A monotone map of [0, 1] onto itself, whose slope falls by `bend` e-folds along it.

    Above zero it is the logarithm of a distance above a floor, and below zero one under a ceiling.
    """
    safe = xp.where(bend == 0, 1.0, bend)
    return xp.where(bend == 0, u, xp.log1p(xp.expm1(safe) * u) / safe)


def _log_slope(u: Any, bend: Any, xp: Any = np) -> Any:
    safe = xp.where(bend == 0, 1.0, bend)
    return xp.where(bend == 0, 0, xp.log(xp.expm1(safe) / safe / (1 + xp.expm1(safe) * u)))


def model_of(theta: Any) -> ExactGP:
    lengthscale, (variance, noise, roughness) = jnp.exp(theta[:-5]), jnp.exp(theta[-5:-2])
    return ExactGP(Blend(lengthscale, variance, roughness), Constant(theta[-2]), Gaussian(noise))


def _usual_lengthscale(width: int) -> float:
    return math.log(math.sqrt(width) / 4)


def _log_prior(theta: Array) -> Array:
    """Lengthscales follow Student's t around their centre, so an input must earn a difference."""
    logs, noise = theta[:-5], theta[-4]
    apart = 2 * jnp.sum(jnp.log1p((logs - logs.mean()) ** 2 / 1.47))  # 3 degrees, scale 0.7
    centre = (logs.mean() - _usual_lengthscale(len(logs))) ** 2 / 0.98  # normal, std 0.7
    return -apart - centre - jnp.sum((theta[-5:] / _STDS) ** 2) / 2 - 4 * jnp.exp(noise)


def loss(theta: Array, X: Array, columns: Array) -> Array:
    """Minus the log posterior. The columns are values scaled to [0, 1], the same, and weights.

    The second has the extremes moved in: they sit on the ends of the warp whatever it is, and their
    slopes would reward an ever sharper bend.
    """
    u, inner, weights = columns.T[..., None]
    z, count = bent(u, theta[-1], jnp), weights.sum()
    z -= jnp.sum(weights * z) / count
    unit = jnp.sqrt(jnp.sum(weights * z**2) / count + 1e-300)
    jacobian = jnp.sum(weights * _log_slope(inner, theta[-1], jnp)) - count * jnp.log(unit)
    evidence = model_of(theta).objective(Data(X, z / unit, weights, 0.0, (0,)))
    return -evidence - jacobian - _log_prior(theta)


def _loss_and_slope(theta: Array, X: Array, columns: Array) -> Array:
    return jnp.append(*jax.value_and_grad(loss)(theta, X, columns))


def _condition(theta: Array, X: Array, columns: Array) -> Process:
    return model_of(theta).condition(Data(X, columns[:, :1], columns[:, 1:], 0.0, (0,))).process


def _marginals(form: Any, leaves: list[Array], X: Array) -> Array:
    process = jax.tree.unflatten(form, leaves)
    mean, variance = process.marginals(X)
    return jnp.hstack([mean, jnp.sqrt(variance + 1e-14 * process.kernel.variance)])


def _covariance(process: Process, A: Array, B: Array) -> Array:
    white_a, white_b = (
        process.whitener[0] @ process.inducing.Kuf(process.kernel, X) for X in (A, B)
    )
    return process.kernel.cross(B, A) - white_b.T @ white_a


def padded(X: np.ndarray, *columns: Any) -> tuple[np.ndarray, np.ndarray]:
    """X, and these columns side by side with zeros in the padding."""
    size = 64 if len(X) <= 64 else 64 * -(-padded_size(len(X)) // 64)
    table = np.column_stack(np.broadcast_arrays(*columns))
    return pad_rows(X, size), np.pad(table, [(0, size - len(X)), (0, 0)])


@dataclass(frozen=True)
class Warp:
    """From values to the standardised latent scale and back. It is straight beyond their range."""

    low: float
    span: float
    bend: float
    centre: float = 0.0
    unit: float = 1.0

    @staticmethod
    def of(y: np.ndarray, bend: float) -> "Warp":
        warp = Warp(y.min(), np.ptp(y) or abs(y[0]) or 1.0, bend)
        return replace(warp, centre=warp(y).mean(), unit=warp(y).std() or 1.0)

    def __call__(self, y: Any) -> Any:
        u = (y - self.low) / self.span
        inside = np.clip(u, 0, 1)
        z = bent(inside, self.bend) + (u - inside) * np.exp(_log_slope(inside, self.bend))
        return (z - self.centre) / self.unit

    def inverse(self, latent: Any) -> Any:
        z = self.centre + self.unit * latent
        inside = np.clip(z, 0, 1)
        u = np.expm1(self.bend * inside) / np.expm1(self.bend) if self.bend else inside
        return self.low + self.span * (u + (z - inside) / np.exp(_log_slope(u, self.bend)))


@dataclass(frozen=True)
class Surrogate:
    """Use it inside `precision()`. Means and standard deviations are on the latent scale."""

    theta: np.ndarray
    warp: Warp
    X: np.ndarray
    z: np.ndarray
    weights: np.ndarray

    @staticmethod
    def fit(
        X: np.ndarray, y: np.ndarray, last: Any = None, *, warped: bool, afresh: bool, noisy: bool
    ) -> "Surrogate":
        """From the `last` θ if there is one, and with `afresh` from the default start too."""
        width, span = X.shape[1], np.ptp(y)
        start = np.append(np.full(width, _usual_lengthscale(width)), _START)
        start[-1] *= warped
        if not span:
            return Surrogate.given(start, X, y)
        u = (y - y.min()) / span
        inner = np.clip(u, *np.sort([u[u > 0].min(), u[u < 1].max()]))
        bounds = np.hstack([np.tile([[-6.0], [6.0]], width), _BOUNDS])
        bounds[:, -1] *= warped
        rows = jax.device_put(padded(X, u, inner, 1.0))
        slopes = outermost_jit(_loss_and_slope, brief=False, soon=True)

        # Under known noise the prior is flat in its size, and otherwise leans towards none.
        lean = (0.5 if noisy else -0.1) * (np.arange(len(start)) == width + 1)

        def trained(theta: np.ndarray) -> tuple[float, np.ndarray]:
            def evaluate(steps: np.ndarray) -> tuple[Any, Any]:
                both = np.asarray(slopes(theta + steps, *rows))
                return both[0] - lean @ (theta + steps), both[1:] - lean

            parameter = Parameter(theta, bounds=bounds, unit=1.0)
            found = descend(evaluate, parameter, len(y), tolerance=2e-3, max_steps=60)
            if found.status == "interrupted":
                raise KeyboardInterrupt
            return found.loss, found.parameters.value.clip(*bounds)

        # The last θ may have an input switched off, which no slope would bring back.
        starts = [start] * (last is None or afresh)
        if last is not None:
            starts.append(np.array(last))
            starts[-1][-1] = (last[-1] or start[-1]) * warped
        return Surrogate.given(min(map(trained, starts), key=lambda each: each[0])[1], X, y)

    @staticmethod
    def given(theta: np.ndarray, X: np.ndarray, y: np.ndarray) -> "Surrogate":
        warp = Warp.of(y, theta[-1])
        return Surrogate(theta, warp, X, warp(y), np.ones(len(y)))

    @functools.cached_property
    def process(self) -> Process:
        return outermost_jit(_condition, brief=True)(
            self.theta, *padded(self.X, self.z, self.weights)
        )

    @property
    def lengthscale(self) -> np.ndarray:
        return np.exp(self.theta[:-5])

    @property
    def noise(self) -> float:
        return math.exp(self.theta[-4])

    @functools.cached_property
    def _flat_marginals(self) -> Callable[[np.ndarray], Array]:
        """A search calls this so often that taking the process apart each time would show."""
        leaves, form = jax.tree.flatten(self.process)
        return functools.partial(outermost_jit(_marginals, 0, brief=False), form, leaves)

    def marginals(self, X: np.ndarray) -> np.ndarray:
        """Mean and standard deviation, as two rows."""
        chunks = pad_rows(X, len(X) + -len(X) % CHUNK).reshape(-1, CHUNK, X.shape[1])
        return np.concatenate(list(map(self._flat_marginals, chunks)))[: len(X)].T

    def covariance(self, X: np.ndarray, others: np.ndarray) -> np.ndarray:
        chunk = functools.partial(outermost_jit(_covariance, brief=False), self.process, others)
        return map_rows(chunk, X, size=CHUNK)

    def path(self, seed: int) -> Callable[[np.ndarray], np.ndarray]:
        chunk = functools.partial(self.process.path, jax.random.key(seed))
        return lambda X: map_rows(chunk, X, size=CHUNK)[:, 0]

    def believing(self, X: np.ndarray) -> "Surrogate":
        """As if these runs had returned their predicted values, with next to no noise."""
        if not len(X):
            return self
        believed = self.marginals(X)[0]
        weights = np.append(self.weights, np.full(len(X), max(1.0, min(100.0, self.noise * 1e6))))
        return replace(
            self, X=np.vstack([self.X, X]), z=np.append(self.z, believed), weights=weights
        )
