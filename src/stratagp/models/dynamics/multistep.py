"""The multi-step errors of a recurrent GP, and their Gauss-Newton expansion in its weights.

The system runs through the record, and each error nudges its state by a gain. With the gains of a
Kalman filter under much process noise these are one-step errors; with none, those of a simulation.
Every function takes a chunk of steps, for `scan_rows`. `fresh` marks where the state is forgotten.
"""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.models.dynamics.recurrent import Recurrent
from stratagp.numerics.kalman import Moments, replay
from stratagp.numerics.scope import compiled

LEARNED = "affine", "log_scale", "coefficients", "direction", "ridge"
_FARTHEST = 100.0  # standard deviations, which keeps an unstable system finite


def _learned(system: Recurrent) -> list[Any]:
    return [getattr(cell, name) for cell in (*system.hidden, system.output) for name in LEARNED]


def weights_of(system: Recurrent) -> np.ndarray:
    return np.concatenate([np.ravel(each) for each in _learned(system)])


def with_weights(system: Recurrent, weights: Any) -> Recurrent:
    """With the entries of a flat vector in the places that `weights_of` takes them from."""
    shapes = [each.shape for each in _learned(system)]
    ends = np.cumsum([0, *(np.prod(shape) for shape in shapes)])
    parts = (weights[a:b].reshape(s) for a, b, s in zip(ends, ends[1:], shapes, strict=False))
    *hidden, output = (
        replace(cell, **{name: next(parts) for name in LEARNED})
        for cell in (*system.hidden, system.output)
    )
    return Recurrent(tuple(hidden), output)


class Observer(eqx.Module):
    system: Recurrent
    start: Moments
    df: Any

    @compiled
    def filter(self, belief: Moments, live: Array, fresh: Array, u: Array, y: Array) -> Any:
        """Each step's innovations."""

        def advance(belief: Moments, step: Any) -> Any:
            lost = step[0] | ~(jnp.trace(belief.covariance) < _FARTHEST**4)
            belief = jax.tree.map(lambda *two: jnp.where(step[0], *two), self.start, belief)
            belief = Moments(belief.mean, jnp.where(lost, self.start.covariance, belief.covariance))
            belief, found = self.system.filter(belief, step[1], step[2], self.df)
            return belief._replace(mean=belief.mean.clip(-_FARTHEST, _FARTHEST)), found

        return jax.lax.scan(advance, belief, (fresh, u, y))

    def _joint(self, weights: Any, state: Array, u: Array) -> Array:
        system = with_weights(self.system, weights)
        return jnp.concatenate(system.step(state, u, jnp.zeros(system.shocks))[:2])

    @compiled
    def errors(
        self,
        weights: Any,
        state: Array,
        live: Array,
        fresh: Array,
        u: Array,
        y: Array,
        gain: Array,
    ) -> Any:
        """The state before each step, and the step's errors."""

        def advance(state: Array, step: Any) -> Any:
            state = jnp.where(step[0], self.start.mean, state)
            new, errors = replay(self._joint(weights, state, step[1]), *step[2:])
            return new.clip(-_FARTHEST, _FARTHEST), (state, errors)

        return jax.lax.scan(advance, state, (fresh, u, y, gain))

    @compiled
    def expand(self, weights: Any, carry: Any, live: Array, *steps: Array) -> Any:
        """Adds to Jᵀe and JᵀJ, where J is the slope in the weights of the scaled errors e.

        `carry` holds the state's own slope, and those two sums.
        """
        fresh, u, states, gain, errors, scale = steps
        (slopes, first, second), size = carry, states.shape[1]
        depth, width = len(self.system.hidden), len(self.system.hidden[0].noise)
        # The rest of the state only moves along its window.
        newest = np.arange(size).reshape(depth, -1)[:, :width].ravel()
        computed = np.append(newest, size + np.arange(errors.shape[1]))
        local = jax.jacrev(lambda *point: self._joint(*point)[computed], (0, 1))

        def advance(slopes: Array, step: Any) -> Any:
            fresh, direct, through, gain = step
            slopes = jnp.where(fresh, 0, slopes)
            new, outputs = jnp.split(direct + through @ slopes, [len(newest)])
            windows = [each.reshape(depth, -1, len(weights)) for each in (new, slopes)]
            moved = jnp.concatenate(windows, axis=1)[:, :-width].reshape(slopes.shape)
            return replay(jnp.vstack([moved, outputs]), jnp.zeros(len(outputs)), gain)

        each = jax.vmap(local, (None, 0, 0))(weights, states, u)
        slopes, J = jax.lax.scan(advance, slopes, (fresh, *each, gain))
        scale = scale * live[:, None]
        J = jnp.where(scale[..., None] > 0, scale[..., None] * J, 0).reshape(-1, len(weights))
        return (slopes, first + jnp.ravel(scale * errors) @ J, second + J.T @ J), None
