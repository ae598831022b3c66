"""Regression on inputs that are distributions (Damianou and Lawrence, 2015)."""

import jax.numpy as jnp
from jaxtyping import Array

from stratagp.data import Data
from stratagp.layers import Free, Normals, Stack
from stratagp.models.base import Model, ShallowPosterior
from stratagp.parameters import formula
from stratagp.registry import register


@register
class SemiDescribedGP(Model):
    """`data.X` holds the means of the inputs' priors, then their variances: 0 for a known cell."""

    errors: Free  # in each cell's prior standard deviations
    stack: Stack

    def _inputs(self, data: Data) -> tuple[Normals, Array]:
        (mean, variance), (error, kl) = jnp.split(data.X, 2, axis=1), self.errors.infer(data)
        return Normals(mean + jnp.sqrt(variance) * error.mean, variance * error.variance), kl

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        x, kl = self._inputs(data)
        return self.stack.bound(x, data) - kl

    @formula
    def condition(self, data: Data) -> ShallowPosterior:
        (decoder,) = self.stack.condition(self._inputs(data)[0], data)
        return ShallowPosterior(decoder.likelihood, decoder.process)
