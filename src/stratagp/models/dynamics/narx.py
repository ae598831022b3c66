"""GP-NARX: each output is a GP of the outputs before it and of the inputs."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from stratagp.layers import Decoder, Normals, Process
from stratagp.layers.rules import PointRule, Rule
from stratagp.likelihoods import Gaussian
from stratagp.models.dynamics.system import System, pushed
from stratagp.numerics.kalman import Moments
from stratagp.numerics.linalg import covariance_root
from stratagp.numerics.scope import compiled
from stratagp.registry import register

_EXACT = 1e-12  # the variance of an output given its own state


@register
class Narx(System):
    """The state is the standardised window of outputs; the processes work in the user's units."""

    processes: tuple[Process, ...]  # one for each output, or one for all
    noise: Any  # (outputs,), standardised
    regressor_scale: Any  # the centre and the unit of what the processes take
    output_scale: Any  # and of what they give

    @property
    def shocks(self) -> int:
        return self.noise.shape[-1]

    def _standard(self, parts: list[Any]) -> tuple[Array, Array]:
        mean, variance = map(jnp.hstack, zip(*parts, strict=True))
        centre, unit = self.output_scale
        return (mean - centre) / unit, variance / unit**2 + self.noise

    def marginals(self, Z: Array) -> tuple[Array, Array]:
        """Of the next outputs, noise included, at rows of states and input windows."""
        Z = self.regressor_scale[0] + self.regressor_scale[1] * Z
        return self._standard([process.marginals(Z) for process in self.processes])

    def step(self, state: Array, u: Array, shock: Array) -> tuple[Array, Array, Array]:
        mean, variance = self.marginals(jnp.concatenate([state, u])[None])
        y = mean[0] + jnp.sqrt(variance[0]) * shock
        return pushed(state, y), y, jnp.full(len(y), _EXACT)

    def _by_points(self, rule: PointRule, mean: Array, root: Array, u: Array) -> tuple[Array, ...]:
        points, weights = rule.points(len(mean))
        means, variances = self.marginals(
            jnp.hstack([mean + points @ root.T, jnp.tile(u, (len(points), 1))])
        )
        offsets = means - weights @ means
        slope = (offsets.T * weights) @ points
        return (
            weights @ means,
            slope,
            weights @ (variances + offsets**2) - jnp.sum(slope**2, axis=1),
        )

    def _in_closed_form(self, rule: Rule, mean: Array, root: Array, u: Array) -> tuple[Array, ...]:
        """Exact for independent lags. Their correlations act through the expected slope."""
        own, (centre, unit) = jnp.sum(root**2, axis=1), self.regressor_scale

        def moments(mean: Array) -> tuple[Array, Any]:
            x = Normals(centre + unit * jnp.append(mean, u), unit**2 * jnp.append(own, 0 * u)).take(
                None
            )
            rooted = (
                p if p.root is not None else replace(p, root=0 * p.whitener) for p in self.processes
            )
            found = (Decoder(each, Gaussian(0.0), rule).propagate(x) for each in rooted)
            mean, variance = self._standard([(each.mean, each.variance) for each in found])
            return mean[0], (mean[0], variance[0])

        slope, (new, variance) = jax.jacrev(moments, has_aux=True)(mean)
        return new, slope @ root, variance - slope**2 @ own

    @compiled
    def propagate(self, rule: Rule, state: Moments, live: Array, u: Array) -> Any:
        """Match moments step by step: the last state, and each step's output means and variances."""

        def advance(state: Moments, u: Array) -> Any:
            root, size = covariance_root(state.covariance), len(state.mean)
            matched: Any = self._by_points if isinstance(rule, PointRule) else self._in_closed_form
            # The outputs are mean + slope · ξ + independent noise, where the state is mean + root · ξ.
            mean, slope, rest = matched(rule, state.mean, root, u)
            factor = jnp.vstack([slope, root])[:size]
            rest = jnp.pad(jnp.maximum(rest, self.noise), (0, size - len(mean)))
            covariance = factor @ factor.T + jnp.diag(rest)
            found = mean, jnp.diagonal(covariance)[: len(mean)]
            return Moments(pushed(state.mean, mean), covariance), found

        return jax.lax.scan(advance, state, u)
