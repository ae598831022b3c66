"""Bayesian linear regression on features, from sums that take rows in any batches."""

import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array

from stratagp.numerics.linalg import add_diagonal, log_det_and_quadratic
from stratagp.parameters import Gaussian, Value, formula
from stratagp.registry import register


@register
class BasisRegression(eqx.Module):
    """y = Φw + noise, with independent Gaussian weights of mean zero.

    It keeps the triangular factor of [Φ y], which unlike ΦᵀΦ does not square the condition number.
    """

    factor: Any  # (features + 1, features + 1)
    count: Any  # the rows' total weight

    @staticmethod
    def empty(features: int) -> "BasisRegression":
        return BasisRegression(np.zeros((features + 1, features + 1)), np.zeros(()))

    @formula
    def add(self, features: Value, y: Value, weights: Value) -> "BasisRegression":
        """With more rows. A weight is the power of a row's likelihood."""
        rows = jnp.sqrt(weights)[:, None] * jnp.column_stack([features, y])
        factor = jnp.linalg.qr(jnp.vstack([self.factor, rows]), mode="r")
        return BasisRegression(factor, self.count + weights.sum())

    @formula
    def log_evidence(self, variances: Value, noise: Value) -> Array:
        """ln p(y), for weights with these prior variances."""
        A, t = self.factor[:, :-1] * jnp.sqrt(variances / noise), self.factor[:, -1:] / noise**0.5
        log_det, misfit = log_det_and_quadratic(add_diagonal(A @ A.T, 1.0), t)
        return -(self.count * jnp.log(2 * math.pi * noise) + log_det + misfit) / 2

    @formula
    def weights(self, variances: Value, noise: Value) -> Gaussian:
        """The posterior of w. An infinite variance is a flat prior."""
        prior = jnp.eye(len(variances), len(variances) + 1) * jnp.sqrt(noise / variances)[:, None]
        factor = jnp.linalg.qr(jnp.vstack([self.factor, prior]), mode="r")[:-1]
        solved = solve_triangular(
            factor[:, :-1], jnp.hstack([factor[:, -1:], jnp.eye(len(factor))])
        )
        return Gaussian(solved[:, :1], jnp.sqrt(noise) * solved[None, :, 1:])
