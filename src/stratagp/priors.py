"""Priors on parameters, stated in the parameter's own units."""

import abc
import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats
from jaxtyping import Array

from stratagp.registry import register

_PULL = 1 / 8  # 1 / (2 variances), for the centre of `Pooled`


def _numbers() -> Any:
    """Declares a field that takes a number, or one for each element of the parameter."""
    return eqx.field(
        converter=lambda given: np.asarray(given, float) if type(given) in (list, tuple) else given
    )


class Prior(eqx.Module):
    """A density on a parameter's value, in its own units."""

    family: ClassVar[str] = "prior"

    @abc.abstractmethod
    def log_prob(self, value: Array) -> Array:
        """Log density of each element."""


@register
class Normal(Prior):
    """For a signed parameter."""

    mean: Any = _numbers()
    std: Any = _numbers()

    def log_prob(self, value: Array) -> Array:
        return stats.norm.logpdf(value, self.mean, self.std)


@register
class LogNormal(Prior):
    """The logarithm is normal, around ln(median) with standard deviation `log_std`."""

    median: Any = _numbers()
    log_std: Any = _numbers()

    def log_prob(self, value: Array) -> Array:
        z = jnp.log(value / self.median) / self.log_std
        return -(z**2) / 2 - jnp.log(value * self.log_std * math.sqrt(2 * math.pi))


@register
class Gamma(Prior):
    """For a positive parameter, with mean shape / rate."""

    shape: Any = _numbers()
    rate: Any = _numbers()

    def log_prob(self, value: Array) -> Array:
        return stats.gamma.logpdf(value, self.shape, scale=1 / self.rate)


@register
class Relevance(Prior):
    """For lengthscales: flat in ln ℓ above `reach`, and `strength` nats dearer per e-fold below.

    An input has to earn a short lengthscale, so irrelevant ones switch off. Not normalised.
    """

    reach: Any
    strength: Any

    def log_prob(self, value: Array) -> Array:
        return -self.strength * jnp.log1p(self.reach / value) - jnp.log(value)

    def for_integration(self) -> LogNormal:
        """Integrated over, the long flat part would outweigh a few rows' signal; this does not."""
        return LogNormal(self.reach / 200, 2.0)


@register
class Pooled(Prior):
    """For lengthscales: in `unit`s, their logs follow Student's t around a centre they share.

    An input needs clear evidence to differ from the rest, and then may differ by a lot. The centre
    is normal around ln `median`. Not normalised.
    """

    unit: Any
    median: Any
    width: Any

    def log_prob(self, value: Array) -> Array:
        logs = jnp.log(value / (self.unit * self.median))

        def reweight(_: int, centre: Array) -> Array:
            weights = 1 / (self.width**2 + (held - centre) ** 2)
            return jnp.sum(weights * held) / (jnp.sum(weights) + _PULL)

        # The best centre, through which no derivative need pass.
        held = jax.lax.stop_gradient(logs)
        centre = jax.lax.fori_loop(0, 30, reweight, jnp.mean(held))
        apart = jnp.log1p(((logs - centre) / self.width) ** 2)
        return -apart - _PULL * centre**2 / logs.size - jnp.log(value)
