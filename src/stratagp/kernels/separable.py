"""A kernel for functions that are nearly a sum over their inputs."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.numerics.waves import cosine
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, learned, positive, spread
from stratagp.priors import LogNormal
from stratagp.registry import register


@register
class Separable(Kernel):
    """variance × Π_d (1 + odds_d · exp(−(a_d − b_d)² / 2ℓ_d²)) / (1 + odds_d).

    Multiplied out, it has a term for each set of inputs, and low odds make interactions weak.
    """

    lengthscale: Value = learned(by_column=True)
    odds: Value = learned()
    variance: Value = learned()

    def _cross(self, A: Points, B: Points) -> Array:
        def times(product: Array, column: tuple[Array, ...]) -> tuple[Array, None]:
            a, b, share = column
            return product * (1 + share * jnp.expm1(-((a[:, None] - b) ** 2) / 2)), None

        shares = self.odds / (1 + self.odds) * jnp.ones(A.shape[1])
        columns = (A / self.lengthscale).T, (B / self.lengthscale).T, shares
        return jax.lax.scan(times, jnp.full((len(A), len(B)), self.variance), columns)[0]

    def _diagonal(self, X: Points) -> Array:
        return jnp.full(len(X), self.variance)

    def _features(self, X: Points, key: Array) -> Array:
        # Each input varies in some of the features; rare cases are drawn more often, and weighted.
        (on_key, wave_key, phase_key), shape = jax.random.split(key, 3), (FEATURES, X.shape[1])
        share = self.odds / (1 + self.odds) * jnp.ones(shape[1])
        chance = jnp.clip(share, min(0.5, 1.5 / shape[1]), 1 - min(0.5, 1.5 / shape[1]))
        on = jax.random.bernoulli(on_key, chance, shape)
        weights = jnp.where(on, share / chance, (1 - share) / (1 - chance)).prod(axis=1)
        phases = jax.random.uniform(phase_key, (FEATURES,), maxval=2 * math.pi)
        waves = on * jax.random.normal(wave_key, shape) / self.lengthscale
        return jnp.sqrt(2 * self.variance * weights) * cosine(X @ waves.T + phases)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        unit = spread(scales.X)
        start, bounds = 1.5 * unit * scales.reach, (unit / 1e3, unit * 1e3)
        return {
            "lengthscale": Parameter(start, bounds=bounds, prior=LogNormal(2 * unit, 1.5)),
            "odds": positive(np.full(len(unit), 1 / len(unit))),
            "variance": positive(2 * scales.variance),
        }

    def _relevance(self, spreads: np.ndarray) -> Any:
        return spreads / self.lengthscale * np.sqrt(self.odds / (1 + self.odds))
