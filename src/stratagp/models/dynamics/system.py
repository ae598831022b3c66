"""A dynamical system as one step, and the same with the memory and noise that simulation needs."""

import abc
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from stratagp.numerics.kalman import Innovations, Moments, kalman_step
from stratagp.registry import register


def pushed(lags: Array, new: Array) -> Array:
    """A window of values, the newest first, moved on by one step."""
    return jnp.concatenate([new, lags])[: len(lags)]


class System(eqx.Module):
    @property
    @abc.abstractmethod
    def shocks(self) -> int:
        """How many standard normal numbers a step takes."""

    @abc.abstractmethod
    def step(self, state: Array, u: Array, shock: Array) -> tuple[Array, Array, Array]:
        """The next state, and the mean and variance of its outputs."""

    def filter(self, state: Moments, u: Array, y: Array, df: Any) -> tuple[Moments, Innovations]:
        """One step of the extended Kalman filter."""
        return kalman_step(lambda x, shock: self.step(x, u, shock), self.shocks, state, y, df)


@register
class Driven(System):
    """Feeds a system its window of inputs, and adds an autoregressive disturbance to its outputs.

    The state is the system's own, then the past inputs, then the past disturbances.
    """

    system: System
    colour: Any  # (order, outputs): the disturbance's coefficients; the order may be zero
    colour_scale: Any  # (outputs,): the standard deviation of its shocks
    memory: int = eqx.field(static=True)  # input lags × inputs

    @property
    def shocks(self) -> int:
        return self.system.shocks + self.colour.shape[-1] * bool(self.colour.shape[-2])

    def split(self, state: Array) -> list[Array]:
        end = len(state) - self.colour.size
        return jnp.split(state, [end - self.memory, end])

    def step(self, state: Array, u: Array, shock: Array) -> tuple[Array, Array, Array]:
        (own, inputs, past), count = self.split(state), self.system.shocks
        own, mean, variance = self.system.step(own, jnp.concatenate([u, inputs]), shock[:count])
        if len(past):
            added = jnp.sum(self.colour * past.reshape(self.colour.shape), axis=0)
            added += self.colour_scale * shock[count:]
            mean, past = mean + added, pushed(past, added)
        return jnp.concatenate([own, pushed(inputs, u), past]), mean, variance
