"""Gaussian noise on a monotone function of the target."""

import math
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import Data
from stratagp.likelihoods.base import Latent, Likelihood
from stratagp.likelihoods.gaussian import Gaussian
from stratagp.numerics.quadrature import hermite_rule
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, learned, positive, robust_scales
from stratagp.priors import LogNormal, Normal
from stratagp.registry import register


class Linked(Gaussian):
    """link(y) = f + noise. A density of y is the Gaussian one times the link's slope."""

    def _log_slope(self, y: Array) -> Array:
        return jnp.log(jax.jvp(self.link, (y,), (jnp.ones_like(y),))[1])

    def _inside(self, y: Array, value: Array, outside: Any) -> Array:
        return jnp.where((y <= self.support[0]) | (y >= self.support[1]), outside, value)

    def log_prob(self, y: Array, f: Latent) -> Array:
        return self.predictive_log_prob(y, f, jnp.zeros(1))

    def moments(self, f: Latent) -> tuple[Array, Array]:
        return self.predictive_moments(f, jnp.zeros(1))

    def cdf(self, y: Array, f: Latent) -> Array:
        return self.predictive_cdf(y, f, jnp.zeros(1))

    def sample(self, key: Array, f: Latent) -> Array:
        return self.inverse_link(super().sample(key, f))

    @formula
    def predictive_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        gaussian = super().predictive_log_prob(self.link(y), mean, variance)
        return self._inside(y, gaussian + self._log_slope(y), -np.inf)

    @formula
    def predictive_cdf(self, y: Array, mean: Latent, variance: Latent) -> Array:
        return self._inside(y, super().predictive_cdf(self.link(y), mean, variance), y > 0)

    @formula
    def predictive_moments(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        points, weights = self._points(mean[:1], variance[:1] + self.variance, hermite_rule(48))
        values = self.inverse_link(points[:, 0])
        return values @ weights, (values - values @ weights) ** 2 @ weights

    def precisions(self, data: Data, jitter: Array | float) -> tuple[Array, Array]:
        precision, constant = super().precisions(data, jitter)
        return precision, constant - 2 * data.output_weights * self._log_slope(data.y)


class Noiseless(Linked):
    """The target of another likelihood without its noise, such as the rate behind a count."""

    source: Likelihood = eqx.field(kw_only=True)

    @property
    def support(self) -> tuple[float, float]:
        return self.source.support

    def link(self, value: Array) -> Array:
        return self.source.link(value)

    def inverse_link(self, latent: Array) -> Array:
        return self.source.inverse_link(latent)


def without_noise(likelihood: Likelihood) -> Likelihood:
    return Noiseless(0.0, source=likelihood) if likelihood.has_link else Gaussian(0.0)


@register
class Warped(Linked):
    """A learned warp of the target onto the whole line, with slope 1 and value `pivot` at `pivot`.

    A positive target first goes through ln(exp(y / knee) − 1), a logarithm below the knee and a
    line above it. Then sinh(tail · asinh((y − centre) / width) − skew) evens out skew and tails.

    Args:
        positive: Whether no target can be zero or less. Default: whether none is in training.
    """

    knee: Value = learned()
    centre: Value = learned(signed=True)
    width: Value = learned()
    skew: Value = learned(signed=True)
    tail: Value = learned()
    pivot: Value = learned(signed=True)
    positive: bool | None = eqx.field(default=None, static=True, kw_only=True)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0 if self.positive else -np.inf, np.inf

    def admits(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return y > self.support[0], "above zero"

    def _stages(self) -> list[tuple[Any, Any]]:
        """Each stage and its inverse."""

        def unfold(y: Array) -> Array:
            return y / self.knee + jnp.log(-jnp.expm1(-y / self.knee))

        def fold(u: Array) -> Array:
            return self.knee * jax.nn.softplus(u)

        def even(y: Array) -> Array:
            return jnp.sinh(self.tail * jnp.arcsinh((y - self.centre) / self.width) - self.skew)

        def uneven(u: Array) -> Array:
            return self.centre + self.width * jnp.sinh((jnp.arcsinh(u) + self.skew) / self.tail)

        return [(unfold, fold)] * bool(self.positive) + [(even, uneven)]

    def _at_pivot(self, stage: Any) -> tuple[Array, Array]:
        return jax.jvp(stage, (self.pivot,), (jnp.ones_like(self.pivot),))

    @formula
    def link(self, value: Array) -> Array:
        for stage, _ in self._stages():
            level, slope = self._at_pivot(stage)
            value = self.pivot + (stage(value) - level) / slope
        return value

    @formula
    def inverse_link(self, latent: Array) -> Array:
        for stage, inverse in reversed(self._stages()):
            level, slope = self._at_pivot(stage)
            latent = inverse(level + slope * (latent - self.pivot))
        return latent

    def scales(self, X: np.ndarray, y: np.ndarray) -> Scales:
        return robust_scales(X, y)

    def settled(self, y: np.ndarray) -> Self:
        return replace(self, positive=bool(y.min() > 0)) if self.positive is None else self

    def initialise(self, scales: Scales) -> Self:
        return Likelihood.initialise(self.settled(scales.y), scales)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        median, std = float(np.median(scales.y)), math.sqrt(scales.variance)
        # A knee that stays near the data keeps the mean of a wide prediction within reason.
        knee = positive(median, 1e-3, 3 * scales.y.max() / median) if self.positive else None
        return super().defaults(scales) | {
            "knee": knee or Parameter(1.0, fixed=True),
            "centre": Parameter(median, unit=std, prior=Normal(median, 2 * std)),
            # The floor keeps the warp from piling density onto tied targets.
            "width": Parameter(std, bounds=(std / 20, 20 * std), prior=LogNormal(std, 1.0)),
            "skew": Parameter(0.0, unit=1.0, bounds=(-3, 3), prior=Normal(0.0, 1.0)),
            "tail": Parameter(1.0, bounds=(0.2, 3), prior=LogNormal(1.0, 0.7)),
            "pivot": Parameter(median, unit=std, fixed=True),
        }
