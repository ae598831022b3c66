"""The reduced-rank GP state-space model of Svensson et al. (2016), for one draw of its weights.

x_t = f(x_{t−1}, u_t, u_{t−1}) + N(0, Q)        y_t = g(x_t, u_t) + N(0, diag R)
"""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from stratagp.layers import HilbertBasis
from stratagp.models.dynamics.system import System
from stratagp.numerics.kalman import Moments
from stratagp.numerics.linalg import inverse_root
from stratagp.registry import register
from stratagp.training.particles import conditional_path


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


@functools.partial(jax.jit, static_argnums=0)
def draw_path(
    count: int,
    system: BasisSystem,
    start: Moments,
    slope: Array,
    key: Array,
    path: Array,
    *steps: Array,
) -> Array:
    """States given all else, by a sweep with `count` particles that leaves `path` as one of them.

    `steps` are the input windows, the outputs, and marks on the steps that begin a record, whose
    states follow `start`. Proposals take y into account as if g were a line with this `slope`.
    """

    def plan(u: Array, y: Array, fresh: Array, luck: Array) -> dict[str, Array]:
        root = jnp.where(fresh, jnp.linalg.cholesky(start.covariance), system.root)
        scale = ~jnp.isnan(y) / jnp.sqrt(system.noise)
        A, identity = scale[:, None] * slope @ root, jnp.eye(len(root))
        W = inverse_root(identity + A.T @ A)  # WᵀW is the covariance of the shock given y.
        matrices = {"root": root, "white": jnp.linalg.inv(root), "gain": W.T @ W @ A.T}
        matrices |= {"spread": W.T, "narrow": jnp.linalg.inv(W.T)}
        return matrices | {
            "u": u,
            "y": jnp.nan_to_num(y),
            "scale": scale,
            "fresh": fresh,
            "luck": luck,
        }

    def times(matrix: Array, rows: Array) -> Array:
        return jnp.sum(matrix * rows[..., None, :], axis=-1)

    def errors(x: Array, step: Any) -> Array:
        return step["scale"] * (step["y"] - jax.vmap(system.output, (0, None))(x, step["u"]))

    def prepare(x: Array, step: Any) -> Array:
        means = jax.vmap(lambda each: system.f(jnp.concatenate([each, step["u"]])))(x)
        return jnp.where(step["fresh"], start.mean, means)

    def log_transition(kept: Array, means: Array, step: Any) -> Array:
        return -jnp.sum(times(step["white"], kept - means) ** 2, axis=1) / 2

    def propose(means: Array, kept: Array, step: Any) -> tuple[Array, Array]:
        centres, last = (
            times(step["gain"], errors(means, step)),
            (jnp.arange(count) == count - 1)[:, None],
        )
        own = times(step["narrow"], times(step["white"], kept - means) - centres)
        luck = jnp.where(last, own, step["luck"])
        shocks = centres + times(step["spread"], luck)
        x = jnp.where(last, kept, means + times(step["root"], shocks))
        return x, (jnp.sum(luck**2 - shocks**2, axis=1) - jnp.sum(errors(x, step) ** 2, axis=1)) / 2

    keys = jax.random.split(key)
    luck = jax.random.normal(keys[0], (len(path), count, path.shape[1]))
    planned = jax.vmap(plan)(steps[0], steps[1], steps[2], luck)
    return conditional_path(keys[1], path, count, prepare, log_transition, propose, planned)
