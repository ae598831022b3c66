"""Titsias's collapsed bound and the q(u) that attains it, as functions of the statistics."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.layers.statistics import Statistics
from stratagp.numerics.linalg import add_diagonal, inverse_root, log_det_and_quadratic
from stratagp.parameters import Gaussian

_FEW_PATTERNS = 4


def outputs_of(pattern: tuple[int, ...]) -> list[np.ndarray]:
    """For each pattern of weights, the outputs that have it."""
    return [np.flatnonzero(np.equal(pattern, each)) for each in range(max(pattern) + 1)]


def collapsed_bound(statistics: Statistics, pattern: tuple[int, ...]) -> Array:
    """Σ over outputs of ½ [tr P − ln|I + P| + cᵀ(I + P)⁻¹c], less half the constant."""

    def share(P: Array, c: Array) -> Array:
        log_det, fit = log_det_and_quadratic(add_diagonal(P, 1.0), c)
        return c.shape[1] * (jnp.trace(P) - log_det) + fit

    psi2, psi1y, constant = statistics
    total: Any
    if len(psi2) > _FEW_PATTERNS:  # A loop over the outputs compiles once for them all.
        each = psi2[np.asarray(pattern)], psi1y.T[:, :, None]
        total = jnp.sum(jax.lax.map(lambda pair: share(*pair), each))
    else:
        total = sum(
            share(P, psi1y[:, own]) for P, own in zip(psi2, outputs_of(pattern), strict=True)
        )
    return (total - constant) / 2


def bound_given(q: Gaussian, statistics: Statistics, pattern: tuple[int, ...]) -> Array:
    """The bound at a whitened q(u) with one root. It is linear in the sums, so batches serve."""
    psi2, psi1y, constant = statistics
    R, shares = jnp.triu(q.root[0]), np.bincount(pattern).astype(float)
    spread = jnp.sum(jnp.tensordot(shares, psi2, 1) * add_diagonal(R @ R.T, -1.0))
    pulled = _each(psi2, q.mean, pattern)
    return jnp.sum(q.mean * (psi1y - pulled / 2)) - (spread + constant) / 2 - q.kl()


def _each(matrices: Array, columns: Array, pattern: tuple[int, ...]) -> Array:
    """Each column times the matrix of its pattern."""
    if len(matrices) == 1:
        return matrices[0] @ columns
    return jnp.einsum("dij,jd->id", matrices[np.asarray(pattern)], columns)


def collapsed_posterior(statistics: Statistics, pattern: tuple[int, ...]) -> Gaussian:
    """The best whitened q(u) = N((I + P)⁻¹c, (I + P)⁻¹), with one root for each pattern."""
    roots = jax.vmap(inverse_root)(add_diagonal(statistics.psi2, 1.0)).mT
    return Gaussian(_each(roots, _each(roots.mT, statistics.psi1y, pattern), pattern), roots)
