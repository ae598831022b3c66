"""Linear, constant and white-noise kernels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, learned, positive, spread
from stratagp.registry import register


@register
class Linear(Kernel):
    """Σ_d variance_d (a_d − centre_d)(b_d − centre_d): planes through `centre`."""

    variance: Value = learned()
    centre: Value = learned(signed=True)

    def _scaled(self, X: Points) -> Points:
        return (X - self.centre) * jnp.sqrt(self.variance)

    def _cross(self, A: Points, B: Points) -> Array:
        return self._scaled(A) @ self._scaled(B).T

    def _diagonal(self, X: Points) -> Array:
        return jnp.sum(self._scaled(X) ** 2, axis=1)

    def _features(self, X: Points, key: Array) -> Array:
        return self._scaled(X) @ jax.random.normal(key, (X.shape[1], FEATURES))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        unit = spread(scales.X)
        return {
            "variance": positive(scales.variance / (len(unit) * unit**2)),
            "centre": Parameter(scales.X.mean(axis=0), unit=unit),
        }


class _Flat(Kernel):
    """A kernel that ignores the inputs."""

    variance: Value = learned()

    def _diagonal(self, X: Points) -> Array:
        return jnp.full(len(X), self.variance)

    def _relevance(self, spreads: np.ndarray) -> Any:
        return 0.0


@register
class Constant(_Flat):
    """The same covariance for every pair: an unknown offset."""

    def _cross(self, A: Points, B: Points) -> Array:
        return jnp.full((len(A), len(B)), self.variance)

    def _features(self, X: Points, key: Array) -> Array:
        signs = jax.random.rademacher(key, (FEATURES,), float)
        return jnp.tile(jnp.sqrt(self.variance) * signs, (len(X), 1))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return {"variance": positive(scales.variance)}


@register
class White(_Flat):
    """Independent noise on each row, even on rows with equal inputs."""

    def _cross(self, A: Points, B: Points) -> Array:
        return jnp.zeros((len(A), len(B)))

    def _features(self, X: Points, key: Array) -> Array:
        return jnp.zeros((len(X), FEATURES))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return {"variance": positive(scales.variance / 10)}
