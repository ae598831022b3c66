"""The spectral mixture kernel of Wilson and Adams (2013)."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.kernels.periodic import periodogram
from stratagp.numerics.distance import squared_distances
from stratagp.numerics.waves import cosine
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, learned, positive, spread
from stratagp.registry import register


def _peaks(X: np.ndarray, y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The frequency vectors and amplitudes of the strongest waves, each along one column."""
    frequencies, amplitudes, residual = np.zeros((count, X.shape[1])), np.zeros(count), y
    for peak in range(count):
        spectra = [periodogram(x, residual) for x in X.T]
        column = int(np.argmax([amplitude.max() for _, amplitude in spectra]))
        grid, amplitude = spectra[column]
        frequencies[peak, column], amplitudes[peak] = grid[amplitude.argmax()], amplitude.max()
        # Taking the wave out takes its side lobes with it. The cubic keeps a trend out of its fit.
        z = (X[:, column] - X[:, column].mean()) / spread(X[:, column])
        angle = 2 * math.pi * frequencies[peak, column] * spread(X[:, column]) * z
        basis = np.column_stack([np.cos(angle), np.sin(angle), np.vander(z, 4)])
        residual = residual - basis[:, :2] @ np.linalg.lstsq(basis, residual)[0][:2]
    return frequencies, amplitudes


@register
class SpectralMixture(Kernel):
    """Σ_q variance_q exp(−½ ‖τ / ℓ_q‖²) cos(2π τ · frequency_q), with τ = a − b.

    `lengthscale` and `frequency` are (components, columns). The first two components start at
    frequency zero, one long and one short, and the others at the peaks of the periodogram.
    """

    components: int = eqx.field(default=10, static=True)
    frequency: Value = learned(signed=True)
    lengthscale: Value = learned()
    variance: Value = learned()

    def __check_init__(self) -> None:
        if self.components not in range(1, 101):
            raise ValueError(f"components must be from 1 to 100, not {self.components!r}")

    def _components(self, width: int) -> tuple[Array, Array, Array]:
        def full(value: Array) -> Array:
            value = value.reshape(self.components, -1) if value.size > 1 else value
            return jnp.broadcast_to(value, (self.components, width))

        return full(self.frequency), full(self.lengthscale), full(self.variance)[:, 0]

    def _cross(self, A: Points, B: Points) -> Array:
        def add(total: Array, component: tuple[Array, ...]) -> tuple[Array, None]:
            frequency, lengthscale, variance = component
            a, b = (2 * math.pi * (each - A[:1]) @ frequency for each in (A, B))
            wave = jnp.outer(jnp.cos(a), jnp.cos(b)) + jnp.outer(jnp.sin(a), jnp.sin(b))
            return total + variance * wave * jnp.exp(
                -squared_distances(A, B, lengthscale) / 2
            ), None

        return jax.lax.scan(add, jnp.zeros((len(A), len(B))), self._components(A.shape[1]))[0]

    def _diagonal(self, X: Points) -> Array:
        return jnp.full(len(X), jnp.sum(self._components(X.shape[1])[2]))

    def _features(self, X: Points, key: Array) -> Array:
        frequency, lengthscale, variance = self._components(X.shape[1])
        pick_key, wave_key, phase_key = jax.random.split(key, 3)
        pick = jax.random.randint(pick_key, (FEATURES,), 0, self.components)
        waves = jax.random.normal(wave_key, (FEATURES, X.shape[1])) / lengthscale[pick]
        phases = jax.random.uniform(phase_key, (FEATURES,), maxval=2 * math.pi)
        angles = X @ (waves + 2 * math.pi * frequency[pick]).T + phases
        return jnp.sqrt(2 * self.components * variance[pick]) * cosine(angles)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        unit, still = spread(scales.X), min(2, self.components // 2)
        frequencies, amplitudes = _peaks(scales.X, scales.y[:, 0], self.components - still)
        shares = np.array([*[1, 0.01][:still], *(amplitudes / spread(scales.y[:, 0])) ** 2 / 2])
        reaches = np.array([*[4, scales.reach / 4][:still], *np.full(len(amplitudes), 3.0)])
        return {
            "frequency": Parameter(np.pad(frequencies, ((still, 0), (0, 0))), unit=0.1 / unit),
            "lengthscale": positive(np.outer(reaches, unit * math.sqrt(len(unit)))),
            "variance": positive(scales.variance * np.maximum(shares, 1e-4)),
        }

    def _relevance(self, spreads: np.ndarray) -> Any:
        shape = self.components, len(spreads)
        rates = 1 / self.lengthscale**2 + (2 * math.pi * self.frequency) ** 2
        weights = np.resize(self.variance, self.components)
        return spreads * np.sqrt(np.average(np.resize(rates, shape), axis=0, weights=weights))
