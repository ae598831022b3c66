"""Latent values of new rows, with the learned maps held."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import Data
from stratagp.kernels import Kernel
from stratagp.layers import Free, Normals, Sequences
from stratagp.layers.rules import AtMean
from stratagp.models.latent.gplvm import LatentPosterior, Latents
from stratagp.numerics.chunks import map_rows, pad_rows, padded_size
from stratagp.numerics.scope import compiled, one_blas_thread
from stratagp.parameters import unwrap
from stratagp.registry import register
from stratagp.training import scaled_quasi_newton
from stratagp.training.rows import minimise_rows

ANCHORS = 2048
_CANDIDATES = 128  # anchors that each frame of a sequence chooses among


def take(latents: Latents, rows: Any) -> Latents:
    return jax.tree.map(lambda each: each[rows], latents)


def _is_normals(node: Any) -> bool:
    return isinstance(node, Normals)


def in_chunks(posterior: LatentPosterior, function: Any, *trees: Any) -> Any:
    """`function(posterior, *trees)`, a chunk of the trees' rows at a time."""
    (leaves, shape), on_device = jax.tree.flatten(trees), jax.device_put(posterior)

    def chunk(*parts: np.ndarray) -> Any:
        return function(on_device, *jax.tree.unflatten(shape, parts))

    with one_blas_thread:
        return map_rows(chunk, *leaves, numbers_a_row=posterior.numbers_a_row // 8 + 1)


@functools.partial(jax.jit, static_argnames="count")
def _refine(
    posterior: LatentPosterior, start: Latents, Y: Array, count: int
) -> tuple[Latents, Array]:
    """Each row's best beliefs near `start`, and its bound."""
    weights, Y = (~jnp.isnan(Y)).astype(float), jnp.nan_to_num(Y)
    curvatures, certain = (
        posterior.curvatures(weights),
        isinstance(posterior.views[0][0].rule, AtMean),
    )
    widths = [each.mean.shape[1] for each in jax.tree.leaves(start, _is_normals)]

    def moved(latents: Latents, steps: Array) -> Latents:
        parts = iter(jnp.split(steps, np.cumsum(np.repeat(widths, 2))[:-1], axis=1))

        def one(x: Normals) -> Normals:  # in units in which the curvatures are about 1
            mean, change = x.mean + jnp.sqrt(x.variance) * next(parts), 2**0.5 * next(parts)
            return Normals(mean, x.variance if certain else x.variance * jnp.exp(change))

        return jax.tree.map(one, latents, is_leaf=_is_normals)

    def loss(latents: Latents) -> Array:
        x = latents[0]
        cost = jnp.sum(x.mean**2 + np.log(2 * np.pi), axis=1) / 2 if certain else x.kl()
        return cost - posterior.row_bounds(latents, Y, weights, curvatures)

    def search(latents: Latents, _: Any) -> tuple[Latents, Array]:
        like = jnp.zeros((len(Y), 2 * sum(widths)))
        steps, losses = minimise_rows(lambda steps: loss(moved(latents, steps)), like, count // 2)
        return moved(latents, steps), losses

    # The second search starts with the units that the first one found.
    found, losses = jax.lax.scan(search, start, length=2)
    return found, -losses[-1]


@register
@dataclass(frozen=True)
class Anchors:
    """Training rows from whose beliefs the search for a new row's starts."""

    latents: Latents
    decoded: np.ndarray
    precision: np.ndarray  # of each column

    def misfits(self, Y: np.ndarray) -> np.ndarray:
        """(rows, anchors): squared distances over the known cells, in noise variances."""
        r, Y = ~np.isnan(Y) * self.precision, np.nan_to_num(Y)
        own = np.sum(r * Y**2, axis=1, keepdims=True)
        return own - 2 * (r * Y) @ self.decoded.T + r @ self.decoded.T**2

    def nearest(self, Y: np.ndarray, count: int) -> np.ndarray:
        count = min(count, len(self.decoded))

        def chunk(Y: np.ndarray) -> np.ndarray:
            return np.argpartition(self.misfits(Y), count - 1, axis=1)[:, :count]

        return map_rows(chunk, Y, numbers_a_row=256).astype(int)

    def path(self, Y: np.ndarray) -> np.ndarray:
        """An anchor for each frame, by Viterbi: near the frame, and near the last frame's anchor."""
        misfits, near = self.misfits(Y), self.nearest(Y, _CANDIDATES)
        own = np.take_along_axis(misfits, near, axis=1)
        own /= np.median(own.min(axis=1)) + 1e-9
        spots = self.decoded * np.sqrt(self.precision)
        spots /= np.sqrt(np.median(np.sum(np.diff(spots, axis=0) ** 2, axis=1)) + 1e-9)
        cost, choices = own[0], []
        for before, now, misfit in zip(near[:-1], near[1:], own[1:], strict=True):
            a, b = spots[before], spots[now]
            jumps = np.sum(a**2, 1)[:, None] - 2 * a @ b.T + np.sum(b**2, 1)
            total = cost[:, None] + JUMP * np.sqrt(np.maximum(jumps, 0))
            choices.append(total.argmin(axis=0))
            cost = total.min(axis=0) + misfit
        path = [cost.argmin()]
        for choice in reversed(choices):
            path.append(choice[path[-1]])
        return near[np.arange(len(Y)), path[::-1]]


JUMP = 0.3


def infer_rows(
    posterior: LatentPosterior, anchors: Anchors, Y: np.ndarray, starts: int = 1, count: int = 40
) -> tuple[Latents, np.ndarray]:
    """Beliefs and bounds from each of a row's nearest anchors, as (starts, rows, ...)."""
    near = anchors.nearest(Y, starts).T
    refine = functools.partial(_refine, count=count)
    found = [in_chunks(posterior, refine, take(anchors.latents, each), Y) for each in near]
    return jax.tree.map(lambda *each: np.stack(each), *found)


@compiled
def _sequence_loss(state: Any, data: Data, key: None = None) -> Array:
    top, hidden, posterior, curvatures = unwrap(state)
    (x, kl), own = top.infer(data), [[h.infer(data)[0] for h in view] for view in hidden]
    return kl - jnp.sum(posterior.row_bounds((x, own), data.y, data.weights, curvatures))


def infer_piece(
    posterior: LatentPosterior, anchors: Anchors, kernel: Kernel, time: np.ndarray, Y: np.ndarray
) -> Latents:
    """The sites and the hidden layers of consecutive frames, which the prior ties together."""
    rows, size = len(Y), padded_size(len(Y))
    x, hidden = take(anchors.latents, pad_rows(anchors.path(Y), size))
    weights = ~np.isnan(pad_rows(Y, size)) * (np.arange(size) < rows)[:, None] * 1.0
    columns = pad_rows(time, size)[:, None], np.nan_to_num(pad_rows(Y, size)), weights, 0 * weights
    data, curvatures = Data(*columns, tuple(range(Y.shape[1]))), posterior.curvatures(weights)
    top, beliefs = Sequences(Free.at(x), kernel), [[Free.at(h) for h in view] for view in hidden]
    state = top, beliefs, posterior, curvatures
    found = unwrap(scaled_quasi_newton(_sequence_loss, state, data, max_steps=150).parameters)
    sites = Normals(found[0].sites.mean, found[0].sites.variance)
    hidden = [[Normals(h.mean, h.variance) for h in view] for view in found[1]]
    return take((sites, hidden), slice(rows))
