"""Natural-gradient steps for Gaussian variational distributions."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array

from stratagp.numerics.linalg import add_diagonal
from stratagp.parameters import Gaussian, Parameter, T


def _natural_nodes(tree: Any) -> list[Gaussian]:
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Gaussian))
    gaussians = [q for q in nodes if isinstance(q, Gaussian) and isinstance(q.mean, Parameter)]
    return [q for q in gaussians if q.mean.role == "natural" and not q.mean.fixed]


def natural_moments(tree: Any) -> list[Gaussian]:
    """The values of the Gaussians in `tree` that are marked for natural gradients."""
    return [Gaussian(q.mean.value, q.root.value) for q in _natural_nodes(tree)]


def with_natural_moments(tree: T, moments: list[Gaussian]) -> T:
    def where(tree: T) -> list[Any]:
        return [each.value for q in _natural_nodes(tree) for each in (q.mean, q.root)]

    return eqx.tree_at(where, tree, jax.tree.leaves(moments)) if moments else tree


def natural_step(q: Gaussian, gradient: Gaussian, rate: Array) -> Gaussian:
    """Λ ← Λ + 2γ ∂loss/∂S and then m ← m − γ S ∂loss/∂m, carried out on the root of S = Λ⁻¹.

    With γ = 1 and a Gaussian likelihood this lands on the optimum.
    """
    sharing = q.mean.shape[1] // len(q.root)

    def new_root(R: Array, R_bar: Array) -> Array:
        # H = 2γ Rᵀ(∂loss/∂S)R, whose upper triangle needs only that of ∂loss/∂R.
        upper = jnp.triu(R.T @ R_bar) * (rate / sharing)
        H = upper + jnp.triu(upper, 1).T
        factor = jnp.linalg.cholesky(add_diagonal(H, 1.0), symmetrize_input=False)
        # A loss that is not convex in S can nearly or wholly cancel the precision; the
        # second-order term of Lin, Schmidt and Khan (2020) keeps at least half of it.
        factor = jax.lax.cond(
            jnp.min(jnp.diagonal(factor)) > 0.5,
            lambda: factor,
            lambda: jnp.linalg.cholesky(add_diagonal(H + H @ H / 2, 1.0)),
        )
        return solve_triangular(factor, R.T, lower=True).T

    root = jnp.stack([new_root(*pair) for pair in zip(q.root, gradient.root, strict=True)])
    mean_bar = gradient.mean.T.reshape(len(root), sharing, -1)
    change = (mean_bar @ root @ root.mT).reshape(-1, len(q.mean)).T
    return Gaussian(q.mean - rate * change, root)
