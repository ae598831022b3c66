"""Beliefs under a Gaussian process prior, in the form of Opper and Archambeau (2009).

The best Gaussian has covariance (K⁻¹ + Λ)⁻¹ with a diagonal Λ, so it is the prior conditioned on
a pseudo-observation t ± √v of each row and dimension, with Λ = 1 / v. Those are the parameters.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from stratagp.data import Data
from stratagp.kernels import Kernel
from stratagp.layers.beliefs import Belief, Free, row_weights
from stratagp.layers.inducing import InducingPoints
from stratagp.layers.process import Process
from stratagp.layers.psi import Normals
from stratagp.means import Mean
from stratagp.numerics.linalg import add_diagonal, inverse_root, inverse_summary
from stratagp.parameters import Gaussian
from stratagp.registry import register

JITTER = 1e-6


def _given_sites(t: Array, v: Array, log_det: Array, alpha: Array, diagonal: Array) -> Any:
    """Means, variances and the KL, from ln|C|, α = C⁻¹t and diag C⁻¹, where C = K + diag v."""
    mean, left = t - v * alpha, jnp.maximum(1 - v * diagonal, 1e-12)
    return mean, v * left, (log_det + jnp.sum(alpha * mean - left - jnp.log(v))) / 2


@register
class Sequences(Belief):
    """Each dimension is a GP over time, which is `data.X`. Sequences are independent.

    Rows come one sequence after another, each padded to `len(data) / count` rows of weight zero.
    """

    sites: Free
    kernels: Kernel  # one for each dimension, `stacked`
    count: int = eqx.field(default=1, static=True)

    def infer(self, data: Data, key: Array | None = None) -> tuple[Normals, Array]:
        def sequence(rows: tuple[Array, ...]) -> Any:
            time, real, t, v = rows

            def dimension(own: tuple[Kernel, Array, Array]) -> Any:
                kernel, t, v = own
                C = add_diagonal(kernel.gram(time) * (real * real.T), v + JITTER * real[:, 0])
                return _given_sites(t, v, *inverse_summary(C, t))

            mean, variance, kl = jax.lax.map(dimension, (self.kernels, t.T, v.T))
            return mean.T, variance.T, kl.sum()

        columns = data.X, row_weights(data)[:, None] > 0, self.sites.mean, self.sites.variance
        blocks = tuple(each.reshape(self.count, -1, each.shape[1]) for each in columns)
        mean, variance, kl = jax.lax.map(sequence, blocks)
        shape = self.sites.mean.shape
        return Normals(mean.reshape(shape), variance.reshape(shape)), kl.sum()


@register
class Regressed(Belief):
    """Each dimension is mean(X) + scale · a GP of `data.X`.

    K is exact on its diagonal and passes through the inducing points elsewhere, which makes the
    cost linear in the rows. With a point at every row it is exact throughout.
    """

    sites: Free
    kernel: Kernel
    inducing: InducingPoints
    mean: Mean
    scale: Any

    def _solve(self, data: Data) -> Any:
        real = row_weights(data) > 0
        W = inverse_root(self.inducing.jittered(self.kernel, JITTER)[0])
        A = W @ self.inducing.Kuf(self.kernel, data.X) * real
        rest = jnp.maximum(self.kernel.diagonal(data.X) - jnp.sum(A**2, axis=0), 0) * real

        def dimension(site: tuple[Array, Array]) -> Any:
            t, v = site
            r = 1 / (rest + v)
            R = inverse_root(add_diagonal((A * r) @ A.T, 1.0))
            V = R @ A
            white = V @ (r * t)
            log_det = -jnp.sum(jnp.log(r)) - 2 * jnp.sum(jnp.log(jnp.diagonal(R)))
            alpha, diagonal = r * (t - white @ V), r - r**2 * jnp.sum(V**2, axis=0)
            return _given_sites(t, v, log_det, alpha, diagonal), Gaussian(white @ R, R.T)

        t = (self.sites.mean - self.mean(data.X)) / self.scale
        return jax.lax.map(dimension, (t.T, (self.sites.variance / self.scale**2).T))

    def infer(self, data: Data, key: Array | None = None) -> tuple[Normals, Array]:
        mean, variance, kl = self._solve(data)[0]
        return Normals(
            self.mean(data.X) + self.scale * mean.T, self.scale**2 * variance.T
        ), kl.sum()

    def process(self, data: Data) -> Process:
        """The belief at other rows."""
        q = self._solve(data)[1]
        parts, pattern = (self.kernel, self.mean, self.inducing), tuple(range(len(q.root)))
        return Process.given(Gaussian(q.mean.T, q.root), *parts, JITTER, pattern, self.scale)
