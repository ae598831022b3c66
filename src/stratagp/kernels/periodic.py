"""The periodic kernel, and the search that gives its period a start."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import Kernel, Points
from stratagp.kernels.stationary import RBF
from stratagp.numerics.state_space import StateSpace, waves
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, learned, positive, spread
from stratagp.registry import register


def periodogram(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies with two cycles or more in x, and the amplitude at each of y less a cubic."""
    distinct = np.unique(x)
    if len(distinct) < 8:
        return np.atleast_1d(1 / (4 * spread(x))), np.zeros(1)
    span = distinct[-1] - distinct[0]
    position = (x - distinct[0]) / span
    residual = y - np.polynomial.Legendre.fit(position, y, 3)(position)
    # Binning finely lets one FFT serve irregular times; padding resolves a sixteenth of a cycle.
    bins = min(16 * len(distinct), 2**18)
    binned = np.bincount(np.rint(position * bins).astype(int), residual)
    amplitude = 2 * np.abs(np.fft.rfft(binned, 16 * bins)) / len(x)
    cycles = np.arange(len(amplitude)) / 16
    resolved = (cycles >= 2) & (cycles <= max(2, span / np.median(np.diff(distinct)) / 2))
    return cycles[resolved] / span, amplitude[resolved]


def strongest_period(x: np.ndarray, y: np.ndarray) -> float:
    frequencies, amplitudes = periodogram(x, y)
    return float(1 / frequencies[np.argmax(amplitudes)])


@register
class Periodic(Kernel):
    """variance × exp(−2 Σ sin²(π (a − b) / period) / ℓ²). The lengthscale has no unit."""

    period: Value = learned(by_column=True)
    lengthscale: Value = learned(by_column=True)
    variance: Value = learned()

    def _on_circles(self, X: Points) -> Points:
        """The kernel is an RBF of each column wound round a circle."""
        angle = 2 * math.pi * X / self.period
        return jnp.hstack([jnp.cos(angle) / self.lengthscale, jnp.sin(angle) / self.lengthscale])

    def _cross(self, A: Points, B: Points) -> Array:
        # From a nearby origin, so that a change of period barely turns the angles.
        on_circles = self._on_circles(A - A[:1]), self._on_circles(B - A[:1])
        return RBF(1.0, self.variance).cross(*on_circles)

    def _diagonal(self, X: Points) -> Array:
        return jnp.full(len(X), self.variance)

    def _features(self, X: Points, key: Array) -> Array:
        return RBF(1.0, self.variance).features(self._on_circles(X), key)

    def state_space(self, harmonics: int) -> StateSpace:
        """The first terms of the kernel's cosine series (Solin and Särkkä, 2014)."""
        orders, angles = np.arange(harmonics + 1), np.linspace(0, math.pi, 513)[1::2]
        values = self.variance * jnp.exp((np.cos(angles) - 1) / jnp.ravel(self.lengthscale) ** 2)
        series = (2 - (orders == 0)) * (np.cos(np.outer(orders, angles)) @ values) / len(angles)
        return waves(self.period, jnp.maximum(series, 0))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        periods = np.array([strongest_period(x, scales.y[:, 0]) for x in scales.X.T])
        return {
            "period": positive(periods),
            "lengthscale": positive(np.full(len(periods), math.sqrt(len(periods))), 1e-3, 1e4),
            "variance": positive(scales.variance),
        }

    def _relevance(self, spreads: np.ndarray) -> Any:
        return 2 * math.pi * spreads / (self.period * self.lengthscale)
