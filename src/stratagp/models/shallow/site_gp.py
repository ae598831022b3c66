"""A sparse GP under any likelihood, by variational inference or expectation propagation."""

import itertools
import operator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array

from stratagp.data import Data
from stratagp.kernels import Kernel
from stratagp.layers import Inducing, Process, side_by_side
from stratagp.layers.sites import Absorbed, Sites, Swept, absorb
from stratagp.likelihoods import Likelihood
from stratagp.means import Mean
from stratagp.models.base import Model, ShallowPosterior
from stratagp.numerics.linalg import inverse_root
from stratagp.parameters import Gaussian, formula
from stratagp.registry import register

JITTER = 1e-8


@register
class LatentGP(eqx.Module):
    """The prior of `outputs` independent latent values."""

    kernel: Kernel
    mean: Mean
    inducing: Inducing
    outputs: int = eqx.field(default=1, static=True)

    def process(self, q: Gaussian) -> Process:
        pattern = tuple(range(self.outputs))
        return Process.given(q, self.kernel, self.mean, self.inducing, JITTER, pattern)

    def given(self, sites: Sites, X: Array) -> tuple[Absorbed, Array, Array, Array]:
        """The posterior, the prior mean, the variance that u leaves, and the sites' evidence."""
        A = inverse_root(self.inducing.jittered(self.kernel, JITTER)[0])
        A = A @ self.inducing.Kuf(self.kernel, X)
        prior = jnp.broadcast_to(self.mean(X), sites.slope.shape)
        left = jnp.maximum(self.kernel.diagonal(X) - jnp.sum(A**2, axis=0), 0)[:, None]
        sites = stop_gradient(sites.around(prior))
        found = absorb(stop_gradient(A), sites.precision, sites.slope)
        # Zero, with the derivative of the evidence in A and in the prior mean.
        linear = jnp.sum(found.A_bar * A)
        linear += jnp.sum((sites.slope - sites.precision * found.mean) * (prior - sites.centre))
        evidence = found.log_evidence + linear - stop_gradient(linear)
        return found, sites.centre, jnp.broadcast_to(left, prior.shape), evidence


def _terms(function: Any, y: Array, mean: Array, variance: Array) -> Any:
    """Each row's term, and its derivatives in the latent mean and variance."""
    terms, slopes = jax.vmap(jax.value_and_grad(function, (1, 2)))(y[:, 0], mean, variance)
    return terms[:, None], *stop_gradient(slopes)


def _variational(
    likelihood: Likelihood, y: Array, weight: Array, mean: Array, variance: Array
) -> tuple[Array, Sites]:
    terms, slope, bend = _terms(likelihood.expected_log_prob, y, mean, variance)
    # An outlier may ask for a negative precision; zero keeps every posterior proper.
    return terms, Sites(weight * jnp.maximum(-2 * bend, 0), weight * slope, mean)


@formula
def wanted_sites(likelihood: Likelihood, y: Any, weight: Any, *moments: Array) -> Sites:
    """The variational sites of rows whose latent values have this mean and variance."""
    return _variational(likelihood, y, weight, *moments)[1]


@register
class SiteGP(Model):
    """One target. `sweep` proposes better sites, and `training.alternate` drives it.

    The objective's gradient is that of the bound, or of EP's evidence, once the sites have settled.
    """

    latents: tuple[LatentGP, ...]
    likelihood: Likelihood
    sites: Sites
    ep: bool = eqx.field(default=False, static=True)

    def _given_sites(self, X: Array) -> list[tuple[Absorbed, Array, Array, Array]]:
        ends = np.cumsum([0, *(gp.outputs for gp in self.latents)])
        spans = (operator.itemgetter(np.s_[:, a:b]) for a, b in itertools.pairwise(ends))
        pairs = zip(self.latents, spans, strict=True)
        return [gp.given(jax.tree.map(span, self.sites), X) for gp, span in pairs]

    @formula
    def sweep(self, data: Data) -> Swept:
        found, priors, lefts, evidences = zip(*self._given_sites(data.X), strict=True)
        prior, left, weight = jnp.hstack(priors), jnp.hstack(lefts), data.weights
        g = jnp.hstack([each.mean for each in found])
        s = jnp.hstack([each.variance for each in found])
        tau, b, y = self.sites.precision, self.sites.around(prior).slope, data.y
        if self.ep:
            # A row of weight w > 1 is w copies, and its cavity lacks one of them.
            copies = jnp.maximum(weight, 1)
            kept = jnp.maximum(1 - s * tau / copies, 1e-12)
            cavity, cavity_s = (g - s * b / copies) / kept, s / kept
            terms, slope, bend = _terms(
                self.likelihood.predictive_log_prob, y, prior + cavity, cavity_s + left
            )
            bend = slope**2 - 2 * bend
            precision = jnp.maximum(bend / (1 - bend * cavity_s), 0)
            slope -= precision * (g - cavity - cavity_s * slope)
            target = Sites(weight * precision, weight * slope, prior + g)
            # ln ∫ cavity · site, for one copy.
            tau, b = tau / copies, b / copies
            taken = jnp.log(kept) + kept * (b**2 * cavity_s + 2 * b * cavity - tau * cavity**2)
            taken *= copies / 2
        else:
            terms, target = _variational(self.likelihood, y, weight, prior + g, s + left)
            taken = b * g - tau * (g**2 + s) / 2  # E ln site
        objective = sum(evidences) + jnp.sum(weight * terms) - jnp.sum(taken)
        processes = [gp.process(each.q) for gp, each in zip(self.latents, found, strict=True)]
        posterior = ShallowPosterior(self.likelihood, side_by_side(processes))
        return Swept(objective, self.sites.around(target.centre), target, posterior)

    def objective(self, data: Data, key: Array | None = None) -> Array:
        return self.sweep(data).objective

    def condition(self, data: Data) -> ShallowPosterior:
        return self.sweep(data).posterior
