"""A neural warp of the inputs, for a GP on top."""

import itertools
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratagp.data import Data
from stratagp.kernels import Kernel, Matern52
from stratagp.kernels.base import Points
from stratagp.numerics.chunks import map_rows
from stratagp.parameters import Parameter, formula, log_prior
from stratagp.parts import Scales, held, spread
from stratagp.priors import Normal
from stratagp.registry import register


@register
class Networks(eqx.Module):
    """Several small perceptrons of one target, side by side along a first axis."""

    centre: Any
    unit: Any
    weights: tuple[Any, ...]  # each (networks, inputs + 1, outputs), the last row being the bias

    @staticmethod
    def start(X: np.ndarray, seed: int, count: int = 3, width: int = 64) -> "Networks":
        rng, sizes = np.random.default_rng(seed), (X.shape[1], width, width, 1)
        weights = tuple(
            Parameter(
                rng.normal(0, (a + 1) ** -0.5, (count, a + 1, b)),
                unit=1.0,
                prior=Normal(0.0, 1.5 / (a + 1) ** 0.5),
            )
            for a, b in itertools.pairwise(sizes)
        )
        return Networks(X.mean(axis=0), spread(X), weights)

    @formula
    def __call__(self, X: Points) -> Float[Array, "n networks"]:
        def one(weights: tuple[Array, ...]) -> Array:
            hidden = (X - self.centre) / self.unit
            for W in weights[:-1]:
                hidden = jax.nn.silu(hidden @ W[:-1] + W[-1])
            return hidden @ weights[-1][:-1] + weights[-1][-1]

        count = len(self.weights[0])
        return jnp.hstack([one(tuple(W[at] for W in self.weights)) for at in range(count)])

    def loss(self, data: Data, key: Array | None = None) -> Array:
        """For a standardised target, with each network's noise variance at its best."""
        rows = data.weights.sum()
        squares = jnp.sum(data.weights * (data.y - self(data.X)) ** 2, axis=0) / rows
        return rows * jnp.sum(jnp.log(squares + 1e-8)) / 2 - log_prior(self)


@register
class Neural(Kernel):
    """The base on the inputs and on the mean of trained networks, which stay as they are."""

    networks: Any = held()
    base: Kernel = held(Matern52)

    @formula
    def warp(self, X: Points) -> Array:
        return jnp.column_stack([X, self.networks(X).mean(axis=1)])

    def _cross(self, A: Points, B: Points) -> Array:
        return self.base.cross(self.warp(A), self.warp(B))

    def _diagonal(self, X: Points) -> Array:
        return self.base.diagonal(self.warp(X))

    def _features(self, X: Points, key: Array) -> Array:
        return self.base.features(self.warp(X), key)

    def _warped(self, X: np.ndarray) -> np.ndarray:
        return map_rows(self.warp, X, numbers_a_row=64)

    def _start_inner(self, scales: Scales) -> Self:
        return replace(self, base=self.base.initialise(replace(scales, X=self._warped(scales.X))))

    def _relevance(self, spreads: np.ndarray) -> Any:
        """Along each input directly, and through the networks' first layer."""
        own = self.base.relevance(np.append(spreads, 1.0))
        through = np.sqrt(np.mean(self.networks.weights[0][:, :-1] ** 2, axis=(0, 2)))
        return np.hypot(own[:-1], own[-1] * through / np.linalg.norm(through))

    def coordinates(self, X: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        return self.base.coordinates(self._warped(X), np.append(spreads, 1.0))
