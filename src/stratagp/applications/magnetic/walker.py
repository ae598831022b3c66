"""Someone who walks over a magnetic map with drifting odometry, as a state-space model."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array

from stratagp.numerics.scope import compiled
from stratagp.training.particles import StateSpaceModel

_FREEDOM = 4  # of Student's t, so that a passing disturbance does not empty the filter


def _turned(vector: Array, angle: Array) -> Array:
    """About the vertical."""
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.append(jnp.array([[cos, -sin], [sin, cos]]) @ vector[:2], vector[2:])


def _true_step(x: Array, step: Array) -> Array:
    return jnp.exp(x[-1]) * _turned(step, x[-2])


@compiled
def corrected(states: Any, steps: Any) -> Array:
    """Each of the odometry's displacements, without the errors that its state holds."""
    return jax.vmap(_true_step)(states, steps)


class Walker(StateSpaceModel):
    """The state is the position, and the odometry's errors of heading and of log scale.

    A step's inputs are the odometry's displacement and the weights of its reading.
    """

    mean: Any  # (components, *grid): the map, tabulated
    std: Any
    low: Any  # of the grid
    spacing: Any
    start: Any  # (2, state): the first state is uniform between these
    drift: Any  # (state,): the std that each entry gains over a unit of path
    turns: bool = eqx.field(static=True)  # whether readings share the error of heading

    def initial(self, key: Array) -> Array:
        return jax.random.uniform(key, self.drift.shape, float, *self.start)

    def transition(self, key: Array, x: Array, u: Array) -> Array:
        step = _true_step(x, u[: len(self.low)])
        noise = self.drift * jnp.sqrt(jnp.linalg.norm(step)) * jax.random.normal(key, x.shape)
        return x + jnp.pad(step, (0, 2)) + noise

    def log_observation(self, y: Array, x: Array, u: Array) -> Array:
        place = list((x[:-2] - self.low) / self.spacing)
        mean = jax.vmap(lambda grid: map_coordinates(grid, place, 1, "nearest"))(self.mean)
        std = jax.vmap(lambda grid: map_coordinates(grid, place, 0, "nearest"))(self.std)
        errors = (y - (_turned(mean, -x[-2]) if self.turns else mean)) / std
        return -u[len(self.low) :] * (
            jnp.log(std) + (_FREEDOM + 1) / 2 * jnp.log1p(errors**2 / _FREEDOM)
        )
