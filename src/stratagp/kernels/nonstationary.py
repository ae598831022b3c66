"""Kernels whose lengthscales are a learned function of the input."""

from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import Kernel, Points
from stratagp.kernels.stationary import RBF, Matern52, Stationary
from stratagp.numerics.distance import squared_distances
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, held, learned, spread
from stratagp.priors import Normal
from stratagp.registry import register

ANCHORS = 12


def _far_apart(X: np.ndarray, count: int) -> np.ndarray:
    """Rows chosen one by one, each the farthest from those before it."""
    Z = (X - X.mean(axis=0)) / spread(X)
    chosen, nearest = [], -np.sum(Z**2, axis=1)
    for step in range(count):
        chosen.append(int(np.argmax(nearest.round(9))))
        gaps = np.sum((Z - Z[chosen[-1]]) ** 2, axis=1)
        nearest = np.minimum(nearest, gaps) if step else gaps
    return X[chosen]


@register
class Paciorek(Kernel):
    """A stationary `base` kernel with a lengthscale function ℓ(x) for each column:

        k(a, b) = variance Π_d √(ℓ_d(a) ℓ_d(b) / M_d) · correlation(Σ_d (a_d − b_d)² / M_d),

    where M_d = (ℓ_d(a)² + ℓ_d(b)²) / 2. ln ℓ(x) is the log of the base's lengthscale plus Gaussian
    bumps of width `reach` at `anchors`, with the learned heights `stretch`: (anchors, columns).
    """

    base: Stationary = held(Matern52)
    stretch: Value = learned(signed=True)
    anchors: Any = held()
    reach: Any = held()

    def __check_init__(self) -> None:
        if not isinstance(self.base, Stationary) or self.base.columns is not None:
            raise ValueError(f"base must be a stationary kernel without columns, not {self.base!r}")

    def _lengthscales(self, X: Points) -> Array:
        if self.anchors is None:
            return jnp.broadcast_to(self.base.lengthscale, X.shape)
        bumps = jnp.exp(-squared_distances(self.anchors, X, self.reach) / 2)
        return self.base.lengthscale * jnp.exp(bumps.T @ self.stretch)

    @formula
    def lengthscales(self, X: Points) -> Array:
        """ℓ(x) at each row, in the units of the kernel's columns."""
        return self._lengthscales(self._select(X))

    def _cross(self, A: Points, B: Points) -> Array:
        a, b = self._lengthscales(A).T[:, :, None], self._lengthscales(B).T[:, None, :]
        M = (a**2 + b**2) / 2
        r2 = jnp.sum((A.T[:, :, None] - B.T[:, None, :]) ** 2 / M, axis=0)
        shrink = jnp.exp(jnp.sum(jnp.log(a * b / M), axis=0) / 2)
        return self.base.variance * shrink * self.base.correlation(r2)

    def _diagonal(self, X: Points) -> Array:
        return jnp.full(len(X), self.base.variance)

    def _start_inner(self, scales: Scales) -> Self:
        width = scales.X.shape[1]
        anchors = _far_apart(scales.X, ANCHORS) if self.anchors is None else self.anchors
        spacing = 3.5 * spread(scales.X) / len(anchors) ** (1 / width)
        reach = 1.5 * spacing if self.reach is None else self.reach
        base = self.base.initialise(scales)
        return replace(self, base=base, anchors=np.asarray(anchors, float), reach=reach)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return {"stretch": Parameter(0 * self.anchors, unit=1.0, prior=Normal(0.0, 0.7))}

    def _relevance(self, spreads: np.ndarray) -> Any:
        return spreads / self.base.lengthscale


@register
class Gibbs(Paciorek):
    """`Paciorek` on the RBF kernel."""

    base: Stationary = held(RBF)
