"""The covariance of an infinitely wide ReLU network (Cho and Saul, 2009; Lee et al., 2018)."""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, learned, positive, spread
from stratagp.registry import register

MAX_DEPTH = 1000


@jax.custom_jvp
def _rectified(c: Array) -> Array:
    """2 E relu(u) relu(v) for standard normals of correlation c."""
    c = c.clip(-1, 1)
    return (jnp.sqrt(1 - c**2) + jnp.arccos(-c) * c) / math.pi


# The two terms' slopes are infinite at c = ±1, and their sum is not.
_rectified.defjvps(lambda dc, _, c: jnp.arccos(-c.clip(-1, 1)) / math.pi * dc)


@register
class ArcCosine(Kernel):
    """variance × K after `depth` hidden layers, each of which maps K to bias + 2 E relu(u) relu(v).

    (u, v) has the covariance K, which starts as 1 + (a − centre) · (b − centre) / ℓ².
    """

    derivatives: ClassVar[float] = 0

    depth: int = eqx.field(default=1, static=True)
    lengthscale: Value = learned(by_column=True)
    variance: Value = learned()
    bias: Value = learned()
    centre: Value = learned(signed=True, by_column=True)

    def __check_init__(self) -> None:
        if self.depth not in range(MAX_DEPTH + 1):
            raise ValueError(
                f"depth must be a whole number from 0 to {MAX_DEPTH}, not {self.depth}"
            )

    def _lifted(self, X: Points) -> Array:
        return jnp.hstack([jnp.ones((len(X), 1)), (X - self.centre) / self.lengthscale])

    def _cross(self, A: Points, B: Points) -> Array:
        A, B = self._lifted(A), self._lifted(B)

        def layer(K: Array, added: Array) -> tuple[Array, None]:
            a, b = (jnp.sqrt(jnp.sum(each**2, axis=1) + added) for each in (A, B))
            size = jnp.outer(a, b)
            return self.bias + size * _rectified(K / size), None

        return self.variance * jax.lax.scan(layer, A @ B.T, self.bias * np.arange(self.depth))[0]

    def _diagonal(self, X: Points) -> Array:
        return self.variance * (jnp.sum(self._lifted(X) ** 2, axis=1) + self.depth * self.bias)

    def _features(self, X: Points, key: Array) -> Array:
        """The last layer of a network that is 1,024 wide, so beyond depth 1 they are not exact."""
        first, *keys = jax.random.split(key, self.depth + 1)
        lifted = self._lifted(X)
        H = lifted @ jax.random.normal(first, (lifted.shape[1], FEATURES))
        for at, own in enumerate(keys, 1):
            rows = 1 if at == self.depth else FEATURES
            W, active = jax.random.normal(own, (rows + 1, FEATURES)), 2**0.5 * jax.nn.relu(H)
            mixed = active * jnp.sign(W[0]) if rows == 1 else active @ W[:-1] / FEATURES**0.5
            H = mixed + jnp.sqrt(self.bias) * W[-1]
        return jnp.sqrt(self.variance) * H

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        unit = spread(scales.X)
        return {
            "lengthscale": positive(unit * math.sqrt(len(unit)) * scales.reach, 1e-3, 1e4),
            "variance": positive(scales.variance),
            "bias": positive(0.1, highest=1e3),
            "centre": Parameter(scales.X.mean(axis=0), unit=unit, fixed=True),
        }

    def _relevance(self, spreads: np.ndarray) -> Any:
        return spreads / self.lengthscale
