"""The doubly stochastic deep Gaussian process of Salimbeni and Deisenroth (2017)."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import Data
from stratagp.kernels.base import Points
from stratagp.layers import Process
from stratagp.layers.process import Outputs
from stratagp.likelihoods import Likelihood
from stratagp.models.base import (
    Mixture,
    Model,
    Posterior,
    describe_outputs,
    expected_log_likelihood,
)
from stratagp.numerics.quadrature import normal_points
from stratagp.parameters import formula
from stratagp.registry import register


def _next_input(hidden: Array, X: Points, input_skip: bool) -> Array:
    return jnp.hstack([hidden, X]) if input_skip else hidden


def _top_input(
    hidden: Sequence[Any], X: Points, noises: Sequence[Array], input_skip: bool
) -> Array:
    """Pass X through the hidden layers, drawing each row from its marginal by this noise."""
    inputs = X
    for layer, noise in zip(hidden, noises, strict=True):
        mean, variance = layer.marginals(inputs)
        inputs = _next_input(mean + jnp.sqrt(variance) * noise, X, input_skip)
    return inputs


@register
class DeepGP(Model):
    """Layers in sequence. With `input_skip`, later ones also see X, after the hidden values."""

    layers: tuple[Any, ...] = eqx.field(converter=tuple)  # SparseLayer; the last may be parallel
    likelihood: Likelihood
    input_skip: bool = eqx.field(default=False, static=True)

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        """An unbiased estimate of the bound, from one draw a row through the hidden layers."""
        *hidden, top = self.layers
        if key is None:
            raise ValueError("the deep GP's bound is estimated by sampling, so it needs a key")
        widths = [layer.q.mean.shape[1] for layer in hidden]
        noise = jax.random.normal(key, (len(data), sum(widths)))
        noises = jnp.split(noise, np.cumsum(widths, dtype=int), axis=1)[:-1]
        marginals = top.marginals(_top_input(hidden, data.X, noises, self.input_skip))
        kl = sum(layer.kl() for layer in self.layers)
        return expected_log_likelihood(self.likelihood, data, *marginals) - kl

    @formula
    def condition(self, data: Data | None = None) -> "DeepPosterior":
        """q(u) already holds what training learned from the data."""
        processes = tuple(layer.condition() for layer in self.layers)
        return DeepPosterior.of(self.likelihood, processes, self.input_skip)


@register
class DeepPosterior(Posterior):
    layers: tuple[Any, ...]  # each a Process; the last may be a ParallelProcess
    points: Any  # (components, hidden widths): noise shared by all rows, so none affects another
    input_skip: bool = eqx.field(static=True)

    @staticmethod
    def of(likelihood: Likelihood, layers: tuple[Any, ...], skip: bool = False) -> "DeepPosterior":
        width = sum(len(layer.pattern) for layer in layers[:-1])
        # Narrow layers model jumps, where the far tails of a hidden value decide the side.
        points = normal_points(128 if width <= 2 else 32, width) if width else np.zeros((1, 0))
        return DeepPosterior(likelihood, layers, points, skip)

    def describe(self) -> dict[str, Any]:
        *hidden, top = self.layers
        kernels = {f"Layer {at}": layer.kernel for at, layer in enumerate(hidden, 1)}
        return kernels | describe_outputs(f"Layer {len(self.layers)}", top, self.likelihood)

    @property
    def components(self) -> int:
        return len(self.points)

    def _top_inputs(self, X: Points) -> Array:
        hidden = self.layers[:-1]
        ends = np.cumsum([len(layer.pattern) for layer in hidden], dtype=int)

        def through(point: Array) -> Array:
            return _top_input(hidden, X, jnp.split(point, ends)[:-1], self.input_skip)

        return jax.vmap(through)(self.points)

    @formula
    def mixture(self, X: Points) -> tuple[Mixture, Mixture]:
        means, variances = jax.lax.map(self.layers[-1].marginals, self._top_inputs(X))
        return means.swapaxes(0, 1), variances.swapaxes(0, 1)

    def _compose(self, value: Callable[..., Array], depth: int, key: Array, X: Points) -> Array:
        """What follows the first `depth` layers, each evaluated as `value(layer, key, inputs)`."""
        inputs = X
        for index, layer in enumerate(self.layers[:depth]):
            skip = self.input_skip and index < len(self.layers) - 1
            inputs = _next_input(value(layer, jax.random.fold_in(key, index), inputs), X, skip)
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
            centre, covariance = self.layers[-1].joint(self._compose(_draw, -1, key, X))
            return total + covariance + jnp.einsum("id,jd->dij", centre - mean, centre - mean), None

        zero = jnp.zeros((mean.shape[1], len(X), len(X)))
        total = jax.lax.scan(add, zero, jax.random.split(jax.random.key(0), 128))[0]
        stretch = jnp.sqrt(variance.T / jnp.maximum(jnp.diagonal(total, axis1=1, axis2=2), 1e-300))
        return mean, stretch[:, :, None] * total * stretch[:, None, :]


def _path(layer: Process, key: Array, X: Points) -> Outputs:
    return layer.path(key, X)


def _draw(layer: Process, key: Array, X: Points) -> Outputs:
    return layer.draw(key[None], X)[0]
