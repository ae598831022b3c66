"""Predictions through a stack of layers, whatever trained them."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import Points
from stratagp.layers.base import Layer, Outputs
from stratagp.layers.latent_inputs import LatentInputs
from stratagp.likelihoods import Likelihood
from stratagp.models.base import Mixture, Posterior, describe_outputs
from stratagp.numerics.quadrature import normal_points
from stratagp.parameters import formula
from stratagp.registry import register


def next_input(hidden: Array, X: Points, input_skip: bool) -> Array:
    return jnp.hstack([hidden, X]) if input_skip else hidden


def shocks_of(layers: Sequence[Layer]) -> int:
    return sum(layer.shocks for layer in layers)


def through(
    hidden: Sequence[Layer], X: Points, noise: Array, input_skip: bool, after: Array | None = None
) -> Array:
    """The top layer's input, with each hidden layer taking its share of the noise's last axis.

    `after` is the output of a layer before these.
    """
    ends = np.cumsum([layer.shocks for layer in hidden], dtype=int)
    inputs = X if after is None else next_input(after, X, input_skip)
    for layer, own in zip(hidden, jnp.split(noise, ends, axis=-1), strict=False):
        inputs = next_input(layer.sample(inputs, own), X, input_skip)
    return inputs


def fixed_points(hidden: Sequence[Layer], count: int | None = None) -> np.ndarray:
    """(components, shocks): noise shared by all rows, so that none affects another.

    Rows that are tied together each have their own: (components, rows, shocks).
    """
    width = shocks_of(hidden)
    if not width:
        return np.zeros((count or 1, 0))
    # Narrow layers model jumps, where the far tails of a hidden value decide the side.
    points = normal_points(count or (128 if width <= 2 else 32), width)
    if rows := max(layer.tied_rows for layer in hidden):
        orders = np.random.default_rng(0).random((len(points), rows)).argsort(axis=0)
        return points[orders]
    return points


@register
class DeepPosterior(Posterior):
    """A mixture over fixed draws through the hidden layers."""

    layers: tuple[Any, ...]  # conditioned; the last is a Process or a ParallelProcess
    points: Any  # see `fixed_points`
    input_skip: bool = eqx.field(static=True)

    @staticmethod
    def of(
        likelihood: Likelihood,
        layers: tuple[Any, ...],
        skip: bool = False,
        components: int | None = None,
    ) -> "DeepPosterior":
        return DeepPosterior(likelihood, layers, fixed_points(layers[:-1], components), skip)

    def describe(self) -> dict[str, Any]:
        *hidden, top = self.layers
        parts = (getattr(layer, "kernel", type(layer).__name__) for layer in hidden)
        kernels = {f"Layer {at}": part for at, part in enumerate(parts, 1)}
        return kernels | describe_outputs(f"Layer {len(self.layers)}", top, self.likelihood)

    @property
    def components(self) -> int:
        return len(self.points)

    def relevance(self, spreads: np.ndarray) -> np.ndarray:
        latent = self.layers[0].shocks * isinstance(self.layers[0], LatentInputs)
        return super().relevance(np.append(spreads, np.ones(latent)))[: len(spreads)]

    def _layers(self, component: Array) -> tuple[Any, ...]:
        return self.layers

    def _picked(self, key: Array) -> tuple[Any, ...]:
        return self._layers(
            jax.random.randint(jax.random.fold_in(key, 999), (), 0, self.components)
        )

    @formula
    def mixture(self, X: Points) -> tuple[Mixture, Mixture]:
        def top_input(component: Array, point: Array) -> Array:
            return through(self._layers(component)[:-1], X, point, self.input_skip)

        components = jnp.arange(self.components)
        each = components, jax.vmap(top_input)(components, self.points)
        means, variances = jax.lax.map(lambda own: self._layers(own[0])[-1].marginals(own[1]), each)
        return means.swapaxes(0, 1), variances.swapaxes(0, 1)

    def _compose(self, value: Callable[..., Array], depth: int, key: Array, X: Points) -> Array:
        """What follows the first `depth` layers, each evaluated as `value(layer, key, inputs)`."""
        inputs = X
        for index, layer in enumerate(self._picked(key)[:depth]):
            skip = self.input_skip and index < len(self.layers) - 1
            inputs = next_input(value(layer, jax.random.fold_in(key, index), inputs), X, skip)
        return inputs

    @formula
    def draw(self, keys: Array, X: Points) -> Array:
        return jax.lax.map(lambda key: self._compose(_draw, len(self.layers), key, X), keys)

    @formula
    def path(self, key: Array, X: Points) -> Outputs:
        return self._compose(_path, len(self.layers), key, X)

    @formula
    def joint(self, X: Points) -> tuple[Outputs, Array]:
        """Correlations from 128 fixed draws of the hidden layers, around the usual marginals."""
        mean, variance = self.marginals(X)

        def add(total: Array, key: Array) -> tuple[Array, None]:
            centre, covariance = self._picked(key)[-1].joint(self._compose(_draw, -1, key, X))
            return total + covariance + jnp.einsum("id,jd->dij", centre - mean, centre - mean), None

        zero = jnp.zeros((mean.shape[1], len(X), len(X)))
        total = jax.lax.scan(add, zero, jax.random.split(jax.random.key(0), 128))[0]
        stretch = jnp.sqrt(variance.T / jnp.maximum(jnp.diagonal(total, axis1=1, axis2=2), 1e-300))
        return mean, stretch[:, :, None] * total * stretch[:, None, :]


@register
class SampledPosterior(DeepPosterior):
    """Each component of the mixture also has its own draw of some of the layers' arrays."""

    draws: tuple[Any, ...]  # like `layers`: those arrays with a first axis, and None for the rest

    @staticmethod
    def drawing(
        centre: DeepPosterior, where: Callable[[Any], Array], draws: Sequence[Array]
    ) -> "SampledPosterior":
        """`where` finds the drawn array in a layer, and `draws` has its values for each layer."""
        blank = jax.tree.map(lambda _: None, centre.layers)
        drawn = eqx.tree_at(
            lambda layers: list(map(where, layers)), blank, list(draws), is_leaf=lambda n: n is None
        )
        points = fixed_points(centre.layers[:-1], max(len(draws[0]), centre.components))
        return SampledPosterior(centre.likelihood, centre.layers, points, centre.input_skip, drawn)

    def _layers(self, component: Array) -> tuple[Any, ...]:
        own = jax.tree.map(lambda draws: jnp.asarray(draws)[component % len(draws)], self.draws)
        return eqx.combine(own, self.layers)

    def _plain(self) -> DeepPosterior:
        return DeepPosterior(self.likelihood, self.layers, self.points, self.input_skip)

    @property
    def processes(self) -> tuple[Any, ...]:
        return self._plain().processes

    def prior(self) -> Any:
        return self._plain().prior()


def _path(layer: Layer, key: Array, X: Points) -> Outputs:
    return layer.path(key, X)


def _draw(layer: Layer, key: Array, X: Points) -> Outputs:
    return layer.draw(key[None], X)[0]
