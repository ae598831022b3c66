"""The Matérn kernel on the nodes of a graph (Borovitskiy et al., 2021)."""

from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.sparse.csgraph import laplacian

from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.numerics.graphs import adjacency, are_node_numbers
from stratagp.parameters import Parameter, Value
from stratagp.parts import Scales, held, learned, positive
from stratagp.registry import register

MAX_NODES = 10_000


@register
class GraphMatern(Kernel):
    """K ∝ (2ν / ℓ² + L)^−ν for the Laplacian L, with `variance` as the mean of its diagonal.

    Its one input is the number of a node. Build it with `GraphMatern.of`.
    """

    derivatives: ClassVar[float] = 0

    eigenvalues: Any = held()
    eigenvectors: Any = held()
    lengthscale: Value = learned()
    variance: Value = learned()
    smoothness: float = eqx.field(default=2.5, static=True)

    @staticmethod
    def of(edges: Any, nodes: int | None = None, **settings: Any) -> "GraphMatern":
        """From pairs of node numbers, which start at 0. `nodes` admits some that have no edge."""
        A = adjacency(edges, nodes)
        if A.shape[0] > MAX_NODES:
            raise ValueError(f"GraphMatern takes up to {MAX_NODES:,} nodes, not {A.shape[0]:,}")
        values, vectors = np.linalg.eigh(laplacian(A).toarray())
        return GraphMatern(np.maximum(values, 0), vectors, **settings)

    def _basis(self, X: Points) -> Array:
        nu, nodes = self.smoothness, len(self.eigenvalues)
        shares = jax.nn.softmax(-nu * jnp.log(2 * nu / self.lengthscale**2 + self.eigenvalues))
        rows = jnp.asarray(self.eigenvectors)[X[:, 0].round().astype(int).clip(0, nodes - 1)]
        return rows * jnp.sqrt(nodes * self.variance * shares)

    def _is_node(self, X: Points) -> Array:
        """Rounded, since inducing points start as averages of rows."""
        return are_node_numbers(X[:, 0].round(), len(self.eigenvalues))

    def _cross(self, A: Points, B: Points) -> Array:
        return (self._basis(A) * self._is_node(A)[:, None]) @ (self._basis(B).T * self._is_node(B))

    def _diagonal(self, X: Points) -> Array:
        """A number beyond the nodes is related to none of them."""
        return jnp.where(self._is_node(X), jnp.sum(self._basis(X) ** 2, axis=1), self.variance)

    def _features(self, X: Points, key: Array) -> Array:
        signs = jax.random.rademacher(key, (len(self.eigenvalues), FEATURES), float)
        return (self._basis(X) * self._is_node(X)[:, None]) @ signs

    def _start_inner(self, scales: Scales) -> Self:
        if self.eigenvalues is None:
            raise ValueError("build this kernel with GraphMatern.of(edges)")
        nodes = len(self.eigenvalues)
        if scales.X.shape[1] != 1 or not are_node_numbers(scales.X, nodes).all():
            raise ValueError(
                f"GraphMatern needs one column of node numbers from 0 to {nodes - 1:,}, "
                "under a name like 'node': one like 'node_id' is read as labels"
            )
        return self

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return {"lengthscale": positive(3.0, 1e-3, 1e4), "variance": positive(scales.variance)}
