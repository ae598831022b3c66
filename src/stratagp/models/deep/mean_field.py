"""The supervised mean-field deep GP of Damianou and Lawrence (2013), and its relatives.

A belief about the first hidden layer depends on the inputs, and collapsed layers follow it.
"""

from typing import Any

from jaxtyping import Array

from stratagp.data import Data
from stratagp.layers import Stack
from stratagp.models.base import Model
from stratagp.models.deep.posterior import DeepPosterior
from stratagp.parameters import formula
from stratagp.registry import register


@register
class MeanFieldGP(Model):
    """A deep GP with a Gaussian belief about each row's hidden values."""

    top: Any  # a `Belief` with `process(data)`: `Regressed`, or `Projected` for a Mahalanobis GP
    stack: Stack

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        x, kl = self.top.infer(data)
        return self.stack.bound(x, data) - kl

    @formula
    def condition(self, data: Data) -> DeepPosterior:
        *hidden, last = self.stack.condition(self.top.infer(data)[0], data)
        layers = self.top.process(data), *(each.noisy for each in hidden), last.process
        return DeepPosterior.of(last.likelihood, layers)
