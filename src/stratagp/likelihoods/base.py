"""The likelihood interface, with numerical defaults for everything but the density."""

import abc
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratagp.numerics.quadrature import normal_rule
from stratagp.parameters import formula
from stratagp.parts import Part, Scales

Latent = Float[Array, " latents"]


class Likelihood(Part):
    """Written for one target y and its vector f of latent values; callers map it over rows.

    Only `log_prob` is required. Methods that take `mean` and `variance` average over independent
    Gaussian latents by quadrature, and a subclass overrides those that it has in closed form.
    """

    family: ClassVar[str] = "likelihood"
    latents: ClassVar[int] = 1

    @abc.abstractmethod
    def log_prob(self, y: Array, f: Latent) -> Array:
        """ln p(y | f)."""

    def scales(self, X: np.ndarray, y: np.ndarray) -> Scales:
        """The level and variance at which the latent function starts: by default those of y."""
        return Scales.of(X, y)

    def _table(self, f: Latent) -> tuple[Array, Array]:
        """Values of a continuous y on both sides of f[0], and the probability that each carries.

        Their distances from f[0] grow geometrically, so the table needs no scale.
        """
        distances = np.geomspace(1e-15, 1e15, 1000)
        offsets = np.concatenate([-distances[::-1], distances])
        log_density = jax.vmap(self.log_prob, (0, None))(f[0] + offsets, f)
        log_mass = jnp.nan_to_num(log_density, nan=-jnp.inf) + np.log(np.abs(offsets))
        return f[0] + offsets, jax.nn.softmax(log_mass)

    def moments(self, f: Latent) -> tuple[Array, Array]:
        """Mean and variance of y given f."""
        values, mass = self._table(f)
        mean = f[0] + mass @ (values - f[0])
        return mean, mass @ (values - mean) ** 2

    def cdf(self, y: Array, f: Latent) -> Array:
        values, mass = self._table(f)
        return jnp.interp(y, values, jnp.cumsum(mass) - mass / 2)

    def sample(self, key: Array, f: Latent) -> Array:
        values, mass = self._table(f)
        return jnp.interp(jax.random.uniform(key), jnp.cumsum(mass) - mass / 2, values)

    def _points(self, mean: Latent, variance: Latent) -> tuple[Array, np.ndarray]:
        points, weights = normal_rule(self.latents)
        return mean + jnp.sqrt(jnp.maximum(variance, 1e-300)) * points, weights

    @formula
    def expected_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        """E ln p(y | f), the data term of a variational bound."""
        points, weights = self._points(mean, variance)
        return jax.vmap(self.log_prob, (None, 0))(y, points) @ weights

    @formula
    def predictive_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        """ln E p(y | f)."""
        points, weights = self._points(mean, variance)
        return jax.nn.logsumexp(jax.vmap(self.log_prob, (None, 0))(y, points) + np.log(weights))

    @formula
    def predictive_cdf(self, y: Array, mean: Latent, variance: Latent) -> Array:
        points, weights = self._points(mean, variance)
        return jax.vmap(self.cdf, (None, 0))(y, points) @ weights

    @formula
    def predictive_moments(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        points, weights = self._points(mean, variance)
        means, variances = jax.vmap(self.moments)(points)
        centre = means @ weights
        return centre, (variances + (means - centre) ** 2) @ weights
