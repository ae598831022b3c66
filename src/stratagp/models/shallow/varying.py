"""The state-space deep GP of Zhao, Emzir and Särkkä (2021), in linear time.

A series is a(t) g(∫ dt / s(t)) for a stationary g, where ln s and ln a are GPs themselves. Given
those two the series is linear and Gaussian, so a Kalman filter integrates g out exactly.
"""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from stratagp import means
from stratagp.data import Data
from stratagp.kernels import Kernel
from stratagp.kernels.base import Points
from stratagp.layers.base import GaussianLayer, Outputs
from stratagp.layers.bridges import Bridges, between_knots
from stratagp.likelihoods import Gaussian
from stratagp.models.base import Model, shocks
from stratagp.models.shallow.averaged import Mixed
from stratagp.models.shallow.kalman import KalmanGP
from stratagp.numerics.quadrature import normal_points
from stratagp.parameters import formula
from stratagp.registry import register

DRAWS = 16


@register
class Modulation(eqx.Module):
    """One draw of ln s and ln a."""

    knots: Any  # (knots, 2)
    ends: Any  # the first and the last time
    afar: Any  # the ln a that the ends fade to
    fading: Any  # the lengthscale of that, as a share of the span

    def _place(self, X: Points) -> Array:
        return (X[:, 0] - self.ends[0]) / (self.ends[1] - self.ends[0])

    def clock(self, X: Points) -> Array:
        """∫ dt / s, as one column. Beyond the ends s stays as it is."""
        rates = jnp.exp(-(self.knots[:-1, 0] + self.knots[1:, 0]) / 2)
        ticks = jnp.pad(jnp.cumsum(rates), (1, 0)) * (self.ends[1] - self.ends[0]) / len(rates)
        return between_knots(ticks, self._place(X))[:, None]

    def stretch(self, X: Points) -> Array:
        return jnp.exp(between_knots(self.knots[:, 0], self._place(X).clip(0, 1)))[:, None]

    def amplitude(self, X: Points) -> Array:
        place = self._place(X)
        inside = place.clip(0, 1)
        gone = -jnp.expm1(-jnp.abs(place - inside) / self.fading)
        own = (1 - gone) * between_knots(self.knots[:, 1], inside)
        return jnp.exp(own + jnp.sqrt(jax.lax.stop_gradient(gone * (2 - gone))) * self.afar)[
            :, None
        ]


@register
class Modulated(GaussianLayer):
    """The series given one draw of the hidden processes."""

    modulation: Modulation
    mean: means.Mean
    stationary: Any  # the posterior of g

    def _scaled(self, g: Array, X: Points) -> Array:
        return self.mean(X) + self.modulation.amplitude(X) * g

    @formula
    def marginals(self, X: Points) -> tuple[Outputs, Outputs]:
        mean, variance = self.stationary.marginals(self.modulation.clock(X))
        return self._scaled(mean, X), self.modulation.amplitude(X) ** 2 * variance

    @formula
    def joint(self, X: Points) -> tuple[Outputs, Array]:
        mean, covariance = self.stationary.joint(self.modulation.clock(X))
        a = self.modulation.amplitude(X)
        return self._scaled(mean, X), a * covariance * a.T

    @formula
    def draw(self, keys: Array, X: Points) -> Array:
        return self._scaled(self.stationary.draw(keys, self.modulation.clock(X)), X)

    @formula
    def path(self, key: Array, X: Points) -> Outputs:
        return self._scaled(self.stationary.path(key, self.modulation.clock(X)), X)


class VaryingGP(Model):
    """One input and one target. The kernel needs a state-space form."""

    kernel: Kernel
    mean: means.Mean
    likelihood: Gaussian
    hidden: Bridges  # ln s and ln a
    ends: Any

    def _modulation(self, noise: Array, afar: Any = 0.0) -> Modulation:
        std, fading = jnp.sqrt(self.hidden.variance[1]), self.hidden.lengthscale[1]
        return Modulation(self.hidden.knots(noise), self.ends, std * afar, fading)

    def _stationary(self, modulation: Modulation, data: Data) -> tuple[KalmanGP, Data, Array]:
        """g's model and rows, and the log Jacobian of the change from y to them."""
        a = modulation.amplitude(data.X)
        y, noise = (data.y - self.mean(data.X)) / a, (self.likelihood.variance + data.noise) / a**2
        rows = replace(data, X=modulation.clock(data.X), y=y, noise=noise)
        model = KalmanGP(self.kernel, means.Zero(), Gaussian(jnp.zeros(())))
        return model, rows, -jnp.sum(data.weights * jnp.log(a))

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        """E ln p(y | s, a) − KL, from one draw of s and a."""
        modulation = self._modulation(shocks(key, *self.hidden.q.mean.shape))
        model, rows, log_jacobian = self._stationary(modulation, data)
        return model.objective(rows) + log_jacobian - self.hidden.kl()

    @formula
    def condition(self, data: Data) -> "VaryingPosterior":
        def given(draw: tuple[Array, Array]) -> Modulated:
            modulation = self._modulation(*draw)
            model, rows, _ = self._stationary(modulation, data)
            return Modulated(modulation, self.mean, model.condition(rows))

        half = jax.random.normal(jax.random.key(0), (DRAWS // 2, *self.hidden.q.mean.shape))
        members = jax.lax.map(given, (jnp.vstack([half, -half]), normal_points(DRAWS, 1)[:, 0]))
        return VaryingPosterior(self.likelihood, members, self.kernel, self.mean)


@register
class VaryingPosterior(Mixed):
    """A mixture of Kalman posteriors, over draws of the lengthscale and the amplitude."""

    base: Kernel
    mean: means.Mean

    @property
    def kernel(self) -> Kernel:
        return self.base

    @property
    def numbers_a_row(self) -> int:
        return 4 * self.members.stationary.evidence_after[0, 0].size

    def describe(self) -> dict[str, Any]:
        return {"Kernel": self.base, "Mean": self.mean, "Likelihood": self.likelihood}

    @formula
    def factors(self, X: Points) -> Array:
        """(rows, draws, 2): s and a."""

        def both(own: Modulation) -> Array:
            return jnp.hstack([own.stretch(X), own.amplitude(X)])

        return jax.vmap(both, out_axes=1)(self.members.modulation)

    @formula
    def prior(self) -> "VaryingPosterior":
        """The prior of the series given the hidden processes, which stay as they were learned."""
        blank = jax.lax.map(lambda each: each.prior(), self.members.stationary)
        return replace(self, members=replace(self.members, stationary=blank))
