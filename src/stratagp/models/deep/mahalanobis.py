"""The first layer of the deep Mahalanobis GP (de Souza et al.): h(x) = W(x) x.

Each entry of W is a GP around a constant, and a row of W shares a kernel and a covariance. Given
x, h is Gaussian, so `MeanFieldGP` takes it as its top and needs no entropy term.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from stratagp.data import Data
from stratagp.kernels import Kernel
from stratagp.kernels.base import Points
from stratagp.layers import Belief, Normals, ParallelProcess, SparseLayer
from stratagp.layers.base import GaussianLayer, Outputs
from stratagp.means import Linear
from stratagp.parameters import formula, unstacked
from stratagp.registry import register


@register
class Projected(Belief):
    """The belief about W(x) x, where each entry of W is a sparse GP."""

    rows: SparseLayer  # Each leaf has a first axis over the rows of W.
    lift: Linear  # Standardises x and appends a 1, without which h(0) = 0 would be certain.

    def infer(self, data: Data, key: Array | None = None) -> tuple[Normals, Array]:
        mean, variance = jax.vmap(SparseLayer.marginals, (0, None))(self.rows, data.X)
        x = self.lift(data.X)
        h = Normals(jnp.sum(mean * x, axis=2).T, jnp.sum(variance * x**2, axis=2).T)
        return h, jax.vmap(SparseLayer.kl)(self.rows).sum()

    def process(self, data: Data) -> "Projection":
        rows = unstacked(jax.vmap(SparseLayer.condition)(self.rows))
        return Projection(ParallelProcess(tuple(rows)), self.lift)


@register
class Projection(GaussianLayer):
    """Answers as a `Process` does, with the columns of h as its outputs."""

    W: ParallelProcess
    lift: Linear

    @property
    def shocks(self) -> int:
        return len(self.W.processes)

    @property
    def kernel(self) -> Kernel:
        return self.W.processes[0].kernel

    def _times(self, entries: Array, x: Array) -> Any:
        return jnp.sum(entries.reshape(*entries.shape[:-1], -1, x.shape[1]) * x[:, None], axis=-1)

    @formula
    def marginals(self, X: Points) -> tuple[Outputs, Outputs]:
        (mean, variance), x = self.W.marginals(X), self.lift(X)
        return self._times(mean, x), self._times(variance, x**2)

    @formula
    def draw(self, keys: Array, X: Points) -> Array:
        return self._times(self.W.draw(keys, X), self.lift(X))

    @formula
    def path(self, key: Array, X: Points) -> Outputs:
        return self._times(self.W.path(key, X), self.lift(X))
