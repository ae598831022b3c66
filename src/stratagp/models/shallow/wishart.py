"""The generalised Wishart process of Wilson and Ghahramani (2011), with a sparse layer."""

import math
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from stratagp.data import Data
from stratagp.kernels.base import Points
from stratagp.layers import Process, SparseLayer
from stratagp.models.base import Model
from stratagp.numerics.linalg import add_diagonal
from stratagp.numerics.quadrature import normal_points
from stratagp.parameters import Value, formula
from stratagp.registry import register

DRAWS = 256  # of F, in a prediction


@register
class WishartNoise(eqx.Module):
    """y ~ N(level, A F Fᵀ Aᵀ + diag(floor)), where F is a row's latent values as a matrix."""

    level: Value
    factor: Value  # A, of which the lower triangle counts
    floor: Value

    def covariance(self, f: Array) -> Float[Array, "d d"]:
        root = jnp.tril(self.factor) @ f.reshape(len(self.level), -1)
        return add_diagonal(root @ root.T, self.floor)

    def log_prob(self, y: Array, seen: Array, f: Array) -> Array:
        """ln p(y | f) of the `seen` entries, by elimination, which vectorises over rows."""
        matrix, residual = self.covariance(f), y - self.level

        def eliminate(state: tuple[Array, Array], at: Array) -> tuple[Any, Array]:
            matrix, residual = state
            pivot, gain = matrix[at, at], seen[at] * matrix[at] / matrix[at, at]
            term = jnp.log(2 * math.pi * pivot) + residual[at] ** 2 / pivot
            return (matrix - jnp.outer(gain, matrix[at]), residual - gain * residual[at]), term

        terms = jax.lax.scan(eliminate, (matrix, residual), jnp.arange(len(y)))[1]
        return -(terms @ seen) / 2


@register
class WishartGP(Model):
    """Targets whose covariance is a product of Gaussian processes."""

    layer: SparseLayer
    noise: WishartNoise

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        """An unbiased estimate of the bound, from a mirrored pair of draws of F for each row."""
        if key is None:
            raise ValueError("the Wishart process's bound is estimated by sampling: give a key")
        (mean, variance), weights = self.layer.marginals(data.X), data.output_weights
        shift = jnp.sqrt(variance) * jax.random.normal(key, mean.shape)
        each = jax.vmap(jax.vmap(self.noise.log_prob), (None, None, 0))
        terms = each(data.y, 1.0 * (weights > 0), jnp.stack([mean + shift, mean - shift]))
        return terms.mean(axis=0) @ weights.max(axis=1) - self.layer.kl()

    @formula
    def condition(self, data: Data | None = None) -> Any:
        points = normal_points(DRAWS, self.layer.q.mean.shape[1])
        return WishartPosterior(self.layer.condition(), self.noise, points)


@register
class WishartPosterior(eqx.Module):
    process: Process
    noise: WishartNoise
    points: Any  # (draws, latents), shared by all rows

    def _covariances(self, mean: Array, variance: Array) -> Float[Array, "draws d d"]:
        return jax.vmap(self.noise.covariance)(mean + jnp.sqrt(variance) * self.points)

    def _log_prob(self, mean: Array, variance: Array, y: Array) -> Array:
        draws, seen = mean + jnp.sqrt(variance) * self.points, 1.0 * ~jnp.isnan(y)
        each = jax.vmap(self.noise.log_prob, (None, None, 0))
        terms = each(jnp.where(seen, y, self.noise.level), seen, draws)
        return jax.nn.logsumexp(terms) - math.log(len(terms))

    @formula
    def covariances(self, X: Points) -> Float[Array, "n draws d d"]:
        """Equally probable values of Σ at each row."""
        return jax.vmap(self._covariances)(*self.process.marginals(X))

    @formula
    def log_prob(self, X: Points, Y: Array) -> Float[Array, " n"]:
        return jax.vmap(self._log_prob)(*self.process.marginals(X), Y)

    @formula
    def filter(self, X: Points, Y: Array) -> tuple[Float[Array, "n d d"], Float[Array, " n"]]:
        """E Σ and ln p(y) of each row given the rows before it, by assumed density filtering.

        As in training, the entries of F share one covariance between the rows.
        """
        means, (covariance,) = replace(self.process, pattern=(0,)).joint(X)

        def absorb(belief: tuple[Array, Array], row: tuple[Array, Array]) -> tuple[Any, Any]:
            (means, covariance), (at, y) = belief, row
            mean, column, variance = means[at], covariance[at], covariance[at, at] + 1e-300
            log_prob, (slope, bend) = jax.value_and_grad(self._log_prob, (0, 1))(mean, variance, y)
            shrink = jnp.clip((slope @ slope - 2 * bend) / len(slope), 0, 0.99 / variance)
            belief = (
                means + jnp.outer(column, slope),
                covariance - shrink * jnp.outer(column, column),
            )
            return belief, (self._covariances(mean, variance).mean(axis=0), log_prob)

        return jax.lax.scan(absorb, (means, covariance), (jnp.arange(len(X)), Y))[1]
