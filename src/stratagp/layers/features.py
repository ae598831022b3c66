"""Stationary kernels cut down to a finite basis, for which the sparse GP's bound is exact."""

import abc
import math
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratagp.kernels import Kernel, Matern52, Stationary
from stratagp.kernels.base import FEATURES, Points
from stratagp.layers.hilbert import HilbertBasis
from stratagp.layers.inducing import Inducing
from stratagp.numerics.scope import precision, to_numpy
from stratagp.numerics.waves import cosine, sine
from stratagp.parameters import formula, unwrap
from stratagp.parts import Scales, held
from stratagp.registry import register

_POOL = 2**17  # draws from which a spectrum's quantiles are read


class FiniteKernel(Kernel):
    """k(a, b) = φ(a) · φ(b), where φ depends on the parameters of `base`."""

    base: Stationary = held(Matern52)

    @property
    @abc.abstractmethod
    def size(self) -> int: ...

    @abc.abstractmethod
    def basis(self, X: Points) -> Float[Array, "n size"]: ...

    def _cross(self, A: Points, B: Points) -> Array:
        return self.basis(A) @ self.basis(B).T

    def _diagonal(self, X: Points) -> Array:
        return jnp.sum(self.basis(X) ** 2, axis=1)

    def _features(self, X: Points, key: Array) -> Array:
        return self.basis(X) @ jax.random.normal(key, (self.size, FEATURES))

    @formula
    def path(self, key: Array, X: Points) -> Array:
        return self.basis(X) @ jax.random.normal(key, (self.size,))

    def _start_inner(self, scales: Scales) -> Self:
        return replace(self, base=self.base.initialise(scales))

    def _relevance(self, spreads: np.ndarray) -> Any:
        return self.base.relevance(spreads)


@register
class Weights(Inducing):
    """The weights of a `FiniteKernel`'s basis, as inducing variables."""

    def Kuu(self, kernel: Any) -> Array:
        return jnp.eye(kernel.size)

    def Kuf(self, kernel: Any, X: Array) -> Array:
        return jax.lax.optimization_barrier(kernel.basis(X)).T  # Sines are too dear to repeat.

    def draw(self, kernel: Any, key: Array) -> Array:
        return jax.random.normal(key, (kernel.size,))


@register
class Hilbert(FiniteKernel):
    """Sines in a box, each with the base's spectral density at its frequency as its variance.

    They fade towards the walls, so beyond the data's `ends` the lost variance returns as noise.
    """

    sines: Any = held()
    ends: Any = held()

    @staticmethod
    def around(base: Stationary, X: np.ndarray, count: int, seed: int = 0) -> "Hilbert":
        lengthscale = np.broadcast_to(unwrap(base).lengthscale, X.shape[1])
        sines = HilbertBasis.around(X, lengthscale, count, highest=count, margin=2.5)
        sines = replace(sines, orders=sines.orders.astype(float))  # Gradients pass over it.
        return Hilbert(base, sines, np.stack([X.min(axis=0), X.max(axis=0)]))

    @property
    def size(self) -> int:
        return len(self.sines.orders)

    def _log_density(self) -> Array:
        """The spectrum of a mixture of RBF kernels with precisions p is a mixture of Gaussians."""
        p, log_weights = (each[::8] for each in self.base.spectrum())  # type: ignore[union-attr]
        lengthscale = self.base.lengthscale * np.ones(self.sines.orders.shape[1])
        squares = jnp.sum((math.pi * self.sines.orders / self.sines.length * lengthscale) ** 2, 1)
        heights = jax.nn.log_softmax(log_weights) + len(lengthscale) * jnp.log(2 * math.pi / p) / 2
        shape = jax.nn.logsumexp(heights - squares[:, None] / (2 * p), axis=1)
        return shape + jnp.log(self.base.variance) + jnp.sum(jnp.log(lengthscale))

    def basis(self, X: Points) -> Array:
        return jax.vmap(self.sines)(X) * jnp.exp(self._log_density() / 2)

    def _diagonal(self, X: Points) -> Array:
        own, walls = super()._diagonal(X), (self.sines.low, self.sines.low + self.sines.length)
        below = (self.ends[0] - X) / (self.ends[0] - walls[0])
        above = (X - self.ends[1]) / (walls[1] - self.ends[1])
        outside = jnp.max(jnp.maximum(below, above), axis=1).clip(0, 1)
        return own + outside**2 * jnp.maximum(self.base.variance - own, 0)


def _wave_scales(base: Stationary, count: int) -> np.ndarray:
    """Evenly spaced quantiles of the standard deviation of the Gaussians that a spectrum mixes."""
    with precision():
        p, log_weights = to_numpy(unwrap(base).spectrum())  # type: ignore[misc]
    shares = (np.arange(count) + 0.5) / count
    return np.sqrt(p[np.searchsorted(np.exp(log_weights).cumsum(), shares)])


@register
class Fourier(FiniteKernel):
    """A sine and a cosine at each of some frequencies from the base's spectrum (Rahimi, Recht)."""

    waves: Any = held()  # (inputs, pairs), in radians a lengthscale
    origin: Any = held()
    emphasis: Any = held()  # on each pair's variance, with a mean of 1; None if all are alike

    @staticmethod
    def around(base: Stationary, X: np.ndarray, count: int, seed: int = 0) -> "Fourier":
        """High frequencies are drawn too often, and count for less.

        Drawn in proportion, too few of them would carry what the data leave uncertain.
        """
        rng, pairs, width = np.random.default_rng(seed), -(-count // 2), X.shape[1]
        lengths = _wave_scales(base, _POOL) * np.sqrt(rng.chisquare(width, _POOL))
        roots = (np.arange(pairs) + 0.5) / pairs  # of the share of the spectrum that lies higher
        directions = rng.normal(size=(width, pairs))
        waves = directions / np.linalg.norm(directions, axis=0) * np.quantile(lengths, 1 - roots**2)
        return Fourier(base, waves, X.mean(axis=0), 2 * roots)

    @staticmethod
    def evenly(base: Stationary, X: np.ndarray, count: int) -> "Fourier":
        """With waves that follow the spectrum once standard normal numbers multiply them."""
        scales = _wave_scales(base, -(-count // 2))
        return Fourier(base, np.tile(scales, (X.shape[1], 1)), X.mean(axis=0))

    @property
    def size(self) -> int:
        return 2 * self.waves.shape[1]

    def basis(self, X: Points) -> Array:
        angles = (X - self.origin) / self.base.lengthscale @ self.waves
        emphasis = 1 if self.emphasis is None else jnp.tile(self.emphasis, 2)
        amplitude = jnp.sqrt(2 * self.base.variance * emphasis / self.size)
        return amplitude * jnp.hstack([cosine(angles), sine(angles)])

    def _diagonal(self, X: Points) -> Array:
        return jnp.full(len(X), self.base.variance)
