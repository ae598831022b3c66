"""Mappings in sequence, with a belief about the values between each two: the mean-field deep GP."""

from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from stratagp.data import Data
from stratagp.layers.beliefs import Belief, row_weights
from stratagp.layers.collapsed import collapsed_bound
from stratagp.layers.mapping import Decoder, Mapping
from stratagp.layers.psi import Normals
from stratagp.layers.statistics import Statistics
from stratagp.registry import register


def hidden_targets(h: Normals, data: Data) -> Data:
    """A hidden layer's means as targets, in the rows that have any of `data`'s targets."""
    weights = row_weights(data)[:, None]
    return Data(data.X, h.mean, weights, jnp.zeros_like(weights), (0,) * h.mean.shape[1])


@register
class Stack(eqx.Module):
    """From the top input down to the data. Its methods expect unwrapped parameters."""

    mappings: tuple[Mapping, ...]
    hidden: tuple[Belief, ...] = ()  # one fewer

    def infer(self, data: Data, key: Array | None = None) -> list[Normals]:
        return [belief.infer(data, key)[0] for belief in self.hidden]

    def _steps(self, x: Normals, hidden: list[Normals], data: Data) -> Iterator[Any]:
        targets = [*((hidden_targets(h, data), h.variance) for h in hidden), (data, 0.0)]
        return zip(self.mappings, [x, *hidden], targets, strict=True)

    def entropy(self, data: Data, key: Array | None = None) -> Array | float:
        return sum((row_weights(data) @ h.entropy() for h in self.infer(data, key)), 0.0)

    def bound(self, x: Normals, data: Data, key: Array | None = None) -> Array:
        """Each layer's bound, plus the entropy of the beliefs between them."""
        steps = self._steps(x, self.infer(data, key), data)
        fits = [each.bound(given, *to) for each, given, to in steps]
        return jnp.sum(jnp.stack(fits)) + self.entropy(data, key)

    def statistics(self, x: Normals, data: Data) -> list[Statistics]:
        steps = self._steps(x, self.infer(data), data)
        return [each.statistics(given, *to) for each, given, to in steps]

    def conclude(
        self, statistics: list[Statistics], like: Data
    ) -> tuple[tuple[Decoder, ...], Array]:
        """A decoder for each layer, and the sum of their collapsed bounds."""
        patterns = [*((0,) * each.psi1y.shape[1] for each in statistics[:-1]), like.pattern]
        bounds = list(map(collapsed_bound, statistics, patterns))
        return tuple(map(Mapping.conclude, self.mappings, statistics, patterns)), sum(
            bounds[1:], bounds[0]
        )

    def condition(self, x: Normals, data: Data) -> tuple[Decoder, ...]:
        return self.conclude(self.statistics(x, data), data)[0]
