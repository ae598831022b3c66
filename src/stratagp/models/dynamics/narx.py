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
    """The state is the standardised window of outputs; the processes work in the user's units.

    The GP's error counts as new at each step. But an output with a `carried` prior mean leaves the
    training range, where that error keeps its sign: it is the standard deviation times a *bias*, a
    standard normal number that ends the state and never changes.
    """

    processes: tuple[Process, ...]  # one for each output, or one for all
    noise: Any  # (outputs,), standardised
    regressor_scale: Any  # the centre and the unit of what the processes take
    output_scale: Any  # and of what they give
    carried: Any  # (window, outputs): the prior mean, as a map from the window

    @property
    def shocks(self) -> int:
        return self.noise.shape[-1]

    def _standard(self, parts: list[Any]) -> tuple[Array, Array]:
        mean, variance = map(jnp.hstack, zip(*parts, strict=True))
        centre, unit = self.output_scale
        return (mean - centre) / unit, variance / unit**2

    def _marginals(self, Z: Array) -> tuple[Array, Array]:
        """Of the GPs, at rows of output and input windows."""
        X = self.regressor_scale[0] + self.regressor_scale[1] * Z
        return self._standard([process.marginals(X) for process in self.processes])

    def _lasting(self, variance: Array) -> Array:
        """The standard deviation of the error that the bias carries."""
        return self.carried.any(axis=0) * jnp.sqrt(jax.lax.stop_gradient(variance))

    def step(self, state: Array, u: Array, shock: Array) -> tuple[Array, Array, Array]:
        window, bias = jnp.split(state, [len(self.carried)])
        (mean,), (variance,) = self._marginals(jnp.concatenate([window, u])[None])
        lasting, y = self._lasting(variance), mean + window @ self.carried
        y += jnp.sqrt(variance - lasting**2 + self.noise) * shock
        # Hidden from the filter, which would otherwise learn from the training outputs twice.
        y += lasting * jax.lax.stop_gradient(bias) if len(bias) else 0
        return jnp.concatenate([pushed(window, y), bias]), y, jnp.full(len(y), _EXACT)

    def _by_points(self, rule: PointRule, mean: Array, root: Array, u: Array) -> tuple[Array, ...]:
        points, weights = rule.points(len(mean))
        Z = jnp.hstack([mean + points @ root.T, jnp.tile(u, (len(points), 1))])
        means, variances = self._marginals(Z)
        offsets = means - weights @ means
        slope = (offsets.T * weights) @ points
        rest = weights @ (variances + offsets**2) - jnp.sum(slope**2, axis=1)
        return weights @ means, slope, rest

    def _in_closed_form(self, rule: Rule, mean: Array, root: Array, u: Array) -> tuple[Array, ...]:
        """Exact for independent lags. Their correlations act through the expected slope."""
        own, (centre, unit) = jnp.sum(root**2, axis=1), self.regressor_scale
        rooted = [
            p if p.root is not None else replace(p, root=0 * p.whitener) for p in self.processes
        ]

        def moments(mean: Array) -> tuple[Array, Any]:
            x = Normals(centre + unit * jnp.append(mean, u), unit**2 * jnp.append(own, 0 * u))
            found = (Decoder(each, Gaussian(0.0), rule).propagate(x.take(None)) for each in rooted)
            (mean,), (variance,) = self._standard([(each.mean, each.variance) for each in found])
            return mean, (mean, variance)

        slope, (new, variance) = jax.jacrev(moments, has_aux=True)(mean)
        return new, slope @ root, variance - slope**2 @ own

    @compiled
    def propagate(self, rule: Rule, state: Moments, live: Array, u: Array) -> Any:
        """Match moments: the last state, and each step's output means and variances."""
        matched: Any = self._by_points if isinstance(rule, PointRule) else self._in_closed_form
        size, outputs = self.carried.shape

        def advance(state: Moments, u: Array) -> Any:
            # The state is mean + root · ξ, and the outputs are mean + slope · ξ + the rest.
            (window, bias), root = jnp.split(state.mean, [size]), covariance_root(state.covariance)
            mean, slope, rest = matched(rule, window, root[:size, :size], u)
            mean, rest = mean + window @ self.carried, jnp.maximum(rest, 0)
            slope = jnp.pad(slope, ((0, 0), (0, len(bias)))) + self.carried.T @ root[:size]
            if len(bias):
                lasting = self._lasting(self._marginals(jnp.append(window, u)[None])[1][0])
                slope, rest = (
                    slope + lasting[:, None] * root[size:],
                    jnp.maximum(rest - lasting**2, 0),
                )
            factor = jnp.vstack([pushed(root[:size], slope), root[size:]])
            rest = jnp.pad(rest + self.noise, (0, len(root) - outputs))
            covariance = factor @ factor.T + jnp.diag(rest)
            state = Moments(jnp.concatenate([pushed(window, mean), bias]), covariance)
            return state, (mean, jnp.diagonal(covariance)[:outputs])

        return jax.lax.scan(advance, state, u)
