"""The stochastic variational Gaussian process of Hensman, Fusi and Lawrence (2013)."""

from jaxtyping import Array

from stratagp.data import Data
from stratagp.layers import ParallelLayer, SparseLayer
from stratagp.likelihoods import Likelihood
from stratagp.models.base import Model, ShallowPosterior, expected_log_likelihood
from stratagp.parameters import formula
from stratagp.registry import register


@register
class SVGP(Model):
    """Any likelihood, with an explicit posterior of the inducing values."""

    layer: SparseLayer | ParallelLayer
    likelihood: Likelihood

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        marginals = self.layer.marginals(data.X)
        return expected_log_likelihood(self.likelihood, data, *marginals) - self.layer.kl()

    @formula
    def condition(self, data: Data | None = None) -> ShallowPosterior:
        """q(u) already holds what training learned from the data."""
        return ShallowPosterior(self.likelihood, self.layer.condition())
