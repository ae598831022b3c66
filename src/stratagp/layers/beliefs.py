"""Forms of q(X), the belief about each row's latent values."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import Data
from stratagp.layers.psi import Normals
from stratagp.parameters import Parameter, Value
from stratagp.registry import register


def row_weights(data: Data) -> Array:
    return data.weights.max(axis=1)


class Belief(eqx.Module):
    """A Gaussian posterior over each row's latent input."""

    @abc.abstractmethod
    def infer(self, data: Data, key: Array | None = None) -> tuple[Normals, Array]:
        """Each row's marginal, and the divergence of the whole from its prior."""


@register
class Free(Belief):
    """A mean and a variance for each row and dimension, under the prior N(0, I).

    A `floating` prior takes the rows' own centre and spread instead. Where lengthscales can follow,
    that is the same bound at its best origin and scale, which steps would be slow to find.
    """

    mean: Value
    variance: Value
    floating: bool = eqx.field(default=False, static=True)

    @staticmethod
    def at(x: Normals, floating: bool = False) -> "Free":
        """Ready to train. A mean's unit is its standard deviation, which evens out the slopes."""
        variance = np.clip(x.variance, 1e-8, 1e4)
        return Free(
            Parameter(x.mean, unit=np.sqrt(variance), role="local"),
            Parameter(variance, bounds=(1e-8, 1e4), role="local"),
            floating,
        )

    def infer(self, data: Data, key: Array | None = None) -> tuple[Normals, Array]:
        x, weights = Normals(self.mean, self.variance), row_weights(data)
        return x, weights @ x.kl(x.pooled(weights) if self.floating else None)


@register
class Points(Belief):
    """Point estimates under the prior N(0, I)."""

    mean: Value

    def infer(self, data: Data, key: Array | None = None) -> tuple[Normals, Array]:
        weights = row_weights(data)
        squares = weights @ self.mean**2 / weights.sum()
        # The prior alone would shrink points and lengthscales together without end. The logarithm
        # holds each dimension at a mean square of 1.
        cost = weights.sum() * jnp.sum(squares - jnp.log(squares + 1e-12) + np.log(2 * np.pi)) / 2
        return Normals(self.mean, jnp.zeros_like(self.mean)), cost


@register
class Recognition(Belief):
    """Means and log variances from `data.X`, by a linear map plus one hidden layer."""

    inner: Value  # (inputs + 1, units)
    outer: Value  # (inputs + 1 + units, 2 × dimensions)
    blur: Value = 0.0  # the standard deviation of the noise that training adds to the inputs

    def features(self, X: Array) -> Array:
        X = jnp.hstack([X, jnp.ones((len(X), 1))])
        return jnp.hstack([X, jnp.tanh(X @ self.inner)])

    def __call__(self, X: Array) -> Normals:
        mean, log_variance = jnp.split(self.features(X) @ self.outer, 2, axis=1)
        return Normals(mean, jnp.exp(log_variance.clip(-18, 2)))

    def infer(self, data: Data, key: Array | None = None) -> tuple[Normals, Array]:
        noise = 0.0 if key is None else self.blur * jax.random.uniform(key, data.X.shape, minval=-1)
        x = self(data.X + 3**0.5 * noise)
        return x, row_weights(data) @ x.kl()

    @staticmethod
    def imitating(X: np.ndarray, x: Normals, blur: float, units: int, seed: int) -> "Recognition":
        """Random hidden units, and the ridge regression from them to a belief about these rows."""
        rng, width = np.random.default_rng(seed), X.shape[1] + 1
        scale = (1 + np.mean(X**2) * width) ** -0.5
        inner = rng.normal(scale=scale, size=(width, units))
        rows = np.resize(np.arange(len(X)), max(len(X), 8 * (width + units)))
        blurred = X[rows] + blur * rng.normal(size=(len(rows), width - 1))
        F = np.asarray(Recognition(inner, None).features(blurred))
        targets: Any = np.hstack([x.mean, np.log(x.variance)])[rows]
        outer = np.linalg.solve(F.T @ F + 1e-4 * len(F) * np.eye(F.shape[1]), F.T @ targets)
        unit = np.sqrt(np.append(x.variance.mean(axis=0), np.ones(x.mean.shape[1])) / F.shape[1])
        return Recognition(Parameter(inner, unit=scale), Parameter(outer, unit=unit), blur)
