"""Stationary processes of time as linear systems. Arrays hold many times along their last axis."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag
from jaxtyping import Array


def _side_by_side(A: Array, B: Array) -> Array:
    after, before, none = (0, len(B)), (len(A), 0), (0, 0)
    return jnp.pad(A, (after, after, none)) + jnp.pad(B, (before, before, none))


def _kronecker(A: Array, B: Array) -> Array:
    size = len(A) * len(B)
    return (A[:, None, :, None] * B[None, :, None, :]).reshape(size, size, -1)


class StateSpace(NamedTuple):
    """f = reading · x, with Cov(x(t + gap), x(t)) = transition(gap) @ covariance."""

    transition: Callable[[Array], Array]  # from n gaps to (states, states, n)
    covariance: Any
    reading: np.ndarray

    def plus(self, other: "StateSpace") -> "StateSpace":
        return StateSpace(
            lambda gaps: _side_by_side(self.transition(gaps), other.transition(gaps)),
            block_diag(self.covariance, other.covariance),
            np.concatenate([self.reading, other.reading]),
        )

    def times(self, other: "StateSpace") -> "StateSpace":
        return StateSpace(
            lambda gaps: _kronecker(self.transition(gaps), other.transition(gaps)),
            jnp.kron(self.covariance, other.covariance),
            np.kron(self.reading, other.reading),
        )


def constant(variance: Any) -> StateSpace:
    return StateSpace(
        lambda gaps: jnp.ones((1, 1, len(gaps))), jnp.reshape(variance, (1, 1)), np.ones(1)
    )


def matern(states: int, lengthscale: Any, variance: Any) -> StateSpace:
    """Of smoothness states − ½. The state holds f and its derivatives in s = √(2ν) t / ℓ."""
    # The drift is N − I with N nilpotent, so its exponential is exp(−s) times a polynomial.
    N = np.eye(states) + np.eye(states, k=1)
    N[-1] -= [math.comb(states, order) for order in range(states)]
    powers = [np.linalg.matrix_power(N, k)[..., None] / math.factorial(k) for k in range(states)]
    covariance = {1: [[1]], 2: np.eye(2), 3: [[1, 0, -1 / 3], [0, 1 / 3, 0], [-1 / 3, 0, 1]]}

    def transition(gaps: Array) -> Array:
        s = jnp.minimum(gaps * (math.sqrt(2 * states - 1) / jnp.ravel(lengthscale)), 700)
        return jnp.exp(-s) * sum(power * s**k for k, power in enumerate(powers))

    return StateSpace(transition, variance * np.array(covariance[states]), np.eye(states)[0])


def waves(period: Any, variances: Array) -> StateSpace:
    """A level, and a rotating pair of states for each further harmonic, with these variances."""
    count = len(variances) - 1
    same, turn = (
        np.kron(np.eye(count), each)[..., None] for each in (np.eye(2), [[0, -1], [1, 0]])
    )

    def transition(gaps: Array) -> Array:
        angles = 2 * math.pi * np.arange(1, count + 1)[:, None] * (gaps / jnp.ravel(period))
        cos, sin = (jnp.repeat(each(angles), 2, axis=0) for each in (jnp.cos, jnp.sin))
        return same * cos + turn * sin

    pairs = StateSpace(transition, jnp.diag(variances[1:].repeat(2)), np.tile([1.0, 0.0], count))
    return constant(variances[0]).plus(pairs)
