"""The collapsed sparse Gaussian process of Titsias (2009)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from stratagp import layers, means
from stratagp.data import Data
from stratagp.kernels import Kernel, Matern52
from stratagp.likelihoods import Gaussian
from stratagp.models.base import Model, ShallowPosterior
from stratagp.parameters import formula
from stratagp.registry import register

JITTER = 1e-10  # a share of the prior variance, added to Kuu and to the noise


@register
class SparseGP(Model):
    """Gaussian noise under the collapsed bound."""

    inducing: layers.Inducing
    kernel: Kernel = eqx.field(default_factory=Matern52)
    mean: means.Mean = eqx.field(default_factory=means.Constant)
    likelihood: Gaussian = eqx.field(default_factory=Gaussian)

    def terms(self, rows: Data) -> layers.Terms:
        variance = self.kernel.diagonal(rows.X)[:, None]
        precision, log_noise = self.likelihood.precisions(rows, JITTER / 100 * variance)
        r, residual = rows.by_output(precision), self.likelihood.targets(rows) - self.mean(rows.X)
        constant = jnp.sum(log_noise + r * (residual**2 + variance))
        return layers.Terms(
            self.inducing.Kuf(self.kernel, rows.X), precision, r * residual, constant
        )

    @formula
    def statistics(self, data: Data) -> layers.Statistics:
        Kuu = self.inducing.jittered(self.kernel, JITTER)[0]
        chunks = data.chunks(1024 if jax.default_backend() == "cpu" else 32_768)
        return layers.sum_statistics(SparseGP.terms, self, Kuu, chunks)

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        return layers.collapsed_bound(self.statistics(data), data.pattern)

    @formula
    def condition(self, data: Data) -> ShallowPosterior:
        return self.conclude(self.statistics(data), data)[0]

    @formula
    def conclude(self, statistics: layers.Statistics, like: Data) -> tuple[ShallowPosterior, Array]:
        """The posterior and the bound from statistics, however they were added up."""
        q = layers.collapsed_posterior(statistics, like.pattern)
        parts = self.kernel, self.mean, self.inducing
        process = layers.Process.given(q, *parts, JITTER, like.pattern)
        bound = layers.collapsed_bound(statistics, like.pattern)
        return ShallowPosterior(self.likelihood, process), bound
