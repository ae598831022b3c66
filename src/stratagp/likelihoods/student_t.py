"""Student's t noise, which lets a fit ignore outliers."""

import abc
import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, ndtr
from jaxtyping import Array

from stratagp.likelihoods.base import Latent, Likelihood
from stratagp.likelihoods.gaussian import normal_log_prob
from stratagp.numerics.quadrature import gamma_rule
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, learned, positive, robust_scales
from stratagp.registry import register


def student_log_prob(residual: Array, scale: Array, df: Array) -> Array:
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - jnp.log(math.pi * df) / 2
    return constant - jnp.log(scale) - (df + 1) / 2 * jnp.log1p((residual / scale) ** 2 / df)


def check_df(df: Value) -> None:
    df = getattr(df, "value", df)
    if isinstance(df, np.ndarray) and np.any(df <= 2):
        raise ValueError(f"Student's t needs df above 2 to have a variance, not {df}")


class ScaleMixture(Likelihood):
    """Noise that is Gaussian given its variance, so that f[0] integrates out exactly.

    Quadrature over f[0] would instead miss the narrow peak when f[0] is much wider than the noise.
    """

    @abc.abstractmethod
    def noises(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        """Variances that the noise may have, and the log probability of each."""

    def cdf(self, y: Array, f: Latent) -> Array:
        return self.predictive_cdf(y, f, jnp.zeros_like(f))

    @formula
    def predictive_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        noises, log_weights = self.noises(mean, variance)
        mixed = jax.nn.logsumexp(normal_log_prob(y - mean[0], variance[0] + noises) + log_weights)
        # Beyond the rule's reach the width of f[0] no longer matters.
        far = (y - mean[0]) ** 2 > 1e4 * (variance[0] + noises[jnp.argmax(log_weights)])
        return jnp.where(far, jnp.maximum(mixed, self.log_prob(y, mean)), mixed)

    @formula
    def predictive_cdf(self, y: Array, mean: Latent, variance: Latent) -> Array:
        noises, log_weights = self.noises(mean, variance)
        return ndtr((y - mean[0]) / jnp.sqrt(variance[0] + noises)) @ jnp.exp(log_weights)

    @formula
    def predictive_moments(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        points, weights = self._points(mean, variance)
        return mean[0], variance[0] + jax.vmap(self.moments)(points)[1] @ weights

    def scales(self, X: np.ndarray, y: np.ndarray) -> Scales:
        return robust_scales(X, y)


@register
class StudentT(ScaleMixture):
    """y = f + scale × t, with `df` degrees of freedom: above 2, so that y has a variance."""

    numbers_a_row: ClassVar[Any] = 96

    scale: Value = learned()
    df: Value = learned()

    def __check_init__(self) -> None:
        check_df(self.df)

    def log_prob(self, y: Array, f: Latent) -> Array:
        return student_log_prob(y - f[0], self.scale, self.df)

    def moments(self, f: Latent) -> tuple[Array, Array]:
        return f[0], self.scale**2 * self.df / (self.df - 2)

    def sample(self, key: Array, f: Latent) -> Array:
        return f[0] + self.scale * jax.random.t(key, self.df)

    def noises(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        precisions, log_weights = gamma_rule(self.df / 2, self.numbers_a_row)
        return self.scale**2 / precisions, log_weights

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        scale = positive(math.sqrt(scales.variance / 10), lowest=1e-4, highest=1e3)
        return {"scale": scale, "df": Parameter(4.0, bounds=(2.1, 100.0))}
