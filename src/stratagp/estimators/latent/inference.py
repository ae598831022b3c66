"""Latent values of new rows, with the learned maps held."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import Data
from stratagp.estimators.latent.anchors import Anchors
from stratagp.kernels import Kernel
from stratagp.layers import Free, Normals, Sequences
from stratagp.layers.rules import AtMean
from stratagp.models.latent.gplvm import LatentPosterior, Latents
from stratagp.numerics.chunks import map_rows, pad_rows, padded_size
from stratagp.numerics.scope import compiled, one_blas_thread, outermost_jit
from stratagp.parameters import unwrap
from stratagp.training import scaled_quasi_newton
from stratagp.training.rows import minimise_rows


def take(latents: Latents, rows: Any) -> Latents:
    return jax.tree.map(lambda each: each[rows], latents)


def _is_normals(node: Any) -> bool:
    return isinstance(node, Normals)


def in_chunks(posterior: Any, function: Any, *trees: Any, static: tuple[Any, ...] = ()) -> Any:
    """`function(*static, posterior, *trees)`, a chunk of the trees' rows at a time."""
    (leaves, shape), on_device = jax.tree.flatten(trees), jax.device_put(posterior)
    brief = sum(np.size(leaf) for leaf in jax.tree.leaves(posterior)) < 800
    jitted = outermost_jit(function, *range(len(static)), brief=brief)

    def chunk(*parts: np.ndarray) -> Any:
        return jitted(*static, on_device, *jax.tree.unflatten(shape, parts))

    # One size, since each takes seconds to compile.
    size = 64 if jax.default_backend() == "cpu" else 1024
    with one_blas_thread:
        return map_rows(chunk, *leaves, size=size)


def _refine(
    count: int, posterior: LatentPosterior, start: Latents, Y: Array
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
        steps, losses = minimise_rows(
            lambda steps: loss(moved(latents, steps)), like, min(count, 20)
        )
        return moved(latents, steps), losses

    # Each search starts with the units that the last one found.
    found, losses = jax.lax.scan(search, start, length=-(-count // 20))
    return found, -losses[-1]


def infer_rows(
    posterior: LatentPosterior, anchors: Anchors, Y: np.ndarray, starts: int = 1, count: int = 40
) -> tuple[Latents, np.ndarray]:
    """Beliefs and bounds from each of a row's nearest anchors, as (starts, rows, ...)."""
    near = anchors.nearest(Y, starts).T
    found = [
        in_chunks(posterior, _refine, take(anchors.latents, each), Y, static=(count,))
        for each in near
    ]
    return jax.tree.map(lambda *each: np.stack(each), *found)


@compiled
def _sequence_loss(state: Any, data: Data, key: None = None) -> Array:
    top, hidden, posterior, curvatures = unwrap(state)
    (x, kl), own = top.infer(data), [[h.infer(data)[0] for h in view] for view in hidden]
    return kl - jnp.sum(posterior.row_bounds((x, own), data.y, data.weights, curvatures))


def infer_piece(
    posterior: LatentPosterior, anchors: Anchors, kernels: Kernel, time: np.ndarray, Y: np.ndarray
) -> Latents:
    """The sites and the hidden layers of consecutive frames, which the prior ties together."""
    rows, size = len(Y), padded_size(len(Y))
    x, hidden = take(anchors.latents, pad_rows(anchors.chain(Y).argmax(axis=1), size))
    weights = ~np.isnan(pad_rows(Y, size)) * (np.arange(size) < rows)[:, None] * 1.0
    columns = pad_rows(time, size)[:, None], np.nan_to_num(pad_rows(Y, size)), weights, 0 * weights
    data, curvatures = Data(*columns, tuple(range(Y.shape[1]))), posterior.curvatures(weights)
    top, beliefs = Sequences(Free.at(x), kernels), [[Free.at(h) for h in view] for view in hidden]
    state = top, beliefs, posterior, curvatures
    found = unwrap(scaled_quasi_newton(_sequence_loss, state, data, max_steps=150).parameters)
    sites = Normals(found[0].sites.mean, found[0].sites.variance)
    hidden = [[Normals(h.mean, h.variance) for h in view] for view in found[1]]
    return take((sites, hidden), slice(rows))
