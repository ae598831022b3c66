"""Many small, separate minimisations at once."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Steps = Float[Array, "n size"]


def minimise_rows(losses: Callable[[Steps], Array], like: Steps, count: int) -> tuple[Steps, Array]:
    """BFGS from zero for each row, where row i's loss depends on row i's steps alone.

    Every row gets `count` evaluations, so none affects another. Curvatures should be about 1.
    """

    def step(state: tuple[Array, ...], _: Any) -> tuple[tuple[Array, ...], None]:
        at, value, slope, H, length = state
        s = -length[:, None] * jnp.sum(H * slope[:, None], axis=2)
        s /= jnp.maximum(jnp.abs(s).max(axis=1, keepdims=True) / 10, 1)
        found, pullback = jax.vjp(losses, at + s)
        (new_slope,) = pullback(jnp.ones_like(found))
        y, finite = new_slope - slope, jnp.isfinite(new_slope).all(axis=1)
        sy, Hy = jnp.sum(s * y, axis=1)[:, None, None], jnp.sum(H * y[:, None], axis=2)
        stretch = 1 + jnp.sum(y * Hy, axis=1)[:, None, None] / sy
        mixed = Hy[:, :, None] * s[:, None]
        updated = H + (stretch * s[:, :, None] * s[:, None] - mixed - mixed.mT) / sy
        better = finite & (found <= value)
        H = jnp.where((sy > 1e-14) & better[:, None, None], updated, H)
        at, slope = (
            at + better[:, None] * jnp.nan_to_num(s),
            jnp.where(better[:, None], new_slope, slope),
        )
        length = jnp.where(better, jnp.minimum(3 * length, 1), length / 4)
        return (at, jnp.where(better, found, value), slope, H, length), None

    rows, size = like.shape
    zero, H = jnp.zeros_like(like), jnp.tile(jnp.eye(size), (rows, 1, 1))
    start: tuple[Array, ...] = zero, jnp.full(rows, jnp.inf), zero, H, jnp.ones(rows)
    found, value, *_ = jax.lax.scan(step, start, length=count)[0]
    return found, value
