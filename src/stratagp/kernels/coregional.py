"""A kernel over pairs of an input and an output."""

import math
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import output_of
from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.kernels.stationary import Matern52
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, held, learned, positive
from stratagp.priors import Normal
from stratagp.registry import register


@register
class Coregional(Kernel):
    """base(a, b) × B[i, j], where the last column numbers the output and B = WWᵀ + diag(own).

    One is the intrinsic model of coregionalisation, and a sum of them the linear model.
    """

    base: Kernel = held(Matern52)
    mixing: Value = learned(signed=True)  # W: (outputs, rank)
    own: Value = learned()
    rank: int | None = eqx.field(default=None, static=True, kw_only=True)

    def _loadings(self, X: Points) -> Array:
        """Rows of a root of B, for the output of each row of X."""
        own = jnp.sqrt(self.own) * jnp.eye(len(self.mixing))
        return jnp.hstack([self.mixing, own])[output_of(X)]

    def _cross(self, A: Points, B: Points) -> Array:
        return self.base.cross(A[:, :-1], B[:, :-1]) * (self._loadings(A) @ self._loadings(B).T)

    def _diagonal(self, X: Points) -> Array:
        return self.base.diagonal(X[:, :-1]) * jnp.sum(self._loadings(X) ** 2, axis=1)

    def _features(self, X: Points, key: Array) -> Array:
        (base_key, sign_key), loadings = jax.random.split(key), self._loadings(X)
        signs = jax.random.rademacher(sign_key, (loadings.shape[1], FEATURES), float)
        return self.base.features(X[:, :-1], base_key) * (loadings @ signs)

    def _start_inner(self, scales: Scales) -> Self:
        standard = np.empty(scales.y.shape)
        for output, own in enumerate(scales.by_output()):
            standard[output_of(scales.X) == output] = (own.y - own.location) / math.sqrt(
                own.variance
            )
        inner = replace(scales, X=scales.X[:, :-1], y=standard, location=0.0, variance=1.0)
        return replace(self, base=self.base.initialise(inner))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        variances = np.array([own.variance for own in scales.by_output()])
        rank, unit = (
            self.rank or int(np.clip(len(variances) - 1, 1, 4)),
            np.sqrt(variances)[:, None],
        )
        # Cosines give each column of W a direction of its own, since equal ones would never part.
        start = np.cos(np.outer(np.arange(len(unit)) + 0.5, np.arange(rank)) * math.pi / len(unit))
        mixing = Parameter(
            unit * start / (2 * math.sqrt(rank)), unit=unit, prior=Normal(0, 3 * unit)
        )
        return {"mixing": mixing, "own": positive(variances / 4)}

    def _relevance(self, spreads: np.ndarray) -> Any:
        relevance = self.base.relevance(spreads[:-1])
        # Outputs lie far apart, so that no inducing point is placed between two of them.
        return np.append(relevance, 100 * spreads[-1] * (relevance.max() or 1.0))
