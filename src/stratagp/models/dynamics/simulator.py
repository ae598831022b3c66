"""The posterior of every dynamical model: equally probable systems, filtered and simulated."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from stratagp.models.dynamics.system import Driven
from stratagp.numerics.kalman import Moments
from stratagp.numerics.linalg import covariance_root
from stratagp.numerics.scope import compiled
from stratagp.registry import register


@register
class Simulator(eqx.Module):
    """Each array has the members as its first axis, and so has a state's `Moments`.

    Outputs are taken in by each member's extended Kalman filter. Simulation moves particles, as
    (members, draws, states), and holds them within `limit` times the `reach` of their state.
    """

    members: Driven
    mean: Any  # of the state at a step of which nothing is known
    covariance: Any
    reach: Any  # the farthest that each state strayed from `mean` in training
    df: Any  # of the outputs that are filtered; infinite unless they may hold outliers
    fenced: bool = eqx.field(default=False, static=True)  # whether a few members may be far off

    @property
    def start(self) -> Moments:
        return Moments(self.mean, self.covariance)

    def _held(self, states: Array, limit: Array) -> Array:
        mean, room = self.mean[:, None], limit * self.reach[:, None]
        return states.clip(mean - room, mean + room)

    def _filter(self, belief: Moments, u: Array, y: Array, limit: Array) -> Moments:
        new = jax.vmap(lambda each, own: each.filter(own, u, y, self.df)[0])(self.members, belief)
        # A member whose linearisation overflowed starts again from knowing nothing.
        sound = jnp.einsum("mii->m", new.covariance) < 1e8 * jnp.einsum("mii->m", self.covariance)
        return Moments(
            jnp.where(sound[:, None], self._held(new.mean[:, None], limit)[:, 0], self.mean),
            jnp.where(sound[:, None, None], new.covariance, self.covariance),
        )

    def _move(self, states: Array, step: tuple[Array, Array, Array]) -> tuple[Array, Any]:
        u, limit, shocks = step
        each = jax.vmap(
            lambda member, *own: jax.vmap(member.step, (0, None, 0))(*own), (0, 0, None, 0)
        )
        states, mean, variance = each(self.members, states, u, shocks)
        return self._held(states, limit), (jnp.vstack(mean), jnp.vstack(variance))

    @compiled
    def filter(self, belief: Moments, live: Array, u: Array, y: Array, limit: Array) -> Any:
        """The belief after the `live` steps. Outputs that are NaN teach nothing."""

        def advance(belief: Moments, step: Any) -> tuple[Moments, None]:
            new = self._filter(belief, *step[1:])
            return jax.tree.map(lambda *two: jnp.where(step[0], *two), new, belief), None

        return jax.lax.scan(advance, belief, (live, u, y, limit))

    @compiled
    def particles(self, belief: Moments, noise: Array) -> Array:
        """States from standard normal numbers of the same shape."""
        return belief.mean[:, None] + noise @ jax.lax.map(covariance_root, belief.covariance).mT

    @compiled
    def run(self, states: Array, u: Array, limit: Array, shocks: Array) -> Any:
        """The last states, and the outputs' means and variances as (steps, particles, outputs)."""
        return jax.lax.scan(lambda *both: self._move(*both), states, (u, limit, shocks))

    @compiled
    def look_ahead(self, belief: Moments, noise: Array, shocks: Array, *steps: Array) -> Any:
        """Filter, and before each step run on to the horizon.

        `steps` are y and its limit, then the inputs and limits of each step's whole horizon.
        """

        def advance(belief: Moments, step: Any) -> tuple[Moments, Any]:
            y, own, u, limit = step
            means, variances = self.run(self.particles(belief, noise), u, limit, shocks)[1]
            return self._filter(belief, u[0], y, own), (means[-1], variances[-1])

        return jax.lax.scan(advance, belief, steps)
