"""Class labels, numbered from 0."""

import abc
import math
from typing import TYPE_CHECKING, Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, ndtr, ndtri
from jaxtyping import Array, Float
from scipy import special

from stratagp.likelihoods.base import Latent, Likelihood
from stratagp.numerics.quadrature import normal_points
from stratagp.parameters import formula
from stratagp.parts import Scales
from stratagp.registry import register


def _log_ndtr(z: Array) -> Array:
    """ln Φ(z) in two pieces, which compiles far sooner than JAX's three."""
    near, far = jnp.where(z > -30, z, 0), jnp.where(z > -30, -30, z)
    tail = -(far**2) / 2 - jnp.log(-far * math.sqrt(2 * math.pi)) - 1 / far**2 + 2.5 / far**4
    return jnp.where(z > -30, jnp.log(erfc(-near / math.sqrt(2)) / 2), tail)


class Categorical(Likelihood):
    discrete: ClassVar[bool] = True
    if TYPE_CHECKING:  # A field in one subclass and a constant in the other.
        classes: ClassVar[Any]

    @abc.abstractmethod
    def log_probabilities(self, mean: Latent, variance: Latent) -> Float[Array, " classes"]:
        """ln E p(class | f) of every class."""

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, self.classes - 1.0

    def admits(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return np.isin(y, range(self.classes)), f"a whole number from 0 to {self.classes - 1}"

    def _of_class(self, y: Array, values: Array) -> Array:
        return jnp.sum(jnp.where(np.arange(self.classes) == y, values, 0), axis=-1)

    def _table(self, f: Latent) -> tuple[Array, Array]:
        values = jnp.arange(self.classes, dtype=float)
        return values, jnp.exp(jax.vmap(self.log_prob, (0, None))(values, f))

    def _shares(self, y: np.ndarray) -> np.ndarray:
        counts = np.bincount(np.ravel(y).astype(int), minlength=self.classes) + 0.5
        return counts / counts.sum()

    @formula
    def predictive_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        return self._of_class(y, self.log_probabilities(mean, variance))

    @formula
    def predictive_cdf(self, y: Array, mean: Latent, variance: Latent) -> Array:
        return jnp.exp(self.log_probabilities(mean, variance)) @ (np.arange(self.classes) <= y)

    @formula
    def predictive_moments(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        mass, values = jnp.exp(self.log_probabilities(mean, variance)), np.arange(self.classes)
        return mass @ values, mass @ (values - mass @ values) ** 2


@register
class Bernoulli(Categorical):
    """y is 1 with probability Φ(f)."""

    classes: ClassVar[int] = 2
    numbers_a_row: ClassVar[Any] = 32

    def link(self, value: Array) -> Array:
        return ndtri(value)

    def inverse_link(self, latent: Array) -> Array:
        return ndtr(latent)

    def log_prob(self, y: Array, f: Latent) -> Array:
        return _log_ndtr((2 * y - 1) * f[0])

    @formula
    def log_probabilities(self, mean: Latent, variance: Latent) -> Array:
        return _log_ndtr(np.array([-1, 1]) * mean[0] / jnp.sqrt(1 + variance[0]))

    def scales(self, X: np.ndarray, y: np.ndarray) -> Scales:
        return Scales(X, y, special.ndtri(self._shares(y)[1]), 4.0, pooled=True)


@register
class Softmax(Categorical):
    """Class c has a probability proportional to exp(f[c]). The classes share one kernel."""

    classes: int = eqx.field(static=True)  # type: ignore[misc]

    @property
    def latents(self) -> int:
        return self.classes

    @property
    def numbers_a_row(self) -> Any:
        return 512 * self.classes

    def log_prob(self, y: Array, f: Latent) -> Array:
        return self._of_class(y, jax.nn.log_softmax(f))

    def _draws(self, mean: Latent, variance: Latent, count: int) -> Array:
        return self._points(mean, variance, (normal_points(count, self.classes), None))[0]

    @formula
    def expected_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        draws = self._draws(mean, variance, 64)
        return self._of_class(y, mean) - jnp.mean(jax.nn.logsumexp(draws, axis=1))

    @formula
    def log_probabilities(self, mean: Latent, variance: Latent) -> Array:
        each = jax.nn.log_softmax(self._draws(mean, variance, 512))
        return jax.nn.logsumexp(each, axis=0) - np.log(len(each))

    def scales(self, X: np.ndarray, y: np.ndarray) -> Scales:
        log_shares = np.log(self._shares(y))
        return Scales(X, y, log_shares - log_shares.mean(), 10.0, pooled=True)

    def further_scales(self, first: Scales) -> list[Scales]:
        return []
