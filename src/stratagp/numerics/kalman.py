"""The extended Kalman filter, for a step that turns standard normal shocks into a new state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

Step = Callable[[Array, Array], tuple[Array, Array, Array]]  # to state, outputs and their noise


class Moments(NamedTuple):
    mean: Any
    covariance: Any


class Innovations(NamedTuple):
    """One step's outputs, each given the past and the outputs before it."""

    mean: Any
    variance: Any
    gain: Any  # (outputs, states + outputs); zero for a missing output, and less for an outlier


def trust(square: Any, df: Any) -> Any:
    """The weight that Student's t gives to an error with this square, in units of its variance."""
    return ((1 + 1 / df) / (1 + square / df)).clip(max=1)


def kalman_step(
    step: Step, shocks: int, state: Moments, y: Array, df: Any
) -> tuple[Moments, Innovations]:
    """Advance, then take in the outputs that are not NaN. `df` is infinite for Gaussian noise."""
    size = len(state.mean)

    def joined(x: Array) -> tuple[Array, Any]:
        following, outputs, noise = step(x[:size], x[size:])
        return (both := jnp.concatenate([following, outputs])), (both, noise)

    F, (mean, noise) = jax.jacfwd(joined, has_aux=True)(jnp.pad(state.mean, (0, shocks)))
    covariance = F[:, :size] @ state.covariance @ F[:, :size].T + F[:, size:] @ F[:, size:].T

    def observe(joint: Moments, at: Array) -> tuple[Moments, Innovations]:
        seen, column = ~jnp.isnan(y[at]), joint.covariance[size + at]
        error = jnp.where(seen, y[at] - joint.mean[size + at], 0)
        variance = jnp.maximum(column[size + at], 0) + noise[at]
        gain = seen * trust(error**2 / variance, df) * column / variance
        found = Innovations(joint.mean[size + at], variance, gain)
        joint = Moments(joint.mean + gain * error, joint.covariance - jnp.outer(gain, column))
        return joint, found

    joint = Moments(mean, (covariance + covariance.T) / 2)
    joint, found = jax.lax.scan(observe, joint, jnp.arange(len(y)), unroll=len(y) <= 2)
    return Moments(joint.mean[:size], joint.covariance[:size, :size]), found


def replay(joint: Array, y: Array, gain: Array) -> tuple[Array, Array]:
    """The corrected state and the errors under given gains. `joint` may hold columns of slopes."""
    size, errors = len(joint) - len(y), []
    for at in range(len(y)):
        errors.append(y[at] - joint[size + at])
        joint += jnp.tensordot(gain[at], errors[-1], 0)
    return joint[:size], jnp.stack(errors)
