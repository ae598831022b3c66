"""The stochastic quasi-Newton method of Wills and Schön (2018), as an optax transformation."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_factor, cho_solve
from jax.scipy.special import ndtr
from jaxtyping import Array

_TINY = 1e-30
_MEMORY = 0.9  # of the running averages


class QuasiNewtonState(NamedTuple):
    moves: Array  # S, a row for each recent proposal
    changes: Array  # Y: the change in the gradient along each, scaled with it to length 1
    log_scale: Array  # ln γ
    spread: Array  # the mean squared change in the loss that a proposal brings
    caution: Array  # halved by each rejection
    taken: Array


def direction(gradient: Array, S: Array, Y: Array, scale: Array, ridge: float) -> Array:
    """H g, for H = argmin ‖H Yᵀ − Sᵀ‖² + ridge ‖H − scale I‖², reflected if it points downhill."""
    w = cho_solve(cho_factor(Y @ Y.T + ridge * jnp.eye(len(Y))), Y @ gradient)
    found = scale * (gradient - w @ Y) + w @ S
    return found - 2 * jnp.minimum(found @ gradient, 0) / (gradient @ gradient + _TINY) * gradient


@functools.cache  # One instance for equal settings, so that trainers share compilations.
def stochastic_quasi_newton(memory: int = 20, ridge: float = 1e-4, patience: float = 1e4) -> Any:
    """Directions that are whole steps: subtract them, or pass it to `Minibatch` with `rate=0.3`.

    Its `update` needs the batch's loss as `value` and `value_fn`, as optax's line searches do,
    and calls that once more. A rejected proposal gives a step of zero.

    Args:
        memory: Pairs of moves and changes in the gradient that estimate the inverse Hessian.
        ridge: How firmly that estimate is held to a multiple of the identity.
        patience: Steps shrink like patience / (patience + steps so far).
    """
    import optax

    if not (isinstance(memory, int) and 1 <= memory <= 1000 and ridge > 0 and patience > 0):
        raise ValueError("memory must be a whole number from 1 to 1,000; ridge and patience over 0")

    def init(parameters: Any) -> QuasiNewtonState:
        flat = ravel_pytree(parameters)[0]
        pairs, zero = jnp.zeros((memory, len(flat)), flat.dtype), jnp.zeros((), flat.dtype)
        return QuasiNewtonState(pairs, pairs, zero, zero, zero + 1, jnp.zeros((), jnp.int32))

    def update(
        gradients: Any,
        state: QuasiNewtonState,
        params: Any,
        *,
        value: Any,
        value_fn: Any,
        **others: Any,
    ) -> tuple[Any, QuasiNewtonState]:
        (g, _), (x, unravel), count = ravel_pytree(gradients), ravel_pytree(params), state.taken
        first = jnp.log(0.1 / (jnp.linalg.norm(g) + _TINY))
        log_scale = jnp.where(count == 0, first, state.log_scale)
        step = direction(g, state.moves, state.changes, jnp.exp(log_scale), ridge)
        step *= state.caution * patience / (patience + count)
        # Both ends see one batch; across two, the difference would be mostly noise.
        new_value, new_g = jax.value_and_grad(lambda x: value_fn(unravel(x)))(x - step)
        rise, change = new_value - value, g - new_g
        size, curvature = jnp.linalg.norm(change), step @ change
        sound = jnp.isfinite(rise) & jnp.isfinite(size)
        luck = jax.random.uniform(jax.random.fold_in(jax.random.key(0), count))
        accepted = sound & (luck < 2 * ndtr(-rise / jnp.sqrt(state.spread + _TINY)))
        usable, at = sound & (curvature > 0), count % memory
        pairs = (
            jnp.where(usable, kept.at[at].set(new / size), kept)
            for kept, new in zip(state[:2], (step, change), strict=True)
        )
        wanted = jnp.where(usable, jnp.log(curvature / size**2), log_scale)
        return unravel(jnp.where(accepted, step, 0)), QuasiNewtonState(
            next(pairs),
            next(pairs),
            log_scale + (1 - _MEMORY) * (wanted - log_scale),
            jnp.where(accepted, _MEMORY * state.spread + (1 - _MEMORY) * rise**2, state.spread),
            jnp.where(accepted, jnp.minimum(2 * state.caution, 1), state.caution / 2),
            count + 1,
        )

    return optax.GradientTransformationExtraArgs(init, update)
