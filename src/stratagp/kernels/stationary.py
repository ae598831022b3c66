"""Kernels that depend on the scaled distance r = ‖(a − b) / ℓ‖ alone."""

import abc
import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.numerics.distance import distance, squared_distances
from stratagp.numerics.quadrature import gamma_rule
from stratagp.numerics.state_space import StateSpace, matern
from stratagp.numerics.waves import cosine
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, learned, positive, spread
from stratagp.priors import Pooled, Relevance
from stratagp.registry import register


class Stationary(Kernel):
    """variance × correlation(r²), with a lengthscale for each column unless `ard=False`."""

    smooth: ClassVar[bool] = True  # A kink at zero magnifies rounding in the distance.

    lengthscale: Value = learned(by_column=True)
    variance: Value = learned()
    ard: bool = eqx.field(default=True, static=True, kw_only=True)

    @abc.abstractmethod
    def correlation(self, r2: Array) -> Array:
        """A function of the squared scaled distance that is 1 at zero."""

    def spectrum(self) -> tuple[Array, Array] | None:
        """Precisions p and log weights such that the correlation mixes exp(−p r² / 2)."""
        return None

    def _cross(self, A: Points, B: Points) -> Array:
        r2 = squared_distances(A, B, self.lengthscale, exact=not self.smooth)
        return self.variance * self.correlation(r2)

    def _diagonal(self, X: Points) -> Array:
        return jnp.full(len(X), self.variance)

    def _features(self, X: Points, key: Array) -> Array:
        if (spectrum := self.spectrum()) is None:
            return super()._features(X, key)
        order_key, wave_key, phase_key = jax.random.split(key, 3)
        # Shuffled, so that the features of two factors in a product are independent.
        precision, log_weight = jax.random.permutation(order_key, jnp.stack(spectrum), axis=1)
        waves = jax.random.normal(wave_key, (X.shape[1], FEATURES)) * jnp.sqrt(precision)
        phases = jax.random.uniform(phase_key, (FEATURES,), maxval=2 * math.pi)
        amplitude = jnp.sqrt(2 * FEATURES * self.variance * jnp.exp(log_weight))
        return amplitude * cosine(X / self.lengthscale @ waves + phases)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        rows, width = scales.X.shape
        unit = spread(scales.X)
        if scales.pooled:  # A column that is rarely set would otherwise throw those rows far out.
            unit = np.maximum(unit, np.ptp(scales.X, axis=0) / 5)
        unit = unit if self.ard else np.sqrt(np.mean(unit**2))
        # The more lengthscales there are for each row, the easier it is to fit noise with them.
        strength = min(1.25, 0.25 + 8 * np.size(unit) / rows)
        lengthscale = Parameter(
            unit * math.sqrt(width) * scales.reach,
            bounds=(1e-5 * unit, 1e5 * unit),
            prior=Pooled(unit, math.sqrt(width), 0.4)
            if scales.pooled
            else Relevance(300 * unit, strength),
        )
        return {"lengthscale": lengthscale, "variance": positive(scales.variance)}

    def _relevance(self, spreads: np.ndarray) -> Any:
        return spreads / self.lengthscale


def _matern_spectrum(smoothness: float) -> tuple[Array, Array]:
    points, log_weights = gamma_rule(smoothness, FEATURES)
    return 1 / points, log_weights


@register
class RBF(Stationary):
    """exp(−r² / 2): infinitely smooth."""

    def correlation(self, r2: Array) -> Array:
        return jnp.exp(-r2 / 2)

    def spectrum(self) -> tuple[Array, Array]:
        return jnp.ones(FEATURES), jnp.full(FEATURES, -math.log(FEATURES))


@register
class Matern12(Stationary):
    """exp(−r): continuous, but nowhere differentiable."""

    smooth: ClassVar[bool] = False

    def correlation(self, r2: Array) -> Array:
        return jnp.exp(-distance(r2))

    def spectrum(self) -> tuple[Array, Array]:
        return _matern_spectrum(1 / 2)

    def state_space(self, harmonics: int) -> StateSpace:
        return matern(1, self.lengthscale, self.variance)


@jax.custom_jvp
def _matern32(r2: Array) -> Array:
    s = distance(3 * r2)
    return (1 + s) * jnp.exp(-s)


@jax.custom_jvp
def _matern52(r2: Array) -> Array:
    s = distance(5 * r2)
    return (1 + s + s**2 / 3) * jnp.exp(-s)


# Slopes in r², which unlike those through the square root are right at zero distance.
_matern32.defjvps(lambda dr2, _, r2: -1.5 * jnp.exp(-distance(3 * r2)) * dr2)
_matern52.defjvps(lambda dr2, _, r2: -5 / 6 * _matern32(5 / 3 * r2) * dr2)


@register
class Matern32(Stationary):
    """(1 + s) exp(−s) with s = √3 r: once differentiable."""

    derivatives: ClassVar[float] = 1

    def correlation(self, r2: Array) -> Array:
        return _matern32(r2)

    def spectrum(self) -> tuple[Array, Array]:
        return _matern_spectrum(3 / 2)

    def state_space(self, harmonics: int) -> StateSpace:
        return matern(2, self.lengthscale, self.variance)


@register
class Matern52(Stationary):
    """(1 + s + s² / 3) exp(−s) with s = √5 r: twice differentiable."""

    derivatives: ClassVar[float] = 2

    def correlation(self, r2: Array) -> Array:
        return _matern52(r2)

    def spectrum(self) -> tuple[Array, Array]:
        return _matern_spectrum(5 / 2)

    def state_space(self, harmonics: int) -> StateSpace:
        return matern(3, self.lengthscale, self.variance)


@register
class Blend(Stationary):
    """RBF and Matérn 5/2 with the same lengthscales, mixed at odds of 1 to `roughness`.

    For simulators, where the evidence can tell an analytic function from one that is not.
    """

    derivatives: ClassVar[float] = 2

    roughness: Value = learned()

    def correlation(self, r2: Array) -> Array:
        return (jnp.exp(-r2 / 2) + self.roughness * _matern52(r2)) / (1 + self.roughness)

    def spectrum(self, count: int = FEATURES) -> tuple[Array, Array]:
        points, log_weights = gamma_rule(5 / 2, half := count // 2)
        log_weights = jnp.append(
            jnp.full(half, -math.log(half)), log_weights + jnp.log(self.roughness)
        )
        return jnp.append(jnp.ones(half), 1 / points), log_weights - jnp.log1p(self.roughness)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return super().defaults(scales) | {"roughness": positive(0.1, lowest=1e-8)}


@register
class RationalQuadratic(Stationary):
    """(1 + r² / 2α)^−α: a mixture of RBF kernels over lengthscales, broader for smaller α."""

    alpha: Value = learned()

    def correlation(self, r2: Array) -> Array:
        return jnp.exp(-self.alpha * jnp.log1p(jnp.maximum(r2, 0) / (2 * self.alpha)))

    def spectrum(self) -> tuple[Array, Array]:
        return gamma_rule(self.alpha, FEATURES)
