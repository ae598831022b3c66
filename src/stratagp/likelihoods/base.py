"""The likelihood interface, with numerical defaults for everything but the density."""

import abc
from dataclasses import replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratagp.numerics.quadrature import normal_rule
from stratagp.numerics.scope import precision
from stratagp.parameters import formula, unwrap
from stratagp.parts import Part, Scales

Latent = Float[Array, " latents"]


class Likelihood(Part):
    """Written for one target y and its vector f of latent values; callers map it over rows.

    Only `log_prob` is required. Methods that take `mean` and `variance` average over independent
    Gaussian latents by quadrature, and a subclass overrides those that it has in closed form.
    """

    family: ClassVar[str] = "likelihood"
    latents: ClassVar[Any] = 1
    discrete: ClassVar[bool] = False  # y is a whole number, 0 or more
    conjugate: ClassVar[bool] = False  # It has `targets` and `precisions`, as `Gaussian` does.
    numbers_a_row: ClassVar[Any] = 256  # the size of a prediction's quadrature rule

    @abc.abstractmethod
    def log_prob(self, y: Array, f: Latent) -> Array:
        """ln p(y | f)."""

    def link(self, value: Array) -> Array:
        """The first latent value at which the target, without its noise, is `value`."""
        return value

    def inverse_link(self, latent: Array) -> Array:
        return latent

    @property
    def has_link(self) -> bool:
        return type(self).inverse_link is not Likelihood.inverse_link

    @property
    def support(self) -> tuple[float, float]:
        """No target lies outside these ends."""
        return 0.0 if self.discrete else -np.inf, np.inf

    def admits(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        """Marks the targets that are possible, and says what those are."""
        if self.discrete:
            return (y >= 0) & (y % 1 == 0), "a whole number, 0 or more"
        return np.isfinite(self._latent_values(y)), "a value with a finite link"

    def _latent_values(self, y: Any) -> np.ndarray:
        if self.discrete or not self.has_link:
            return np.log(y + 0.5) if self.discrete else y
        with precision():
            return np.asarray(unwrap(self).link(y))

    def latent_name(self, index: int) -> str:
        return f"latent {index}"

    def scales(self, X: np.ndarray, y: np.ndarray) -> Scales:
        """The level and variance at which the latent function starts: by default of link(y)."""
        return Scales.of(X, self._latent_values(y))

    def further_scales(self, first: Scales) -> list[Scales]:
        """The start of each further GP. With none, all latent values share the first's kernel."""
        return [replace(first, location=0.0, variance=1.0)] * (self.latents - 1)

    def _table(self, f: Latent) -> tuple[Array, Array]:
        """Values of y in order, and the probability that each carries.

        Their distances from zero, or from the centre, grow geometrically, so no scale is needed.
        """
        if self.discrete:
            values: Any = np.concatenate([np.arange(1000), np.geomspace(1000, 1e6, 3000).round()])
            widths = np.gradient(values)
        else:
            distances = np.geomspace(1e-15, 1e15, 1000)
            offsets = np.concatenate([-distances[::-1], distances])
            values, widths = jax.jvp(self.inverse_link, (f[0] + offsets,), (np.abs(offsets),))
            values = values.clip(-1e100, 1e100)
        log_mass = jax.vmap(self.log_prob, (0, None))(values, f) + jnp.log(widths)
        log_mass = jnp.where(jnp.isfinite(log_mass), log_mass, -jnp.inf)
        return jnp.asarray(values), jax.nn.softmax(log_mass)

    def moments(self, f: Latent) -> tuple[Array, Array]:
        """Mean and variance of y given f."""
        values, mass = self._table(f)
        centre = values[jnp.argmax(mass)]
        mean = centre + mass @ (values - centre)
        return mean, mass @ (values - mean) ** 2

    def cdf(self, y: Array, f: Latent) -> Array:
        values, mass = self._table(f)
        if self.discrete:
            return mass @ (values <= y)
        return jnp.interp(y, values, jnp.cumsum(mass) - mass / 2)

    def sample(self, key: Array, f: Latent) -> Array:
        values, mass = self._table(f)
        if self.discrete:
            return jax.random.choice(key, values, p=mass)
        return jnp.interp(jax.random.uniform(key), jnp.cumsum(mass) - mass / 2, values)

    def _points(self, mean: Latent, variance: Latent, rule: Any = None) -> tuple[Array, np.ndarray]:
        points, weights = rule or normal_rule(self.latents)
        return mean + jnp.sqrt(jnp.maximum(variance, 1e-300)) * points, weights

    @formula
    def expected_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        """E ln p(y | f), the data term of a variational bound."""
        points, weights = self._points(mean, variance)
        return jax.vmap(self.log_prob, (None, 0))(y, points) @ weights

    def _points_near(
        self, y: Array, mean: Latent, variance: Latent, count: int, step: float
    ) -> tuple[Array, Array]:
        """Points and log weights that resolve both f[0] and a much narrower likelihood of y.

        They crowd around the value that explains y, unless f[0] is too far from it to notice.
        """
        t, std = step * (np.arange(count) - (count - 1) / 2), jnp.sqrt(variance[0] + 1e-300)
        peak = ((jnp.log(y + 0.5) if self.discrete else self.link(y)) - mean[0]) / std
        near, reach = jnp.abs(peak) < 1 / step, 7 + 1 / step
        z = jnp.where(near, peak + reach * np.sinh(t) / np.sinh(t[-1]), 8 * t / t[-1])
        log_weights = jax.nn.log_softmax(jnp.where(near, np.log(np.cosh(t)), 0) - z**2 / 2)
        first = (mean[0] + std * z)[:, None]
        if self.latents == 1:
            return first, log_weights
        others, weights = self._points(mean[1:], variance[1:], normal_rule(self.latents - 1))
        points = jnp.hstack([jnp.repeat(first, len(others), 0), jnp.tile(others, (count, 1))])
        return points, jnp.ravel(log_weights[:, None] + np.log(weights))

    @formula
    def predictive_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        """ln E p(y | f)."""
        points, log_weights = self._points_near(y, mean, variance, 256, 0.1)
        terms = jax.vmap(self.log_prob, (None, 0))(y, points) + log_weights
        return jax.nn.logsumexp(jnp.where(jnp.isnan(terms), -jnp.inf, terms))

    @formula
    def predictive_cdf(self, y: Array, mean: Latent, variance: Latent) -> Array:
        points, log_weights = self._points_near(y, mean, variance, 48, 0.25)
        return jax.vmap(self.cdf, (None, 0))(y, points) @ jnp.exp(log_weights)

    @formula
    def predictive_moments(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        points, weights = self._points(mean, variance)
        means, variances = jax.vmap(self.moments)(points)
        centre = means @ weights
        return centre, (variances + (means - centre) ** 2) @ weights

    @formula
    def predictive_bracket(self, p: Array, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        """Two values between which the p quantile lies, here by Chebyshev's inequality."""
        centre, spread = self.predictive_moments(mean, variance)
        return centre - jnp.sqrt(spread / p), centre + jnp.sqrt(spread / (1 - p))
