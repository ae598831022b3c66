"""Student's t noise, which lets a fit ignore outliers."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, ndtr
from jaxtyping import Array

from stratagp.likelihoods.base import Latent, Likelihood
from stratagp.likelihoods.gaussian import normal_log_prob
from stratagp.numerics.quadrature import gamma_rule
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, learned, positive
from stratagp.registry import register


@register
class StudentT(Likelihood):
    """y = f + scale × t, with `df` degrees of freedom: above 2, so that y has a variance."""

    scale: Value = learned()
    df: Value = learned()

    def __check_init__(self) -> None:
        df = getattr(self.df, "value", self.df)
        if isinstance(df, np.ndarray) and np.any(df <= 2):
            raise ValueError(f"StudentT needs df above 2 to have a variance, not {df}")

    def log_prob(self, y: Array, f: Latent) -> Array:
        df, z = self.df, (y - f[0]) / self.scale
        constant = gammaln((df + 1) / 2) - gammaln(df / 2) - jnp.log(math.pi * df) / 2
        return constant - jnp.log(self.scale) - (df + 1) / 2 * jnp.log1p(z**2 / df)

    def moments(self, f: Latent) -> tuple[Array, Array]:
        return f[0], self.scale**2 * self.df / (self.df - 2)

    def cdf(self, y: Array, f: Latent) -> Array:
        return self.predictive_cdf(y, f, jnp.zeros_like(f))

    def sample(self, key: Array, f: Latent) -> Array:
        return f[0] + self.scale * jax.random.t(key, self.df)

    def _mixture(self, variance: Latent) -> tuple[Array, Array]:
        """t is a Gaussian of Gamma-distributed precision, so f integrates out exactly.

        Quadrature over f would instead miss the narrow peak when f is much wider than the noise.
        """
        precisions, log_weights = gamma_rule(self.df / 2, 96)
        return variance[0] + self.scale**2 / precisions, log_weights

    @formula
    def predictive_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        variances, log_weights = self._mixture(variance)
        mixed = jax.nn.logsumexp(normal_log_prob(y - mean[0], variances) + log_weights)
        # Beyond the rule's reach the width of f no longer matters.
        far = (y - mean[0]) ** 2 > 1e4 * (variance[0] + self.scale**2)
        return jnp.where(far, self.log_prob(y, mean), mixed)

    @formula
    def predictive_cdf(self, y: Array, mean: Latent, variance: Latent) -> Array:
        variances, log_weights = self._mixture(variance)
        return ndtr((y - mean[0]) / jnp.sqrt(variances)) @ jnp.exp(log_weights)

    @formula
    def predictive_moments(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        return mean[0], variance[0] + self.moments(mean)[1]

    def scales(self, X: np.ndarray, y: np.ndarray) -> Scales:
        scales = Scales.of(X, y)
        low, median, high = np.quantile(scales.y, [0.16, 0.5, 0.84], axis=0)
        variance = float(np.mean((high - low) ** 2)) / 4 or scales.variance
        return replace(scales, location=median, variance=variance)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        scale = positive(math.sqrt(scales.variance / 10), lowest=1e-4, highest=1e3)
        return {"scale": scale, "df": Parameter(4.0, bounds=(2.1, 100.0))}
