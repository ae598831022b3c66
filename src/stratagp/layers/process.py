"""A Gaussian process once it is conditioned, whether on the data or on inducing values."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratagp.kernels import Kernel
from stratagp.kernels.base import Points
from stratagp.layers.base import GaussianLayer, Outputs
from stratagp.layers.inducing import Inducing
from stratagp.means import Mean
from stratagp.numerics.linalg import covariance_root, inverse_root
from stratagp.parameters import Gaussian, formula
from stratagp.registry import register


def _each_times(matrices: Array, right: Array) -> Array:
    """`matrices @ right` as one tall product, which is quicker than a batch of them."""
    return (matrices.reshape(-1, len(right)) @ right).reshape(len(matrices), *right.shape)


def gaussian_draws(keys: Array, mean: Outputs, covariance: Array) -> Array:
    roots = jax.lax.map(covariance_root, covariance)
    noise = jax.vmap(lambda key: jax.random.normal(key, mean.shape))(keys)
    return mean + jnp.einsum("dij,sjd->sid", roots, noise)


@register
class Process(GaussianLayer):
    """With A = whitener · Kuf, each output is mean(x) + scale · g(x), where

        E g = Kufᵀ coefficients        Cov g = Kff − AᵀA + (rootᵀA)ᵀ(rootᵀA).

    The exact GP has the training rows as its inducing points, their noise as the nugget, no root.
    """

    kernel: Kernel
    mean: Mean
    inducing: Inducing
    coefficients: Any  # (m, outputs)
    whitener: Any  # (patterns or 1, m, m): WᵀW = (Kuu + nugget)⁻¹
    nugget: Any  # (patterns or 1, m or 1)
    root: Any  # (patterns, m, m), or None
    scale: Any  # broadcasts to (outputs,)
    pattern: tuple[int, ...] = eqx.field(static=True)  # of each output

    @staticmethod
    def given(
        q: Gaussian,
        kernel: Kernel,
        mean: Mean,
        inducing: Inducing,
        jitter: float,
        pattern: tuple[int, ...],
        scale: Any = 1.0,
    ) -> "Process":
        """The process whose whitened inducing values follow q."""
        Kuu, nugget = inducing.jittered(kernel, jitter)
        W, root = inverse_root(Kuu), jnp.triu(q.root)
        nugget = nugget[None]
        return Process(kernel, mean, inducing, W.T @ q.mean, W[None], nugget, root, scale, pattern)

    @property
    def shocks(self) -> int:
        return len(self.pattern)

    @property
    def numbers_a_row(self) -> int:
        return len(self.coefficients) * max(max(self.pattern) + 1, self.kernel.evaluations)

    def _of_outputs(self, by_pattern: Array) -> Array:
        return by_pattern[np.asarray(self.pattern) % len(by_pattern)]

    def _parts(self, X: Points) -> tuple[Outputs, list[tuple[int, Array]]]:
        """The mean, and the signed factors of the change in covariance."""
        Kuf = self.inducing.Kuf(self.kernel, X)
        mean = self.mean(X) + self.scale * (self.coefficients.T @ Kuf).T
        factors = [(-1, A := _each_times(self.whitener, Kuf))]
        if self.root is not None:
            # A single root or row needs no transposed copy, which can cost more than the product.
            if len(self.root) == 1:
                R = (A[0].T @ self.root[0]).T[None]
            else:
                R = (A[0].T @ self.root).mT if len(X) == 1 else _each_times(self.root.mT, A[0])
            factors.append((1, R))
        return mean, factors

    @formula
    def marginals(self, X: Points) -> tuple[Outputs, Outputs]:
        """Mean and variance at each row."""
        mean, factors = self._parts(X)
        variance = self.kernel.diagonal(X) + sum(s * jnp.sum(F**2, axis=1) for s, F in factors)
        return mean, self.scale**2 * jnp.maximum(self._of_outputs(variance), 0).T

    @formula
    def left_out(self, X: Points, targets: Array, precision: Array) -> tuple[Array, Array]:
        """A collapsed GP's error and variance at its own rows, had each been left out."""
        mean, ((_, A), (_, R)) = self._parts(X)
        own, rest = jnp.sum(R[0] ** 2, axis=0), self.kernel.diagonal(X) - jnp.sum(A[0] ** 2, axis=0)
        kept = jnp.maximum(1 - precision * own, 1e-9)
        return (targets - mean[:, 0]) / kept, own / kept + jnp.maximum(rest, 0)

    @formula
    def joint(self, X: Points) -> tuple[Outputs, Float[Array, "outputs n n"]]:
        """Mean, and each output's covariance between the rows."""
        mean, factors = self._parts(X)
        covariance = self.kernel.gram(X) + sum(sign * F.mT @ F for sign, F in factors)
        diagonal = jnp.eye(len(X), dtype=bool)
        covariance = jnp.where(diagonal, jnp.maximum(covariance, 0), covariance)
        return mean, jnp.reshape(self.scale**2, (-1, 1, 1)) * self._of_outputs(covariance)

    @formula
    def draw(self, keys: Array, X: Points) -> Float[Array, "draws n outputs"]:
        """Exact joint draws at the rows of X, one for each key."""
        return gaussian_draws(keys, *self.joint(X))

    @formula
    def path(self, key: Array, X: Points) -> Outputs:
        """The function that `key` picks, at X: a prior function corrected by Matheron's rule."""
        Kuf = self.inducing.Kuf(self.kernel, X)

        def one_output(key: Array, output: Array) -> Array:
            prior_key, noise_key = jax.random.split(key)
            noise = jax.random.normal(noise_key, (2, len(Kuf)))
            group = jnp.asarray(self.pattern)[output]
            W, nugget = (
                jnp.asarray(each)[group % len(each)] for each in (self.whitener, self.nugget)
            )
            white = -W @ (self.inducing.draw(self.kernel, prior_key) + jnp.sqrt(nugget) * noise[0])
            if self.root is not None:
                white += jnp.asarray(self.root)[group] @ noise[1]
            return self.kernel.path(prior_key, X) + (white @ W) @ Kuf

        outputs = len(self.pattern)
        paths = jax.vmap(one_output)(jax.random.split(key, outputs), jnp.arange(outputs))
        return self.mean(X) + self.scale * (self.coefficients.T @ Kuf + paths).T

    def widened(self, factor: Any) -> "Process":
        """With the same mean, and `factor` times the standard deviation."""
        return replace(self, coefficients=self.coefficients / factor, scale=self.scale * factor)

    def prior(self) -> "Process":
        """The same process before it saw anything."""
        blank = np.zeros(self.coefficients.shape), np.zeros(self.whitener.shape)
        return replace(self, coefficients=blank[0], whitener=blank[1], root=None)
