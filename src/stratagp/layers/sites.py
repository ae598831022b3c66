"""Gaussian sites: a stand-in for each row's likelihood, under which the posterior is Gaussian.

Variational inference and expectation propagation both have this form, and differ only in what a
site should be. At their fixed points both have the gradient of the sites' evidence.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratagp.numerics.linalg import add_diagonal, inverse_root
from stratagp.parameters import Gaussian
from stratagp.registry import register

Columns = Float[Array, "n latents"]


@register
class Sites(eqx.Module):
    """ln t(f) = slope · (f − centre) − precision · (f − centre)² / 2 for each row and latent."""

    precision: Any
    slope: Any
    centre: Any

    @staticmethod
    def flat(rows: int, latents: int) -> "Sites":
        return Sites(*np.zeros((3, rows, latents)))

    def around(self, centre: Any) -> "Sites":
        """The same sites, up to a constant, written about another centre."""
        return Sites(self.precision, self.slope - self.precision * (centre - self.centre), centre)

    def towards(self, target: "Sites", rate: float) -> "Sites":
        """A damped Newton step to sites with the same centre, which is the posterior mean.

        A precision rises further than the slope moves, so that a short step is short in the mean.
        """
        change = target.precision - self.precision
        precision = self.precision + np.where(change > 0, rate**0.5, rate) * change
        return Sites(precision, self.slope + rate * (target.slope - self.slope), self.centre)


class Swept(NamedTuple):
    """One pass over the rows. Both sets of sites are centred on the posterior mean."""

    objective: Array
    sites: Sites
    target: Sites  # what the likelihood asks for
    posterior: Any


class Absorbed(NamedTuple):
    """The posterior of g = Aᵀu, where u ~ N(0, I) is multiplied by sites about g = 0."""

    log_evidence: Array
    mean: Columns
    variance: Columns
    A_bar: Array  # the derivative of the log evidence in A
    q: Gaussian


def absorb(A: Float[Array, "m n"], precision: Columns, slope: Columns) -> Absorbed:
    """For each latent, q(u) = N(B⁻¹c, B⁻¹) with B = I + A diag(precision) Aᵀ and c = A slope."""

    def one(A_bar: Array, site: tuple[Array, Array]) -> tuple[Array, Any]:
        tau, c = site
        W = inverse_root(add_diagonal((A * tau) @ A.T, 1.0))
        white, SA = W @ c, (W.T @ W) @ A
        log_evidence = white @ white / 2 + jnp.sum(jnp.log(jnp.diagonal(W)))
        return A_bar - SA * tau, (log_evidence, white @ W, W.T, jnp.sum(A * SA, axis=0))

    sites = precision.T, (A @ slope).T
    A_bar, (log_evidences, means, roots, variances) = jax.lax.scan(one, jnp.zeros_like(A), sites)
    mean = (means @ A).T
    A_bar += means.T @ (slope - precision * mean).T
    variance = jnp.maximum(variances.T, 0)
    return Absorbed(log_evidences.sum(), mean, variance, A_bar, Gaussian(means.T, roots))
