"""Counts whose mean is exp(f)."""

import abc
import math
from dataclasses import replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betainc, gammaincc, gammaln, ndtr
from jaxtyping import Array

from stratagp.likelihoods.base import Latent, Likelihood
from stratagp.likelihoods.gaussian import normal_log_prob
from stratagp.numerics.quadrature import hermite_rule
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, learned, positive
from stratagp.registry import register


class Counts(Likelihood):
    """A large count pins f far more tightly than a prediction does, so the rules here follow it."""

    discrete: ClassVar[bool] = True
    numbers_a_row: ClassVar[Any] = 128

    @property
    @abc.abstractmethod
    def excess(self) -> Any:
        """The variance is mean + excess × mean²."""

    def link(self, value: Array) -> Array:
        return jnp.log(value)

    def inverse_link(self, latent: Array) -> Array:
        return jnp.exp(latent)

    def moments(self, f: Latent) -> tuple[Array, Array]:
        return self.predictive_moments(f, jnp.zeros(1))

    @formula
    def predictive_moments(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        rate = jnp.exp(mean[0] + variance[0] / 2)
        return rate, rate + rate**2 * (jnp.expm1(variance[0]) + self.excess * jnp.exp(variance[0]))

    @formula
    def predictive_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        """Gauss-Hermite quadrature around the peak of the integrand, which is log-concave."""
        variance = jnp.maximum(variance, 1e-16)

        def integrand(shift: Array) -> Array:
            return self.log_prob(y, mean + shift) + normal_log_prob(shift, variance[0])

        def bisect(step: Array, shift: Array) -> Array:
            return shift + 32 * 0.5**step * jnp.sign(jax.grad(integrand)(shift))

        peak = jax.lax.fori_loop(0, 48, bisect, jnp.zeros(()))
        width = (-jax.grad(jax.grad(integrand))(peak)) ** -0.5
        z, weights = hermite_rule(32)
        terms = jax.vmap(integrand)(peak + width * z[:, 0]) - normal_log_prob(z[:, 0], 1.0)
        return jax.nn.logsumexp(terms + np.log(weights)) + jnp.log(width)

    @formula
    def predictive_cdf(self, y: Array, mean: Latent, variance: Latent) -> Array:
        """P(Y ≤ y) = P(f < T), where T has the density (y + 1) p(y + 1 | T).

        The sum runs over whichever of f and T is narrower.
        """
        width, t = jnp.sqrt(1 / (y + 1) + self.excess), np.linspace(-3.6, 3.6, 96)
        T = jnp.log(y + 1) + width * np.sinh(t)
        mass = jax.nn.softmax(
            jax.vmap(self.log_prob, (None, 0))(y + 1, T[:, None]) + np.log(np.cosh(t))
        )
        over_T = ndtr((T - mean[0]) / jnp.sqrt(variance[0])) @ mass
        # The exact distribution function is slow for large counts, so it gets 0 when not needed.
        wide = variance[0] > (width / 4) ** 2
        points, weights = self._points(mean, variance, hermite_rule(5))
        over_f = jax.vmap(self.cdf, (None, 0))(jnp.where(wide, 0.0, y), points) @ weights
        return jnp.where(wide, over_T, over_f)

    def scales(self, X: np.ndarray, y: np.ndarray) -> Scales:
        scales, level = super().scales(X, y), math.log(np.mean(y) + 0.5 / len(y))
        return replace(scales, location=level, variance=max(scales.variance, 0.1))


@register
class Poisson(Counts):
    """Counts whose variance equals their mean."""

    @property
    def excess(self) -> float:
        return 0.0

    def log_prob(self, y: Array, f: Latent) -> Array:
        return y * f[0] - jnp.exp(f[0]) - gammaln(y + 1)

    def cdf(self, y: Array, f: Latent) -> Array:
        return gammaincc(y + 1, jnp.exp(f[0]))

    def sample(self, key: Array, f: Latent) -> Array:
        return _poisson(key, jnp.exp(f[0]))

    @formula
    def expected_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        return y * mean[0] - jnp.exp(mean[0] + variance[0] / 2) - gammaln(y + 1)


@register
class NegativeBinomial(Counts):
    """Counts with the variance mean + dispersion × mean²."""

    dispersion: Value = learned()

    @property
    def excess(self) -> Any:
        return self.dispersion

    def log_prob(self, y: Array, f: Latent) -> Array:
        r, odds = 1 / self.dispersion, f[0] + jnp.log(self.dispersion)
        constant = gammaln(y + r) - gammaln(r) - gammaln(y + 1)
        return constant + y * odds - (y + r) * jax.nn.softplus(odds)

    def cdf(self, y: Array, f: Latent) -> Array:
        return betainc(1 / self.dispersion, y + 1, 1 / (1 + self.dispersion * jnp.exp(f[0])))

    def sample(self, key: Array, f: Latent) -> Array:
        gamma_key, count_key = jax.random.split(key)
        factor = self.dispersion * jax.random.gamma(gamma_key, 1 / self.dispersion)
        return _poisson(count_key, factor * jnp.exp(f[0]))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return {"dispersion": positive(0.1, lowest=1e-5, highest=1e3)}


def _poisson(key: Array, rate: Array) -> Array:
    # JAX draws in float32, which is too coarse for large rates; those are Gaussian in any case.
    large = jnp.round(rate + jnp.sqrt(rate) * jax.random.normal(key))
    return jnp.where(rate > 1e5, large, jax.random.poisson(key, jnp.minimum(rate, 1e5)))
