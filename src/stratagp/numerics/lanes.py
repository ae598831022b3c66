"""An exact Kalman filter that runs many stretches of a series side by side.

Each stretch, or *lane*, is filtered as a function of the unknown state x before it (Särkkä and
García-Fernández, 2021). The lanes' summaries are then chained, which is all that is sequential.
Lanes lie along the last axis, so that a step is a few vector operations however small the state.
"""

from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.numerics.kalman import Moments
from stratagp.numerics.state_space import StateSpace

FEW_STATES = 6  # Up to here, products written out beat calls to a matrix routine.


# What data say about a state x, as the G of ln p = −½ [1; x]ᵀ G [1; x] + a constant.
Evidence: TypeAlias = Any


class Summary(NamedTuple):
    """A lane's last state is N(mean @ [1; x], covariance), given x and the lane's data."""

    mean: Any
    covariance: Any
    evidence: Evidence


def _times(A: Array, B: Array) -> Array:
    if len(B) > FEW_STATES:
        return jnp.einsum("ijl,jkl->ikl", A, B)
    return sum((A[:, j, None] * B[j] for j in range(1, len(B))), A[:, 0, None] * B[0])


def _read(system: StateSpace, array: Array) -> Array:
    first, *others = np.flatnonzero(system.reading)
    return sum((array[at] for at in others), array[first])


def _step(system: StateSpace, state: Moments, inputs: Any) -> tuple[Moments, tuple[Array, Array]]:
    (gaps, precision, targets), prior = inputs, system.covariance[..., None]
    A = system.transition(gaps)
    mean = _times(A, state.mean)
    covariance = prior + _times(_times(A, state.covariance - prior), A.swapaxes(0, 1))
    column = _read(system, covariance)
    ratio, errors = 1 + precision * _read(system, column), targets - _read(system, mean)
    gain = (column * (precision / ratio))[:, None]
    return Moments(mean + gain * errors, covariance - gain * column), (errors, ratio)


def run(system: StateSpace, state: Moments, *steps: Array) -> tuple[Moments, tuple[Array, Array]]:
    """Filter several columns of targets, with a mean of shape (states, columns, lanes).

    `steps` are gaps, precisions and targets, each with steps first and lanes last. It also gives
    each step's errors, and their variance as a multiple of the noise.
    """
    step = jax.checkpoint(lambda *both: _step(system, *both), prevent_cse=False)
    return jax.lax.scan(step, state, steps)


def summarise(system: StateSpace, gaps: Array, precision: Array, y: Array) -> tuple[Summary, Array]:
    """Each lane's summary, lanes first, and Σ ln(variance / noise) over all steps."""
    size, lanes = len(system.reading), gaps.shape[1]

    def step(carry: Any, inputs: tuple[Array, ...]) -> tuple[Any, Array]:
        (state, form), (gaps, precision, y) = carry, inputs
        state, (errors, ratio) = _step(system, state, (gaps, precision, y * np.eye(size + 1, 1)))
        return (state, form + errors[:, None] * errors * (precision / ratio)), ratio

    mean = jnp.eye(size, size + 1, 1)[..., None] * np.ones(lanes)
    start = Moments(mean, jnp.zeros((size, size, lanes))), jnp.zeros((size + 1, size + 1, lanes))
    end, ratios = jax.lax.scan(jax.checkpoint(step, prevent_cse=False), start, (gaps, precision, y))
    state, form = jax.tree.map(lambda each: jnp.moveaxis(each, -1, 0), end)
    return Summary(state.mean, state.covariance, form), jnp.sum(jnp.log(ratios))


def absorb(state: Moments, evidence: Evidence) -> tuple[Moments, Array]:
    """The state given the evidence, and −2 ln of that evidence's expectation."""
    (mean, P), G = state, evidence
    slope, B = G[1:, 0] + G[1:, 1:] @ mean, jnp.eye(len(P)) + P @ G[1:, 1:]
    P = jnp.linalg.solve(B, P)
    cost = G[0, 0] + mean @ (G[1:, 0] + slope) - slope @ P @ slope + jnp.linalg.slogdet(B)[1]
    return Moments(mean - P @ slope, (P + P.T) / 2), cost


def forward(state: Moments, lane: Summary) -> tuple[Moments, Array]:
    """From the state before a lane to that at its end, and the lane's cost as in `absorb`."""
    (mean, P), cost = absorb(state, lane.evidence)
    offset, A = lane.mean[:, 0], lane.mean[:, 1:]
    return Moments(offset + A @ mean, A @ P @ A.T + lane.covariance), cost


def backward(later: Evidence, lane: Summary) -> Evidence:
    """From what later data say about a lane's last state to what all say about that before it."""
    G, C = later, lane.covariance
    G = G - G[:, 1:] @ jnp.linalg.solve(jnp.eye(len(C)) + C @ G[1:, 1:], C) @ G[1:]
    T = jnp.vstack([jnp.eye(1, len(G)), lane.mean])
    G = T.T @ G @ T + lane.evidence
    return (G + G.T) / 2
