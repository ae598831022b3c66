"""Inducing variables: whatever supplies Kuu and Kuf."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from threadpoolctl import threadpool_limits

from stratagp.kernels import Kernel
from stratagp.parameters import Parameter, Value
from stratagp.parts import SCALE_ROWS, spread
from stratagp.registry import register


class Inducing(eqx.Module):
    """Values that summarise a function: at points, of patches, or of a basis."""

    @abc.abstractmethod
    def Kuu(self, kernel: Kernel) -> Float[Array, "m m"]: ...

    @abc.abstractmethod
    def Kuf(self, kernel: Kernel, X: Array) -> Float[Array, "m n"]: ...

    @abc.abstractmethod
    def draw(self, kernel: Kernel, key: Array) -> Float[Array, " m"]:
        """The inducing values of the prior function that `key` picks."""

    def jittered(self, kernel: Kernel, jitter: float) -> tuple[Float[Array, "m m"], Array]:
        """Kuu with a share of its diagonal added to the diagonal, and the amounts added."""
        Kuu = self.Kuu(kernel)
        diagonal = jnp.diagonal(Kuu)
        nugget = jitter * jnp.where(diagonal > 0, diagonal, jnp.mean(diagonal))
        return Kuu + nugget * jnp.eye(len(Kuu)), nugget


@register
class InducingPoints(Inducing):
    """The function's values at the rows of Z."""

    Z: Value

    def Kuu(self, kernel: Kernel) -> Array:
        return kernel.gram(self.Z)

    def Kuf(self, kernel: Kernel, X: Array) -> Array:
        return kernel.cross(self.Z, X)

    def draw(self, kernel: Kernel, key: Array) -> Array:
        smooth = jax.vmap(lambda z: kernel.cross(z[None], z[None])[0, 0])(self.Z)
        white = jnp.sqrt(jnp.maximum(kernel.diagonal(self.Z) - smooth, 0))
        noise = jax.random.normal(jax.random.fold_in(key, 2), white.shape)
        return kernel.path(key, self.Z) + white * noise

    @staticmethod
    def among(
        X: np.ndarray, count: int, relevance: np.ndarray | float = 1.0, seed: int = 0
    ) -> "InducingPoints":
        """Up to `count` learnable points that cover X: k-means, weighted by relevance."""
        from sklearn.cluster import KMeans

        Z = np.unique(X[np.random.default_rng(seed).permutation(len(X))[: 20 * count]], axis=0)
        unit = spread(X if len(X) <= SCALE_ROWS else Z)
        # A column of no relevance keeps a little weight, so that the centres can be mapped back.
        weight = np.maximum(relevance, 1e-3 * (np.max(relevance) or 1.0)) / unit
        if len(Z) > count:
            centre = Z.mean(axis=0)
            clusters = KMeans(count, n_init=1, max_iter=10, random_state=seed)
            with threadpool_limits(1, "openmp"):  # Threads would add up in a varying order.
                Z = centre + clusters.fit((Z - centre) * weight).cluster_centers_ / weight
        return InducingPoints(Parameter(Z, unit=unit))
