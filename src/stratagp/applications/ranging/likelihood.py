"""How a measured range follows from the true distance to an anchor."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array

from stratagp.parameters import Value
from stratagp.registry import register


def nakagami_log_prob(
    d: Any, mode: Any, variance: Any, anchor_variance: Any, dimensions: int
) -> Array:
    """ln p(d) for a Nakagami with this mode and about this variance, in which d² is a Gamma.

    An error in the anchor's position is integrated out by matching the mean and variance of d².
    """
    power = mode**2 + 2 * variance + dimensions * anchor_variance
    scatter = (
        4 * (variance * power + mode**2 * anchor_variance) + 2 * dimensions * anchor_variance**2
    )
    m, excess = power**2 / scatter, d**2 / power - 1
    # For a large m the terms of m ln m − m − ln Γ(m) cancel, and Stirling's series takes over.
    small = jnp.minimum(m, 1e3)
    constant = jnp.where(
        m < 1e3,
        small * (jnp.log(small) - 1) - gammaln(small),
        jnp.log(m / (2 * np.pi)) / 2 - 1 / (12 * m),
    )
    log_ratio = jnp.where(
        excess > -0.5, jnp.log1p(jnp.maximum(excess, -0.5)), jnp.log(d**2 / power)
    )
    return jnp.log(2 / d) + constant + m * (log_ratio - excess)


@register
class RangeErrors(eqx.Module):
    """A range is direct or, with the odds `detours`, longer and more scattered.

    Fields broadcast against a last axis over the anchors.
    """

    std: Value
    anchor_std: Value = 0.0
    offset: Value = 0.0
    slope: Value = 0.0  # the bias that each unit of distance adds
    growth: Value = 0.0  # the same for the std, as a share of it
    detours: Value = None
    detour_length: Value = 0.0
    detour_std: Value = 0.0

    def kinds(self, distances: Any) -> list[tuple[Any, Any, Any]]:
        """The log probability, mode and variance of each kind of range."""
        mode = self.offset + (1 + self.slope) * distances
        variance = (self.std * (1 + self.growth * distances)) ** 2
        if self.detours is None:
            return [(0.0, mode, variance)]
        direct = -jnp.log1p(self.detours)
        longer = mode + self.detour_length, variance + self.detour_std**2
        return [(direct, mode, variance), (direct + jnp.log(self.detours), *longer)]

    def log_probs(self, ranges: Any, distances: Any, dimensions: int, slack: Any = 0.0) -> Array:
        """(kinds, ...): ln p(kind, range). With `slack`, about the most for distances that near."""

        def one(log_share: Any, mode: Any, variance: Any) -> Array:
            reach = slack * (1 + self.slope)
            mode = jnp.maximum(mode + jnp.clip(ranges - mode, -reach, reach), 0)
            return log_share + nakagami_log_prob(
                ranges, mode, variance, self.anchor_std**2, dimensions
            )

        return jnp.stack([one(*kind) for kind in self.kinds(distances)])
