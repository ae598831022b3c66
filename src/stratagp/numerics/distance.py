"""Squared distances between two sets of points."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

# Up to here differences cost no more than the product, and long series need their accuracy.
_FEW_COLUMNS = 2


def squared_distances(
    A: Float[Array, "n d"], B: Float[Array, "m d"], lengthscale: Array, *, exact: bool = False
) -> Float[Array, "n m"]:
    """‖(a − b) / ℓ‖² for every pair. With `exact`, equal points are at distance zero exactly."""
    # A alone sets the centre, so that no row of B affects another.
    centre = jax.lax.stop_gradient(A[:1])
    A, B = (A - centre) / lengthscale, (B - centre) / lengthscale
    if A.shape[1] <= _FEW_COLUMNS:
        squares = ((a[:, None] - b[None, :]) ** 2 for a, b in zip(A.T, B.T, strict=True))
        return sum(squares, jnp.zeros((len(A), len(B))))
    if exact:
        return jnp.sum((A[:, None] - B[None, :]) ** 2, axis=-1)
    # The norms ride along as two more columns, so one product gives ‖a‖² − 2aᵀb + ‖b‖².
    left = jnp.hstack([-2 * A, jnp.sum(A**2, 1, keepdims=True), jnp.ones((len(A), 1))])
    right = jnp.hstack([B, jnp.ones((len(B), 1)), jnp.sum(B**2, 1, keepdims=True)])
    return left @ right.T


def distance(r2: Array) -> Array:
    """√r², with a finite slope at zero and safe against rounding below it."""
    return jnp.sqrt(jnp.maximum(r2, 1e-36))
