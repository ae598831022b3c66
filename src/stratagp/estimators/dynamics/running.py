"""Running a `Simulator` over records of any length, and the mixture that its particles make."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from stratagp.models.dynamics.simulator import Simulator
from stratagp.numerics.chunks import pad_rows, scan_rows
from stratagp.numerics.kalman import Moments

PARTICLES = 64
COMPONENTS = 8
_CHUNK, _SHORT_CHUNK = 256, 8  # steps in one compiled call
_KEPT = 0.9  # of the spread between components; the rest blurs them into one smooth density


def mixture_of(means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From particles, as (steps, particles, outputs), to a few Gaussians with the same moments."""
    order = np.argsort(means, axis=1)
    shape = len(means), COMPONENTS, -1, means.shape[2]
    means, variances = (
        np.take_along_axis(each, order, 1).reshape(shape) for each in (means, variances)
    )
    centres = means.mean(axis=2)
    centre, between = centres.mean(axis=1, keepdims=True), centres.var(axis=1, keepdims=True)
    variances = variances.mean(axis=2) + means.var(axis=2) + (1 - _KEPT**2) * between
    return centre + _KEPT * (centres - centre), variances


class Run:
    """One record's inputs under a simulator. Use it inside `precision()`."""

    def __init__(
        self, simulator: Simulator, u: np.ndarray, room: np.ndarray, growth: np.ndarray
    ) -> None:
        """The states' limit is `room` times the larger `growth` so far, of inputs or outputs."""
        self.simulator, self.u, self.room, self.growth = jax.device_put(simulator), u, room, growth
        self.limit = room * growth.max(axis=1)
        self.members, self.states = simulator.mean.shape

    def belief(self, y: np.ndarray) -> Moments:
        """About the state after the first steps, given their outputs."""
        if not len(y):
            return self.simulator.start
        steps = self.u[: len(y)], y, self.limit[: len(y)]
        return scan_rows(self.simulator.filter, self.simulator.start, *steps, size=32)[0]

    def _balanced(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """Draws for all particles, mirrored within each member, with a variance of exactly 1."""
        half = rng.normal(
            size=(*shape[:-1], self.members, PARTICLES // self.members // 2, shape[-1])
        )
        half /= np.sqrt(np.mean(half**2, axis=(-3, -2), keepdims=True))
        return np.concatenate([half, -half], axis=-2)

    def _outputs(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tukey's outer fences keep a member that has gone astray from dragging the mean along."""
        if self.simulator.fenced:
            ends = [PARTICLES // 4], [PARTICLES - 1 - PARTICLES // 4]
            low, high = np.sort(means, axis=1)[:, ends].swapaxes(0, 1)
            means = means.clip(4 * low - 3 * high, 4 * high - 3 * low)
        return means, variances

    def _particles(
        self, belief: Moments, first: int, draw: Any
    ) -> Iterator[tuple[np.ndarray, ...]]:
        states = self.simulator.particles(belief, draw(self.states))
        size = _SHORT_CHUNK if len(self.u) - first <= _CHUNK // 4 else _CHUNK
        for at in range(first, len(self.u), size):
            u, limit = (pad_rows(each[at : at + size], size) for each in (self.u, self.limit))
            states, outputs = self.simulator.run(
                states, u, limit, draw(size, self.simulator.members.shocks)
            )
            yield self._outputs(*(each[: len(self.u) - at] for each in map(np.asarray, outputs)))

    def simulate(self, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """The mixture at each later step, as (steps, components, outputs). The draws are fixed."""
        draw = functools.partial(self._balanced, np.random.default_rng(0))
        parts = (mixture_of(*each) for each in self._particles(self.belief(y), len(y), draw))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def sample(self, y: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """(paths, later steps, outputs), each path from one member."""

        def draw(*shape: int) -> np.ndarray:
            return rng.normal(
                size=(*shape[:-1], self.members, PARTICLES // self.members, shape[-1])
            )

        belief, paths = self.belief(y), []
        for done in range(0, count, PARTICLES):
            kept = rng.permutation(PARTICLES)[: count - done]
            parts = (
                rng.normal(m[:, kept], np.sqrt(v[:, kept]))
                for m, v in self._particles(belief, len(y), draw)
            )
            paths.append(np.concatenate(list(parts)).swapaxes(0, 1))
        return np.concatenate(paths)

    def look_ahead(self, y: np.ndarray, horizon: int) -> tuple[np.ndarray, ...]:
        """The mixture at each step, given the outputs up to `horizon` steps before it."""
        rng, simulator = np.random.default_rng(0), self.simulator
        noise, shocks = (
            self._balanced(rng, self.states),
            self._balanced(rng, horizon, simulator.members.shocks),
        )

        earlier = np.append(1.0, self.growth[:, 1])

        def chunk(belief: Moments, _: np.ndarray, rows: np.ndarray) -> tuple[Moments, Any]:
            ahead = rows[:, None] + np.arange(horizon)
            limit = self.room[ahead] * np.maximum(self.growth[ahead, 0], earlier[rows, None])
            steps = y[rows], self.limit[rows], self.u[ahead], limit
            belief, outputs = simulator.look_ahead(belief, noise, shocks, *steps)
            return belief, mixture_of(*self._outputs(*map(np.asarray, outputs)))

        found = scan_rows(chunk, simulator.start, np.arange(len(y) - horizon + 1), size=64)[1]
        if horizon == 1:
            return found
        first = slice(horizon - 1)
        blind = Run(simulator, self.u[first], self.room[first], self.growth[first, :1]).simulate(
            y[:0]
        )
        return tuple(map(np.concatenate, zip(blind, found, strict=True)))
