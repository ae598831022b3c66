"""Kernels that tie a costly simulator to cheaper ones."""

import functools
import math
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.spatial import KDTree

from stratagp.data import output_of
from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.kernels.stationary import RBF, Blend
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, held, learned, positive, spread
from stratagp.priors import Normal
from stratagp.registry import register


@register
class Autoregressive(Kernel):
    """f_t(x) = gain_t · f_{t−1}(x) + δ_t(x), where the last column is the level t, from 0.

    `parts` are the kernels of f_0 and of each δ; one kernel serves as the pattern for all.
    """

    parts: Any = held(lambda: (Blend(),))
    gains: Value = learned(signed=True)

    def _loadings(self, X: Points) -> list[Array]:
        """How much of each part is in each row."""
        level, gains = output_of(X), jnp.append(1.0, self.gains * jnp.ones(len(self.parts) - 1))
        reached = jnp.where(jnp.arange(len(gains)) <= level[:, None], gains, 1)
        return [(level >= at) * reached[:, at + 1 :].prod(axis=1) for at in range(len(gains))]

    def _cross(self, A: Points, B: Points) -> Array:
        each = zip(self.parts, self._loadings(A), self._loadings(B), strict=True)
        return functools.reduce(
            jnp.add, (k.cross(A[:, :-1], B[:, :-1]) * jnp.outer(a, b) for k, a, b in each)
        )

    def _diagonal(self, X: Points) -> Array:
        each = zip(self.parts, self._loadings(X), strict=True)
        return functools.reduce(jnp.add, (k.diagonal(X[:, :-1]) * a**2 for k, a in each))

    def _features(self, X: Points, key: Array) -> Array:
        each = zip(
            self.parts, self._loadings(X), jax.random.split(key, len(self.parts)), strict=True
        )
        return functools.reduce(
            jnp.add, (k.features(X[:, :-1], key) * a[:, None] for k, a, key in each)
        )

    def _start_inner(self, scales: Scales) -> Self:
        lowest, *higher = scales.by_output()
        parts = self.parts * (1 + len(higher)) if len(self.parts) == 1 else self.parts
        own = [replace(scales, X=scales.X[:, :-1], y=scales.y, variance=lowest.variance)]
        # A difference starts as a slow trend, large enough to undo what the level below has.
        slow = replace(own[0], pooled=True, reach=2 * scales.reach)
        own += [replace(slow, variance=3 * each.variance) for each in higher]
        return replace(self, parts=tuple(k.initialise(s) for k, s in zip(parts, own, strict=True)))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        levels, unit = scales.by_output(), spread(scales.X[:, :-1])

        def ratio(low: Scales, high: Scales) -> float:
            """Of the spreads, with the sign of the covariance between nearest rows."""
            nearest = low.y[KDTree(low.X / unit).query(high.X / unit)[1]]
            size = math.sqrt(high.variance / low.variance) if len(high.y) > 1 else 1.0
            return -size if np.sum(nearest * (high.y - high.location)) < 0 else size

        start = np.array(list(map(ratio, levels, levels[1:])))
        return {"gains": Parameter(start, unit=np.abs(start), prior=Normal(0, 2 * np.abs(start)))}

    def _relevance(self, spreads: np.ndarray) -> Any:
        relevance = np.max([k.relevance(spreads[:-1]) for k in self.parts], axis=0)
        # Levels lie far apart, so that no inducing point is placed between two of them.
        return np.append(relevance, 100 * spreads[-1] * (relevance.max() or 1.0))


@register
class Fused(Kernel):
    """scale(x, x′) · [response(f, f′) + slope · f f′] + bias(x, x′), where the first column is f.

    f is the value of the level below, measured from `centre`.
    """

    scale: Kernel = held(Blend)
    bias: Kernel = held(Blend)
    response: Kernel = held(RBF)
    slope: Value = learned()
    centre: Value = learned(signed=True)

    def _line(self, X: Points) -> Array:
        return jnp.sqrt(self.slope) * (X[:, :1] - self.centre)

    def _cross(self, A: Points, B: Points) -> Array:
        in_f = self.response.cross(A[:, :1], B[:, :1]) + self._line(A) * self._line(B).T
        return self.scale.cross(A[:, 1:], B[:, 1:]) * in_f + self.bias.cross(A[:, 1:], B[:, 1:])

    def _diagonal(self, X: Points) -> Array:
        in_f = self.response.diagonal(X[:, :1]) + self._line(X)[:, 0] ** 2
        return self.scale.diagonal(X[:, 1:]) * in_f + self.bias.diagonal(X[:, 1:])

    def _features(self, X: Points, key: Array) -> Array:
        keys = jax.random.split(key, 4)
        in_f = self.response.features(X[:, :1], keys[0])
        in_f += self._line(X) * jax.random.rademacher(keys[1], (FEATURES,), float)
        return self.scale.features(X[:, 1:], keys[2]) * in_f + self.bias.features(X[:, 1:], keys[3])

    def _start_inner(self, scales: Scales) -> Self:
        of_x = replace(scales, X=scales.X[:, 1:])
        of_f = replace(scales, X=scales.X[:, :1], columns=None, reach=3.0)
        return replace(
            self,
            scale=self.scale.initialise(replace(of_x, variance=1.0, reach=4.0)),
            bias=self.bias.initialise(replace(of_x, variance=scales.variance / 20, pooled=True)),
            response=self.response.initialise(of_f),
        )

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        unit = spread(scales.X[:, 0])
        centre = Parameter(scales.X[:, 0].mean(), unit=unit, fixed=True)
        return {"slope": positive(scales.variance / unit**2), "centre": centre}

    def _relevance(self, spreads: np.ndarray) -> Any:
        of_x = np.maximum(self.scale.relevance(spreads[1:]), self.bias.relevance(spreads[1:]))
        return np.append(self.response.relevance(spreads[:1]), of_x)
