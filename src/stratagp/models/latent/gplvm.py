"""The Bayesian GPLVM of Titsias and Lawrence (2010), and its deep, multi-view and dynamical forms.

One belief about the top latent values feeds a stack of layers for each view of the data.
"""

import itertools
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import Data
from stratagp.layers import Belief, Decoder, Normals, Stack, Statistics
from stratagp.layers.rules import AtMean
from stratagp.numerics.scope import compiled
from stratagp.parameters import formula, log_prior
from stratagp.registry import register

# Beliefs about a set of rows: the top latent values, and for each view its hidden layers'.
Latents = tuple[Normals, list[list[Normals]]]
# The statistics of each view's layers, and the beliefs' entropy less their KL.
Sums = tuple[list[list[Statistics]], Any]


@register
class LatentModel(eqx.Module):
    """A belief about latent inputs, and a stack of mappings from them to each view."""

    top: Belief
    stacks: tuple[Stack, ...]
    ends: tuple[int, ...] = eqx.field(static=True)  # of each view's columns among the targets

    def views(self, data: Data) -> list[tuple[Stack, Data]]:
        spans = itertools.pairwise((0, *self.ends))
        return [
            (stack, data.outputs(*span)) for stack, span in zip(self.stacks, spans, strict=True)
        ]

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        x, kl = self.top.infer(data, key)
        return sum((stack.bound(x, view, key) for stack, view in self.views(data)), -kl)

    @compiled
    def loss(self, data: Data, key: Array | None = None) -> Array:
        return -self.objective(data, key) - log_prior(self)

    @formula
    def statistics(self, data: Data) -> tuple[Sums, Latents]:
        """What these rows add to the bound and the posterior, and the beliefs about them."""
        (x, kl), views = self.top.infer(data), self.views(data)
        layers = [stack.statistics(x, view) for stack, view in views]
        rest = sum((stack.entropy(view) for stack, view in views), -kl)
        return (layers, rest), (x, [stack.infer(view) for stack, view in views])

    @formula
    def conclude(self, sums: Sums, like: Data) -> tuple["LatentPosterior", Array]:
        """The posterior and the collapsed bound from sums, however they were added up."""
        pairs = zip(self.views(like), sums[0], strict=True)
        views, bounds = zip(
            *(stack.conclude(own, view) for (stack, view), own in pairs), strict=True
        )
        return LatentPosterior(views), sum(bounds, sums[1])

    @formula
    def condition(self, data: Data) -> "LatentPosterior":
        return self.conclude(self.statistics(data)[0], data)[0]


@register
class LatentPosterior(eqx.Module):
    """The learned maps from the latent values to each view."""

    views: tuple[tuple[Decoder, ...], ...]

    @property
    def spans(self) -> list[slice]:
        """Each view's columns among the targets."""
        ends = itertools.accumulate(
            (len(view[-1].process.pattern) for view in self.views), initial=0
        )
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @formula
    def descend(self, x: Normals) -> Latents:
        """The hidden layers that follow from the top alone, by matching moments."""

        def hidden(view: tuple[Decoder, ...]) -> list[Normals]:
            return list(itertools.accumulate(view[:-1], _observe, initial=x))[1:]

        return x, [hidden(view) for view in self.views]

    @formula
    def decode(self, latents: Latents) -> Normals:
        """The noiseless targets, from the lowest latent layer of each view."""
        x, hidden = latents
        pairs = zip(self.views, hidden, strict=True)
        found = [view[-1].propagate([x, *own][-1]) for view, own in pairs]
        return jax.tree.map(lambda *each: jnp.hstack(each), *found)

    @formula
    def complete(self, latents: Latents, Y: Array) -> Normals:
        """The noiseless targets of rows with NaN in their gaps, given the best beliefs about them.

        Independent beliefs are too narrow along the directions that gaps leave open. The bound's
        curvature in the means restores those (linear response: Giordano, Broderick and Jordan).
        """
        weights, Y = 1.0 * ~jnp.isnan(Y), jnp.nan_to_num(Y)
        curvatures, present = (
            self.curvatures(weights),
            [w[-1].max(axis=1) for w in self._weights(weights)],
        )
        beliefs, shape = jax.tree.flatten(latents, lambda node: isinstance(node, Normals))
        joined = jax.tree.map(lambda *each: jnp.hstack(each), *beliefs)
        ends = np.cumsum([each.mean.shape[1] for each in beliefs])[:-1]

        def at(means: Array) -> Latents:
            parts = zip(jnp.split(means, ends, axis=1), beliefs, strict=True)
            return jax.tree.unflatten(shape, [Normals(m, x.variance) for m, x in parts])

        def decoded(means: Array) -> Normals:  # A view that a row lacks follows from the top.
            x, hidden = at(means)
            each = zip(present, hidden, self.descend(x)[1], strict=True)
            return self.decode(
                (x, [jax.tree.map(partial(jnp.where, p[:, None] > 0), *both) for p, *both in each])
            )

        def slopes(means: Array) -> tuple[Array, Array]:
            fit = jax.grad(lambda m: self.row_bounds(at(m), Y, weights, curvatures).sum())(means)
            return -fit, decoded(means).mean

        along = jax.linearize(slopes, joined.mean)[1]
        axes = jnp.eye(joined.mean.shape[1])[:, None] * jnp.ones_like(joined.mean)
        H, J = (each.swapaxes(0, 1) for each in jax.lax.map(along, axes))
        certain = isinstance(self.views[0][0].rule, AtMean)
        prior = 1.0 if certain else jnp.maximum(1 / joined.variance - jnp.diagonal(H, 0, 1, 2), 0)
        values, vectors = jnp.linalg.eigh(H + jnp.eye(H.shape[1]) * jnp.atleast_2d(prior)[:, None])
        full = jnp.sum((vectors.mT @ J) ** 2 / jnp.maximum(values, 1)[..., None], axis=1)
        counted = 0.0 if certain else jnp.sum(J**2 * joined.variance[..., None], axis=1)
        f = decoded(joined.mean)
        return Normals(f.mean, f.variance + jnp.maximum(full - counted, 0))

    @formula
    def updated(self, latents: Latents, Y: Any, weights: Any) -> "LatentPosterior":
        """With every layer's q(u) conditioned on further complete rows."""
        views = []
        for view, span, hidden in zip(self.views, self.spans, latents[1], strict=True):
            each = view, [latents[0], *hidden], [*hidden, Normals(Y[:, span], 0.0)]
            views.append(tuple(d.updated(x, y, weights) for d, x, y in zip(*each, strict=True)))
        return LatentPosterior(tuple(views))

    @formula
    def generate(self, x: Normals) -> Normals:
        return self.decode(self.descend(x))

    @formula
    def relevances(self, latents: Latents, weights: Array) -> list[list[Array]]:
        """How much each layer's outputs change along each of its inputs."""
        return [
            [
                each.relevance(h.mean, weights)
                for each, h in zip(view, [latents[0], *own], strict=True)
            ]
            for view, own in zip(self.views, latents[1], strict=True)
        ]

    def tempered(self, factors: list[float]) -> "LatentPosterior":
        """With each view's noise variance multiplied, so that its cells count for less."""

        def noises(posterior: LatentPosterior) -> list[Array]:
            return [view[-1].likelihood.variance for view in posterior.views]

        return eqx.tree_at(
            noises, self, [a * b for a, b in zip(noises(self), factors, strict=True)]
        )

    def _weights(self, weights: Array) -> list[list[Array]]:
        """Of each layer's outputs. A view that a row lacks has no hidden layers there."""
        found = []
        for view, span in zip(self.views, self.spans, strict=True):
            present = weights[:, span].max(axis=1, keepdims=True)
            hidden = [present * jnp.ones(len(each.process.pattern)) for each in view[:-1]]
            found.append([*hidden, weights[:, span]])
        return found

    @formula
    def curvatures(self, weights: Array) -> list[list[Array]]:
        pairs = zip(self.views, self._weights(weights), strict=True)
        return [list(map(Decoder.curvature, view, own)) for view, own in pairs]

    @formula
    def row_bounds(self, latents: Latents, Y: Array, weights: Array, curvatures: Any) -> Array:
        """For each row, a lower bound on E ln p(y | top latent values) with the maps held."""
        x, total = latents[0], jnp.zeros(len(Y))
        each = self.views, self.spans, latents[1], self._weights(weights), curvatures
        for view, span, hidden, own, bends in zip(*each, strict=True):
            targets = [*hidden, Normals(Y[:, span], 0.0)]
            total += sum(map(Decoder.expected_log_prob, view, [x, *hidden], targets, own, bends))
            total += own[-1].max(axis=1) * sum(h.entropy() for h in hidden)
        return total


def _observe(x: Normals, decoder: Decoder) -> Normals:
    f = decoder.propagate(x)
    return Normals(f.mean, f.variance + decoder.likelihood.variance)
