"""Titsias's collapsed bound and the q(u) that attains it, as functions of the statistics."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.layers.statistics import Statistics
from stratagp.numerics.linalg import add_diagonal, inverse_root, log_det_and_quadratic
from stratagp.parameters import Gaussian


def outputs_of(pattern: tuple[int, ...]) -> list[np.ndarray]:
    """For each pattern of weights, the outputs that have it."""
    return [np.flatnonzero(np.equal(pattern, each)) for each in range(max(pattern) + 1)]


def collapsed_bound(statistics: Statistics, pattern: tuple[int, ...]) -> Array:
    """Σ over outputs of ½ [tr P − ln|I + P| + cᵀ(I + P)⁻¹c], less half the constant."""
    total = -statistics.constant
    for P, outputs in zip(statistics.psi2, outputs_of(pattern), strict=True):
        log_det, fit = log_det_and_quadratic(add_diagonal(P, 1.0), statistics.psi1y[:, outputs])
        total += len(outputs) * (jnp.trace(P) - log_det) + fit
    return total / 2


def collapsed_posterior(statistics: Statistics, pattern: tuple[int, ...]) -> Gaussian:
    """The best whitened q(u) = N((I + P)⁻¹c, (I + P)⁻¹), with one root for each pattern."""
    roots = jax.vmap(inverse_root)(add_diagonal(statistics.psi2, 1.0)).mT
    means = (roots @ (roots.mT @ statistics.psi1y))[np.asarray(pattern), :, np.arange(len(pattern))]
    return Gaussian(means.T, roots)
