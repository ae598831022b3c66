"""The expectations of a kernel under Gaussian inputs: ψ0 = E k(x, x), ψ1 = E k(x, Z), Ψ2 = E kkᵀ.

Ψ2 is symmetric, so a row's is held *packed*: one number for each pair i ≤ j of inducing points.
"""

import abc
import itertools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratagp.kernels import RBF, Constant, Kernel, Linear, White
from stratagp.registry import register

Packed = Float[Array, "n pairs"]


@register
class Normals(eqx.Module):
    """Independent Gaussians, one for each row and column."""

    mean: Any
    variance: Any

    def take(self, index: Any) -> "Normals":
        return Normals(self.mean[index], self.variance[index])

    def pooled(self, weights: Any) -> "Normals":
        """The moments of the mixture along the first axis, with these relative weights."""
        shares = weights / weights.sum(axis=0)
        mean = (shares.T * self.mean.T).T.sum(axis=0)
        return Normals(mean, (shares.T * (self.variance + (self.mean - mean) ** 2).T).T.sum(axis=0))

    def entropy(self) -> Float[Array, " n"]:
        return jnp.sum(1 + jnp.log(2 * np.pi * self.variance), axis=1) / 2

    def kl(self, prior: "Normals | None" = None) -> Float[Array, " n"]:
        """Each row's divergence from `prior`, by default N(0, I)."""
        prior = prior or Normals(0.0, 1.0)
        ratio, distance = self.variance / prior.variance, (self.mean - prior.mean) ** 2
        return jnp.sum(ratio - jnp.log(ratio) - 1 + distance / prior.variance, axis=1) / 2


def pack(matrices: Array) -> Array:
    """Symmetric matrices C in the form for which tr(C Ψ2) is a dot product with the packed Ψ2."""
    i, j = np.triu_indices(matrices.shape[-1])
    return matrices[..., i, j] * (2.0 - (i == j))


def _unpack(packed: Array, size: int) -> Array:
    place, (i, j) = np.zeros((size, size), int), np.triu_indices(size)
    place[i, j] = place[j, i] = np.arange(len(i))
    return packed[..., place]


class Psi(abc.ABC):
    zero: Float[Array, " n"]
    one: Float[Array, "n m"]

    @abc.abstractmethod
    def two(self) -> Packed:
        """Each row's Ψ2."""

    def summed(self, weights: Float[Array, "n patterns"]) -> Float[Array, "patterns m m"]:
        """Σ weight · Ψ2 over the rows."""
        return _unpack(weights.T @ self.two(), self.one.shape[1])


class PsiAtPoints(Psi):
    """Weighted averages over the same points for all three, so that Ψ2 − ψ1ψ1ᵀ is a covariance."""

    def __init__(self, kernel: Kernel, Z: Array, points: Array, weights: np.ndarray) -> None:
        flat, self._weights = points.reshape(-1, points.shape[2]), weights
        self._K = kernel.cross(Z, flat).T.reshape(*points.shape[:2], -1)
        self.zero = kernel.diagonal(flat).reshape(points.shape[:2]) @ weights
        self.one = jnp.sum(self._K * weights[:, None], axis=1)

    def two(self) -> Packed:
        i, j = np.triu_indices(self.one.shape[1])
        return ((self._K * self._weights[:, None]).mT @ self._K)[:, i, j]

    def summed(self, weights: Array) -> Array:
        if weights.shape[1] > 1:
            return super().summed(weights)
        K = self._K.reshape(-1, self.one.shape[1])
        return ((K.T * jnp.ravel(weights * self._weights)) @ K)[None]


class _Bump(NamedTuple):
    """k(z, x) = variance · exp(−½ Σ w (x − z)²)."""

    variance: Array
    w: Array


class _Plane(NamedTuple):
    """A k(z, x) that is affine in x, with a slope for each z."""

    slopes: Array


def has_closed_form(kernel: Kernel) -> bool:
    return all(type(term) in (RBF, Linear, Constant, White) for term in kernel.terms)


def _exponent(x: Normals, w: Array, centres: Array, heights: Array) -> tuple[Array, Array]:
    """Factors whose product is heights + ln E exp(−½ Σ w (x − centre)²), as (rows, centres)."""
    stretch = 1 + w * x.variance
    p, ones = w / stretch, jnp.ones((len(centres), 1))
    own = -jnp.sum(jnp.log(stretch) + p * x.mean**2, axis=1, keepdims=True) / 2
    left = jnp.hstack([p * x.mean, -p / 2, own, jnp.ones_like(own)])
    return left, jnp.hstack([centres, centres**2, ones, ones * heights[..., None]])


def _exp_product(left: Array, right: Array) -> Array:
    return jnp.exp(left @ right.T)


@jax.custom_vjp
def _weighted_sum(left: Array, right: Array, weights: Array) -> Array:
    """weights @ exp(left rightᵀ). Its derivative is two products and no pass over the elements."""
    return weights @ _exp_product(left, right)


def _weighted_sum_forward(left: Array, right: Array, weights: Array) -> tuple[Array, Any]:
    E = _exp_product(right, left)
    sums = E @ (left * weights[:, None])  # The last column of `left` holds ones.
    return sums[:, -1], (right, weights, E, sums)


def _weighted_sum_backward(saved: Any, bar: Array) -> tuple[Array, Array, Array]:
    right, weights, E, sums = saved
    rows = (right.T * bar) @ E  # So does the last but one of `right`.
    return (rows * weights).T, sums * bar[:, None], rows[-2]


_weighted_sum.defvjp(_weighted_sum_forward, _weighted_sum_backward)


class ClosedPsi(Psi):
    """For a sum of RBF, linear, constant and white kernels."""

    def __init__(self, kernel: Kernel, Z: Array, x: Normals) -> None:
        # From a nearby origin, or the expanded squares would cancel badly.
        origin = jax.lax.stop_gradient(Z.mean(axis=0))
        self._Z, self._x = Z - origin, Normals(x.mean - origin, x.variance)
        self.zero = kernel.diagonal(x.mean)
        self._terms: list[tuple[_Bump | _Plane, Array]] = []
        term: Any
        for term in kernel.terms:
            used, blank = term._positions(Z.shape[1], None), jnp.zeros(Z.shape[1])
            if isinstance(term, RBF):
                bump = _Bump(term.variance, blank.at[used].set(term.lengthscale**-2.0))
                factors = _exponent(self._x, bump.w, self._Z, jnp.log(bump.variance))
                self._terms.append((bump, _exp_product(*factors)))
                continue
            slopes: Any = jnp.zeros_like(Z)
            if isinstance(term, Linear):
                slopes = slopes.at[:, used].set(term.variance * (Z[:, used] - term.centre))
                self.zero += x.variance @ blank.at[used].set(term.variance)
            self._terms.append((_Plane(slopes), term.cross(x.mean, Z)))
        self.one = jnp.sum(jnp.stack([one for _, one in self._terms]), axis=0)

    def _bump_factors(self, a: _Bump, b: _Bump, i: Any, j: Any) -> tuple[Array, Array]:
        """The product of two bumps is a bump, between their centres."""
        w, Zi, Zj = a.w + b.w, self._Z[i], self._Z[j]
        share = b.w / jnp.where(w > 0, w, 1)
        heights = jnp.log(a.variance * b.variance) - (Zi - Zj) ** 2 @ (a.w * share) / 2
        return _exponent(self._x, w, Zi + share * (Zj - Zi), heights)

    def _product(self, first: Any, second: Any, i: Any, j: Any) -> Packed:
        """E a(z_i, x) b(z_j, x) for two terms."""
        (a, a_one), (b, b_one), x = first, second, self._x
        if isinstance(b, _Bump):
            if isinstance(a, _Plane):
                return self._product(second, first, j, i)
            return _exp_product(*self._bump_factors(a, b, i, j))
        if isinstance(a, _Plane):
            return a_one[:, i] * b_one[:, j] + x.variance @ (a.slopes[i] * b.slopes[j]).T
        # A bump pulls x towards its centre, and the plane is read there.
        pull = a.w * x.variance / (1 + a.w * x.variance)
        shift = pull @ (self._Z[i] * b.slopes[j]).T - (pull * x.mean) @ b.slopes[j].T
        return a_one[:, i] * (b_one[:, j] + shift)

    def two(self) -> Packed:
        i, j = np.triu_indices(len(self._Z))
        first, *others = (
            self._product(a, b, i, j) for a, b in itertools.product(*[self._terms] * 2)
        )
        return sum(others, first)

    def summed(self, weights: Array) -> Array:
        bump = self._terms[0][0]
        if weights.shape[1] > 1 or len(self._terms) > 1 or not isinstance(bump, _Bump):
            return super().summed(weights)
        factors = self._bump_factors(bump, bump, *np.triu_indices(len(self._Z)))
        return _unpack(_weighted_sum(*factors, weights[:, 0]), len(self._Z))[None]
