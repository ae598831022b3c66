"""Gaussian noise, for which every expectation has a closed form."""

import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array

from stratagp.data import Data
from stratagp.likelihoods.base import Latent, Likelihood
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, learned, positive
from stratagp.priors import LogNormal
from stratagp.registry import register


def normal_log_prob(residual: Value, variance: Value) -> Array:
    return -(jnp.log(2 * math.pi * variance) + residual**2 / variance) / 2


@register
class Gaussian(Likelihood):
    """y = f + noise of the given variance, in the target's squared units."""

    conjugate: ClassVar[bool] = True
    numbers_a_row: ClassVar[Any] = 32

    variance: Value = learned()

    def log_prob(self, y: Array, f: Latent) -> Array:
        return normal_log_prob(y - f[0], self.variance)

    def moments(self, f: Latent) -> tuple[Array, Array]:
        return f[0], self.variance

    def cdf(self, y: Array, f: Latent) -> Array:
        return ndtr((y - f[0]) / jnp.sqrt(self.variance))

    def sample(self, key: Array, f: Latent) -> Array:
        return f[0] + jnp.sqrt(self.variance) * jax.random.normal(key)

    @formula
    def expected_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        return self.log_prob(y, mean) - variance[0] / (2 * self.variance)

    @formula
    def predictive_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        return normal_log_prob(y - mean[0], variance[0] + self.variance)

    @formula
    def predictive_cdf(self, y: Array, mean: Latent, variance: Latent) -> Array:
        return ndtr((y - mean[0]) / jnp.sqrt(variance[0] + self.variance))

    @formula
    def predictive_moments(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        return mean[0], variance[0] + self.variance

    @formula
    def predictive_bracket(self, p: Array, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        quantile = self.inverse_link(mean[0] + ndtri(p) * jnp.sqrt(variance[0] + self.variance))
        return quantile, quantile

    def settled(self, y: np.ndarray) -> Self:
        """With the choices made that depend on which values the targets take."""
        return self

    def targets(self, data: Data) -> Array:
        """The values that the noise is added to."""
        return self.link(data.y)

    def precisions(self, data: Data, jitter: Array | float) -> tuple[Array, Array]:
        """r = weight / noise for each row and pattern; weight · ln(2π noise) for each target."""
        noise = self.variance + data.noise + jitter
        return data.weights / noise, data.by_output(data.weights * jnp.log(2 * math.pi * noise))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return {"variance": positive(scales.variance / 10, lowest=1e-8, highest=1e3)}


@register
class Quiet(Gaussian):
    """Gaussian noise that is taken to be slight until the rows show otherwise."""

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        usual, bounds = 1e-5 * scales.variance, (1e-10 * scales.variance, 10 * scales.variance)
        return {"variance": Parameter(100 * usual, bounds=bounds, prior=LogNormal(usual, 5.0))}
