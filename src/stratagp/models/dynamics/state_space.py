"""The reduced-rank GP state-space model of Svensson et al. (2016), for one draw of its weights.

x_t = f(x_{t−1}, u_t, u_{t−1}) + N(0, Q)        y_t = g(x_t, u_t) + N(0, diag R)
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array

from stratagp.layers import HilbertBasis
from stratagp.likelihoods.gaussian import normal_log_prob
from stratagp.models.dynamics.system import System
from stratagp.numerics.kalman import Moments
from stratagp.registry import register
from stratagp.training.particles import StateSpaceModel


@register
class BasisFunction(eqx.Module):
    """An affine function plus, unless `basis` is None, a GP in a Hilbert basis."""

    basis: HilbertBasis | None
    weights: Any  # (inputs + 1 + functions, outputs)

    def features(self, z: Array) -> Array:
        return jnp.concatenate([z, jnp.ones(1), *([self.basis(z)] if self.basis else [])])

    def __call__(self, z: Array) -> Array:
        return self.features(z) @ self.weights


@register
class BasisSystem(System):
    """`u` is the window of inputs, of which g sees the `inputs` newest."""

    f: BasisFunction
    g: BasisFunction
    root: Any  # of Q, lower triangular
    noise: Any  # the diagonal of R
    inputs: int = eqx.field(static=True)

    @property
    def shocks(self) -> int:
        return self.root.shape[-1]

    def output(self, state: Array, u: Array) -> Array:
        return self.g(jnp.concatenate([state, u[: self.inputs]]))

    def step(self, state: Array, u: Array, shock: Array) -> tuple[Array, Array, Array]:
        state = self.f(jnp.concatenate([state, u])) + self.root @ shock
        return state, self.output(state, u), self.noise


class Guided(StateSpaceModel):
    """The system for particle methods. Proposals look at y, through the straight line `slope`."""

    system: BasisSystem
    start: Moments  # with a root in place of the covariance
    slope: Any  # (outputs, states)
    whitener: Any  # the inverse of Q's root

    def _mean(self, x: Array, u: Array) -> Array:
        return self.system.f(jnp.concatenate([x, u]))

    def initial(self, key: Array) -> Array:
        return self.start.mean + self.start.covariance @ jax.random.normal(
            key, self.start.mean.shape
        )

    def transition(self, key: Array, x: Array, u: Array) -> Array:
        return self._mean(x, u) + self.system.root @ jax.random.normal(key, x.shape)

    def log_transition(self, following: Array, x: Array, u: Array) -> Array:
        return -jnp.sum((self.whitener @ (following - self._mean(x, u))) ** 2) / 2

    def log_observation(self, y: Array, x: Array, u: Array) -> Array:
        return normal_log_prob(y - self.system.output(x, u), self.system.noise)

    def _proposal(self, mean: Array, u: Array, y: Array) -> tuple[Array, Array]:
        """The shock given y: its mean, and the root U of its precision UᵀU."""
        scale = ~jnp.isnan(y) / jnp.sqrt(self.system.noise)
        A = scale[:, None] * self.slope @ self.system.root
        U = jnp.linalg.cholesky(jnp.eye(len(mean)) + A.T @ A).T
        inverse = solve_triangular(U, jnp.eye(len(U)))
        error = scale * (jnp.nan_to_num(y) - self.system.output(mean, u))
        return (inverse @ inverse.T @ A.T) @ error, inverse

    def _weighed(
        self, mean: Array, shock: Array, own: Array, u: Array, y: Array
    ) -> tuple[Array, Array]:
        """Up to a constant of the step. `own` is the shock in the proposal's standard form."""
        following = mean + self.system.root @ shock
        return following, self.log_seen(y, following, u) + (own @ own - shock @ shock) / 2

    def propose(self, key: Array, x: Array, u: Array, y: Array) -> tuple[Array, Array]:
        mean, own = self._mean(x, u), jax.random.normal(key, x.shape)
        centre, root = self._proposal(mean, u, y)
        return self._weighed(mean, centre + root @ own, own, u, y)

    def log_weight(self, following: Array, x: Array, u: Array, y: Array) -> Array:
        mean = self._mean(x, u)
        (centre, root), shock = self._proposal(mean, u, y), self.whitener @ (following - mean)
        return self._weighed(mean, shock, solve_triangular(root, shock - centre), u, y)[1]
