"""The Hilbert basis of Solin and Särkkä (2020): sines in a box, weighted by a kernel's spectrum."""

import heapq
import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.numerics.waves import cosine, sine
from stratagp.registry import register


def _spectrum(scaled: np.ndarray) -> np.ndarray:
    """Of a product of Matérn 5/2 kernels, one an input, at frequencies times lengthscales."""
    return np.prod(16 / (3 * math.sqrt(5)) * (1 + scaled**2 / 5) ** -3, axis=-1)


@register
class HilbertBasis(eqx.Module):
    """Products over the inputs of sin(ω (x − low)), which are zero on the box and outside it."""

    low: Any  # (inputs,)
    length: Any  # (inputs,)
    orders: Any  # (functions, inputs): ω = π × order / length
    highest: int = eqx.field(static=True)  # order

    @staticmethod
    def around(
        X: np.ndarray, lengthscale: np.ndarray, count: int, highest: int = 40, margin: float = 1.5
    ) -> "HilbertBasis":
        """The `count` functions with most variance under the kernel, in a box around X.

        The box is wider by `margin` lengthscales on every side, and at least by a fifth.
        """
        room = np.maximum(margin * lengthscale, 0.2 * np.ptp(X, axis=0))
        length, first = np.ptp(X, axis=0) + 2 * room, (1,) * X.shape[1]
        unit, waiting, met, orders = (
            math.pi * lengthscale / length,
            [(0.0, first)],
            {first},
            list[Any](),
        )
        # Along an input that hardly matters the first sine, nearly constant, is all that is needed.
        tops = np.where(lengthscale > 3 * np.ptp(X, axis=0), 1, highest)
        while waiting and len(orders) < count:
            orders.append(order := heapq.heappop(waiting)[1])
            for higher in map(tuple, order + np.eye(len(order), dtype=int)):
                if higher not in met and np.all(higher <= tops):
                    met.add(higher)
                    heapq.heappush(waiting, (-float(_spectrum(unit * higher)), higher))
        return HilbertBasis(X.min(axis=0) - room, length, np.array(orders), int(np.max(orders)))

    def __call__(self, x: Array) -> Array:
        """The functions at one point."""
        return self.with_slopes(x[None])[0][0]

    def with_slopes(self, X: Array) -> tuple[Array, Array]:
        """The functions as (rows, functions), and their slopes as (inputs, rows, functions)."""
        share, length = ((X - self.low) / self.length).T[..., None], self.length[:, None, None]
        orders = np.arange(1, self.highest + 1)
        angles, inside = math.pi * share.clip(0, 1) * orders, (share >= 0) & (share <= 1)
        # A product with zeros and ones looks up many rows several times faster than indexing.
        lookup = jnp.sqrt(2 / length) * (orders[:, None] == self.orders.T.round()[:, None])
        sines = sine(angles) @ lookup
        slopes = (inside * cosine(angles) * orders * math.pi / length) @ lookup
        others = [math.prod([*sines[:at], *sines[at + 1 :]]) for at in range(len(sines))]
        return sines[0] * others[0], slopes * jnp.stack(others)

    def variances(self, lengthscale: np.ndarray, variance: float) -> np.ndarray:
        """Of the weights: the kernel's spectral density at each function's frequency."""
        scaled = math.pi * self.orders / self.length * lengthscale
        return variance * np.prod(lengthscale) * _spectrum(scaled)
