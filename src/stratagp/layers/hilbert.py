"""The Hilbert basis of Solin and Särkkä (2020): sines in a box, weighted by a kernel's spectrum."""

import heapq
import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.registry import register


@register
class HilbertBasis(eqx.Module):
    """Products over the inputs of sin(ω (x − low)), which are zero on the box and outside it."""

    low: Any  # (inputs,)
    length: Any  # (inputs,)
    orders: Any  # (functions, inputs): ω = π × order / length
    highest: int = eqx.field(static=True)  # order

    @staticmethod
    def around(
        X: np.ndarray, lengthscale: np.ndarray, count: int, highest: int = 16
    ) -> "HilbertBasis":
        """The `count` functions with most variance under an RBF kernel, in a box well around X."""
        margin = np.maximum(1.5 * lengthscale, 0.2 * np.ptp(X, axis=0))
        length, first = np.ptp(X, axis=0) + 2 * margin, (1,) * X.shape[1]
        cost, waiting, met, orders = (
            (lengthscale / length) ** 2,
            [(0.0, first)],
            {first},
            list[Any](),
        )
        while waiting and len(orders) < count:
            orders.append(order := heapq.heappop(waiting)[1])
            for higher in map(tuple, order + np.eye(len(order), dtype=int)):
                if higher not in met and max(higher) <= highest:
                    met.add(higher)
                    heapq.heappush(waiting, (cost @ np.square(higher), higher))
        return HilbertBasis(X.min(axis=0) - margin, length, np.array(orders), highest)

    def __call__(self, x: Array) -> Array:
        """The functions at one point."""
        angle = math.pi * ((x - self.low) / self.length).clip(0, 1)
        # Sines are dear, so each order is computed once and then looked up.
        table = jnp.sin(angle[:, None] * np.arange(1, self.highest + 1))
        table *= jnp.sqrt(2 / self.length)[:, None]
        return math.prod(row[order - 1] for row, order in zip(table, self.orders.T, strict=True))  # type: ignore[return-value]

    def variances(self, lengthscale: np.ndarray, variance: float) -> np.ndarray:
        """Of the weights, for an RBF kernel: its spectral density at each function's frequency."""
        scaled = math.pi * self.orders / self.length * lengthscale
        return variance * np.prod(
            math.sqrt(2 * math.pi) * lengthscale * np.exp(-(scaled**2) / 2), axis=1
        )
