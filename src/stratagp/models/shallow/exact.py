"""The exact Gaussian process.

With precisions R = diag(weight / noise), everything goes through B = I + R^½ K R^½. A row of
weight zero leaves a row of the identity in B, so padding and missing targets need no special case.
"""

from dataclasses import replace
from typing import Any, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp import means
from stratagp.data import Data
from stratagp.kernels import Kernel, Matern52
from stratagp.layers import InducingPoints, Process
from stratagp.layers.base import Outputs
from stratagp.layers.collapsed import outputs_of
from stratagp.likelihoods import Gaussian
from stratagp.models.base import Model, ShallowPosterior
from stratagp.numerics.linalg import add_diagonal, inverse_root, log_det_and_quadratic
from stratagp.numerics.scope import compiled
from stratagp.parameters import formula, log_prior
from stratagp.registry import register

JITTER = 1e-12  # a share of each row's prior variance, added to its noise


@register
class ExactGP(Model):
    """Gaussian noise, with the function integrated out exactly."""

    kernel: Kernel = eqx.field(default_factory=Matern52)
    mean: means.Mean = eqx.field(default_factory=means.Constant)
    likelihood: Gaussian = eqx.field(default_factory=Gaussian)

    def precisions(self, data: Data) -> tuple[Array, Array]:
        return self.likelihood.precisions(data, JITTER * self.kernel.diagonal(data.X)[:, None])

    def residual(self, data: Data) -> Outputs:
        return self.likelihood.targets(data) - self.mean(data.X)

    def precision_roots(self, data: Data) -> Array:
        """R^½, as (rows, patterns)."""
        # Two roots, since the slope of one would be infinite at weight zero.
        unweighted = self.precisions(replace(data, weights=jnp.ones_like(data.weights)))[0]
        return jnp.sqrt(data.weights) * jnp.sqrt(unweighted)

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        """ln p(y) = −½ [Σ weight · ln 2πσ² + ln|B| + zᵀB⁻¹z], with z = R^½ (y − mean)."""
        K, roots = self.kernel.gram(data.X), self.precision_roots(data)
        z = data.by_output(roots) * self.residual(data)
        total = jnp.sum(self.precisions(data)[1])
        for root, outputs in zip(roots.T, outputs_of(data.pattern), strict=True):
            log_det, misfit = log_det_and_quadratic(_B(root, K), z[:, outputs])
            total += len(outputs) * log_det + misfit
        return -total / 2

    @formula
    def leave_one_out_terms(self, data: Data) -> tuple[Outputs, Outputs, Array]:
        """Each target's error given the other rows, its precision, and Σ ln p(y_i | others)."""
        process, pattern = self.condition(data).process, np.asarray(data.pattern)
        (r, constant), counts = self.precisions(data), data.output_weights > 0
        precision = jnp.where(counts, jnp.sum(process.whitener**2, axis=1)[pattern].T, 1)
        error, r = process.coefficients / precision, jnp.where(counts, data.by_output(r), 1)
        return (
            error,
            precision,
            -jnp.sum(constant + jnp.log(r / precision) + precision * error**2) / 2,
        )

    @compiled
    def leave_one_out_loss(self, data: Data, key: Array | None = None) -> Array:
        """`loss`, with Σ ln p(y_i | other rows) in place of the evidence."""
        return -self.leave_one_out_terms(data)[2] - log_prior(self)

    @formula
    def condition(self, data: Data) -> "ExactPosterior":
        roots = self.precision_roots(data).T
        return self.posterior(data, _whiteners(roots, self.kernel.gram(data.X)[None]))

    @formula
    def posterior(self, data: Data, whitener: Any) -> "ExactPosterior":
        """The posterior from W = chol(B)⁻¹ R^½ of each pattern, however that was computed."""
        residual = self.residual(data)
        solved = jnp.stack([((W @ residual).T @ W).T for W in whitener])
        coefficients = solved[np.asarray(data.pattern), :, np.arange(len(data.pattern))].T
        precision = self.precisions(data)[0].T
        nugget = jnp.where(precision > 0, 1 / precision, 0)
        process = Process(
            self.kernel,
            self.mean,
            InducingPoints(data.X),
            coefficients,
            whitener,
            nugget,
            root=None,
            scale=1.0,
            pattern=data.pattern,
        )
        return ExactPosterior(self.likelihood, process, data)


def _B(root: Array, K: Array) -> Array:
    return add_diagonal(root[:, None] * K * root, 1.0)


def _whiteners(roots: Array, covariances: Array) -> Array:
    covariances = jnp.broadcast_to(covariances, (len(roots), *covariances.shape[1:]))
    return jax.vmap(lambda root, K: inverse_root(_B(root, K)) * root)(roots, covariances)


@register
class ExactPosterior(ShallowPosterior):
    """It keeps its rows, to leave one out or to add more."""

    data: Data

    @property
    def model(self) -> ExactGP:
        return ExactGP(self.process.kernel, self.process.mean, cast(Gaussian, self.likelihood))

    @formula
    def leave_one_out(self) -> tuple[Outputs, Outputs]:
        """Latent mean and variance at each training row, given all the other rows."""
        process, pattern = self.process, np.asarray(self.data.pattern)
        inverse_diagonal = jnp.sum(process.whitener**2, axis=1)[pattern].T
        mean = self.model.likelihood.targets(self.data) - process.coefficients / inverse_diagonal
        variance = jnp.maximum(1 / inverse_diagonal - process.nugget[pattern].T, 0)
        # Rows that barely count were left out already, and the formula cancels badly on them.
        plain_mean, plain_variance = process.marginals(self.data.X)
        counts = self.data.output_weights > 1e-8
        return jnp.where(counts, mean, plain_mean), jnp.where(counts, variance, plain_variance)

    @formula
    def extend(self, new: Data) -> "ExactPosterior":
        """The posterior with more rows, by a block update that costs O(n²) a row."""
        old, W = self.data, self.process.whitener
        # The new rows may group their outputs differently: split the patterns where they do.
        pairs = list(dict.fromkeys(zip(old.pattern, new.pattern, strict=True)))
        pattern = tuple(map(pairs.index, zip(old.pattern, new.pattern, strict=True)))
        old, new = (
            replace(part, weights=part.weights[:, kept], noise=part.noise[:, kept], pattern=pattern)
            for part, kept in zip((old, new), np.transpose(pairs), strict=True)
        )
        W, kernel = W[np.transpose(pairs)[0]], self.process.kernel
        A = W @ kernel.cross(old.X, new.X)
        corner = _whiteners(self.model.precision_roots(new).T, kernel.gram(new.X) - A.mT @ A)
        whitener = jnp.block([[W, jnp.zeros_like(A)], [-corner @ (A.mT @ W), corner]])
        return self.model.posterior(jax.tree.map(lambda *two: jnp.vstack(two), old, new), whitener)

    def compact(self) -> "ExactPosterior":
        """Without its rows of weight zero, then padded to a standard size. Needs NumPy leaves."""
        kept, process = np.flatnonzero(self.data.weights.any(axis=1)), self.process
        data = self.data.take(kept).padded()
        none, rows = (0, 0), (0, len(data) - len(kept))
        process = replace(
            process,
            inducing=InducingPoints(data.X),
            coefficients=np.pad(process.coefficients[kept], (rows, none)),
            whitener=np.pad(process.whitener[:, kept[:, None], kept], (none, rows, rows)),
            nugget=np.pad(process.nugget[:, kept], (none, rows)),
        )
        return ExactPosterior(self.likelihood, process, data)
