"""Linear, polynomial, Brownian, constant and white-noise kernels."""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.numerics.state_space import StateSpace, constant
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, learned, positive, spread
from stratagp.registry import register


@register
class Linear(Kernel):
    """Σ_d variance_d (a_d − centre_d)(b_d − centre_d): planes through `centre`."""

    variance: Value = learned(by_column=True)
    centre: Value = learned(signed=True, by_column=True)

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


@register
class Polynomial(Kernel):
    """variance × (1 + Σ_d (a_d − centre_d)(b_d − centre_d) / ℓ_d²)^degree, quadratic by default."""

    degree: int = eqx.field(default=2, static=True)
    lengthscale: Value = learned(by_column=True)
    variance: Value = learned()
    centre: Value = learned(signed=True, by_column=True)

    def __check_init__(self) -> None:
        if self.degree not in range(1, 21):
            raise ValueError(f"degree must be a whole number from 1 to 20, not {self.degree!r}")

    def _lifted(self, X: Points) -> Points:
        return jnp.hstack([jnp.ones((len(X), 1)), (X - self.centre) / self.lengthscale])

    def _cross(self, A: Points, B: Points) -> Array:
        return self.variance * (self._lifted(A) @ self._lifted(B).T) ** int(self.degree)

    def _diagonal(self, X: Points) -> Array:
        return self.variance * jnp.sum(self._lifted(X) ** 2, axis=1) ** int(self.degree)

    def _features(self, X: Points, key: Array) -> Array:
        signs = jax.random.rademacher(key, (int(self.degree), X.shape[1] + 1, FEATURES), float)
        return jnp.sqrt(self.variance) * jnp.prod(self._lifted(X) @ signs, axis=0)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        unit = spread(scales.X)
        return {
            "lengthscale": positive(unit * math.sqrt(len(unit))),
            "variance": positive(scales.variance / 2**self.degree),
            "centre": Parameter(scales.X.mean(axis=0), unit=unit, fixed=True),
        }

    def _relevance(self, spreads: np.ndarray) -> Any:
        return spreads / self.lengthscale


@register
class Trend(Polynomial):
    """A polynomial, by default a plane, whose coefficients have a fixed and nearly flat prior.

    Adding it to a kernel gives universal kriging, with the trend's uncertainty in the intervals.
    """

    degree: int = eqx.field(default=1, static=True)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return super().defaults(scales) | {
            "lengthscale": Parameter(spread(scales.X), fixed=True),
            "variance": Parameter(1e3 * scales.variance, fixed=True),
        }


@register
class Brownian(Kernel):
    """A random walk along each column, which gains `variance` for each unit away from `origin`."""

    derivatives: ClassVar[float] = 0

    variance: Value = learned()
    origin: Value = learned(signed=True, by_column=True)

    def pair(self, a: Array, b: Array) -> Array:
        a, b = a - self.origin, b - self.origin
        return jnp.sum(self.variance * (jnp.abs(a) + jnp.abs(b) - jnp.abs(a - b))) / 2

    def _features(self, X: Points, key: Array) -> Array:
        """Waves pinned to zero at the origin, evenly spread in log frequency: it has no scale."""
        rank_key, phase_key = jax.random.split(key)
        shape, span = (X.shape[1], FEATURES), math.log(1e30)
        ranks = jax.random.permutation(rank_key, jnp.indices(shape)[1], 1, independent=True)
        waves = jnp.exp(span * ((ranks + 0.5) / FEATURES - 0.5))
        phases = jax.random.uniform(phase_key, shape, maxval=2 * math.pi)
        half = (X - self.origin)[:, :, None] * waves / 2
        amplitude = jnp.sqrt(8 * span / math.pi * jnp.reshape(self.variance, (-1, 1)) / waves)
        return jnp.sum(amplitude * jnp.sin(half + phases) * jnp.sin(half), axis=1)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        unit = spread(scales.X)
        # Before the first row, so that the walk's level there is open.
        origin = Parameter(scales.X.min(axis=0) - unit, unit=unit, fixed=True)
        return {"variance": positive(scales.variance / (len(unit) * unit)), "origin": origin}


class _Flat(Kernel):
    """A kernel that ignores the inputs."""

    variance: Value = learned()

    def _diagonal(self, X: Points) -> Array:
        return jnp.full(len(X), self.variance)

    def _relevance(self, spreads: np.ndarray) -> Any:
        return 0.0

    def state_space(self, harmonics: int) -> StateSpace:
        """White noise is no part of the state: a filter adds what the diagonal has beyond it."""
        return constant(self._cross(*jnp.zeros((2, 1, 1))))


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

    derivatives: ClassVar[float] = 0

    def _cross(self, A: Points, B: Points) -> Array:
        return jnp.zeros((len(A), len(B)))

    def _features(self, X: Points, key: Array) -> Array:
        return jnp.zeros((len(X), FEATURES))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return {"variance": positive(scales.variance / 10)}
