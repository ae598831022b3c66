"""A kernel on inputs that are each stretched by a learned, monotone curve."""

from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import Kernel, Points
from stratagp.kernels.stationary import Matern52
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, held, learned, spread
from stratagp.priors import LogNormal, Normal
from stratagp.registry import register


@register
class Stretched(Kernel):
    """base(u(a), u(b)) with u = asinh((x − centre) / width): a line near the centre, then a log.

    u is scaled to leave each column's `ends` in place, so the base keeps the user's units.
    """

    base: Kernel = held(Matern52)
    centre: Value = learned(signed=True)
    width: Value = learned()
    ends: Any = held(lambda: np.array([[0.0], [1.0]]))  # (2, columns)

    def _stretch(self, X: Points) -> Array:
        (low, high), u = jnp.arcsinh((self.ends - self.centre) / self.width), (X - self.centre)
        share = (jnp.arcsinh(u / self.width) - low) / (high - low)
        return self.ends[0] + (self.ends[1] - self.ends[0]) * share

    @formula
    def stretch(self, X: Points) -> Array:
        """The inputs as the base sees them."""
        return self._stretch(self._select(X))

    def _cross(self, A: Points, B: Points) -> Array:
        return self.base.cross(self._stretch(A), self._stretch(B))

    def _diagonal(self, X: Points) -> Array:
        return self.base.diagonal(self._stretch(X))

    def _features(self, X: Points, key: Array) -> Array:
        return self.base.features(self._stretch(X), key)

    def _start_inner(self, scales: Scales) -> Self:
        low, unit = np.quantile(scales.X, 0.05, axis=0), spread(scales.X)
        ends = np.stack([low, np.maximum(np.quantile(scales.X, 0.95, axis=0), low + unit)])
        return replace(self, base=self.base.initialise(scales), ends=ends)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        # A skewed column starts as a logarithm from its crowded end, and an even one as a line.
        X, unit = scales.X, spread(scales.X)
        skew = np.mean(((X - X.mean(axis=0)) / unit) ** 3, axis=0)
        centre = np.select([skew > 0.5, skew < -0.5], [X.min(0), X.max(0)], np.median(X, axis=0))
        width = unit * np.where(np.abs(skew) > 0.5, 2 / (1 + skew**2), 4.0).clip(0.05)
        return {
            "centre": Parameter(centre, unit=unit / 4, prior=Normal(centre, unit)),
            "width": Parameter(width, bounds=(unit / 100, 100 * unit), prior=LogNormal(width, 1.5)),
        }

    def _relevance(self, spreads: np.ndarray) -> Any:
        return self.base.relevance(spreads)

    def coordinates(self, X: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        own = spreads[self._positions(len(spreads), None)]
        return self.base.coordinates(np.asarray(self.stretch(X)), own)
