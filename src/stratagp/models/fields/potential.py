"""A curl-free field as the gradient of a potential on the Hilbert basis (Solin et al., 2018).

On a plane, the potential's slope off the plane is a second function on the same basis. In free
space a wave of frequency ω fades like exp(−ω · distance) from its source, so that slope is ±ω times
the potential, by the side that the source is on. `coupling` learns the balance of the two sides.

A reading's error is white noise plus an offset that wanders along the path, as errors of
calibration and of position do. Taken as independent, such errors end up in the map.
"""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array

from stratagp.layers import HilbertBasis
from stratagp.numerics.linalg import (
    add_diagonal,
    inverse_root,
    log_det_and_inverse,
    log_det_and_quadratic,
)
from stratagp.numerics.scope import compiled
from stratagp.parameters import Value, formula, log_prior
from stratagp.registry import register

_BACKGROUND = 100.0  # the prior variance of the constant field, in variances of the rest


def lowest_modes(box: np.ndarray, count: int) -> HilbertBasis:
    """The `count` products of sines in a box that have the lowest frequencies."""
    length, most = box[1] - box[0], 1.0
    while np.prod(tops := np.ceil(most * length / length.max()).astype(int)) < 4 * count:
        most *= 1.25
    orders = np.indices(tops).reshape(len(tops), -1).T + 1.0
    orders = orders[np.argsort(np.linalg.norm(orders / length, axis=1), kind="stable")[:count]]
    return HilbertBasis(box[0], length, orders, 16 * math.ceil(orders.max() / 16))


class Readings(NamedTuple):
    """Rows in the order of the path."""

    X: Any
    y: Any  # (rows, components)
    weights: Any  # the same; each divides the variance of the white noise
    steps: Any  # the length of path since the row before


@register
class Offset(eqx.Module):
    """What the rows so far say of each component's offset, in units of its white noise."""

    mean: Any  # (components, features + 1): the same filter's estimate for each of [φ; y]
    variance: Any


@register
class PotentialGP(eqx.Module):
    basis: HilbertBasis
    lengthscale: Value
    variance: Value  # of a component along the positions' axes
    smoothness: Value  # Matérn's ν, of the field
    across: Value  # the std of the component off the plane, as a multiple of what physics gives
    coupling: Value  # its tanh is the correlation of that component with the potential
    noise: Value  # the variance of each component's white noise
    wander: Value  # that of its offset, as a multiple
    memory: Value  # the length of path over which the offset's correlation falls to 1/e

    @property
    def has_normal(self) -> bool:
        return len(self.noise) > len(self.basis.low)

    def _features(self, X: Array) -> Array:
        """(components, rows, components + functions): the constant field, then the sines."""
        count, (values, slopes) = len(self.noise), self.basis.with_slopes(X)
        if self.has_normal:
            slopes = jnp.concatenate([slopes, (values * self._waves)[None]])
        return jnp.dstack(
            [jnp.broadcast_to(jnp.eye(count)[:, None], (count, len(X), count)), slopes]
        )

    @property
    def _waves(self) -> Array:
        return math.pi * jnp.linalg.norm(self.basis.orders / self.basis.length, axis=1)

    def _amplitudes(self) -> Array:
        """(components, potentials, features): each weight is a sum of these times N(0, 1)."""
        count, inputs, waves = len(self.noise), len(self.basis.low), self._waves
        # Matérn's spectral density, for a potential one order smoother than its field.
        nu, rate = self.smoothness + 1, 2 * self.smoothness / self.lengthscale**2
        log_density = (
            gammaln(nu + inputs / 2) - gammaln(nu) + inputs / 2 * jnp.log(4 * math.pi / rate)
        )
        log_density -= (nu + inputs / 2) * jnp.log1p(waves**2 / rate)
        std = jnp.sqrt(self.variance) * self.lengthscale * jnp.exp(log_density / 2)
        mixing = jnp.eye(1, 1 + self.has_normal).repeat(count, axis=0)
        if self.has_normal:
            normal = jnp.stack([jnp.tanh(self.coupling), 1 / jnp.cosh(self.coupling)])
            mixing = mixing.at[-1].set(self.across * normal)
        constant = jnp.sqrt(_BACKGROUND * self.variance) * jnp.eye(mixing.shape[1], 1)
        return jnp.dstack([constant * jnp.ones((count, 1, count)), mixing[..., None] * std])

    @formula
    def prior_variance(self) -> Array:
        """Of each component about the constant field."""
        inputs = len(self.basis.low)
        along = jnp.arange(len(self.noise)) < inputs
        return self.variance * jnp.where(along, 1, inputs * self.across**2)

    @formula
    def before_any(self) -> Offset:
        count = len(self.noise)
        return Offset(jnp.zeros((count, count + len(self.basis.orders) + 1)), self.wander)

    @formula
    def design(self, rows: Readings) -> Array:
        """[φ; y] as (rows, components, features + 1). No parameter changes it."""
        return jnp.dstack([self._features(rows.X), rows.y.T]).swapaxes(0, 1)

    def _innovations(self, rows: Readings, design: Array, offset: Offset) -> tuple[Offset, Any]:
        """[φ; y] less what earlier rows foretell of its error, which leaves the errors white."""

        def advance(offset: Offset, row: Any) -> Any:
            values, weights, kept = row
            mean, variance = (
                kept[:, None] * offset.mean,
                self.wander + kept**2 * (offset.variance - self.wander),
            )
            precision, news = weights / (1 + weights * variance), values - mean
            gain = variance * precision
            return Offset(mean + gain[:, None] * news, variance * (1 - gain)), (
                news,
                1 + weights * variance,
            )

        kept = jnp.exp(-rows.steps[:, None] / self.memory)
        offset, (news, ratio) = jax.lax.scan(advance, offset, (design, rows.weights, kept))
        white = (jnp.sqrt(rows.weights) / jnp.sqrt(ratio))[..., None] * news
        return offset, (white.swapaxes(0, 1), jnp.log(ratio).sum())

    @formula
    def sums(self, rows: Readings, offset: Offset, design: Any = None) -> tuple[Offset, Any]:
        """Each component's sum of squares and count of rows, and a term of the log determinant."""
        design = self.design(rows) if design is None else design
        offset, (white, log_det) = self._innovations(rows, design, offset)
        return offset, (
            jnp.stack([each.T @ each for each in white]),
            jnp.sum(rows.weights > 0, axis=0),
            log_det,
        )

    def _system(self, squares: Array) -> tuple[Array, Array]:
        """The precision B of the whitened weights, and B times their mean."""
        A, scaled = self._amplitudes(), squares / self.noise[:, None, None]
        pairs = zip(A, scaled[:, :-1, :-1], strict=True)
        B = sum(a[:, :, None, None] * G[:, None] * a for a, G in pairs)
        pull = jnp.einsum("cpj,cj->pj", A, scaled[:, :-1, -1]).reshape(-1, 1)
        return add_diagonal(jnp.reshape(B, (len(pull), -1)), 1.0), pull

    def _determinant_and_fit(self, squares: Array) -> tuple[Array, Array]:
        """ln|B| and pullᵀB⁻¹pull, for `_system`."""
        if not self.has_normal:
            return log_det_and_quadratic(*self._system(squares))
        # The normal component gets weights of its own, tied to the potential's by the prior alone.
        # Eliminating them takes a quarter of the work of factorising B.
        scales = jnp.pad(self._amplitudes()[0, 0], (0, 1), constant_values=1.0)
        count, scaled = len(self.noise), squares / self.noise[:, None, None]
        across = scales.at[count:-1].multiply(self.across)
        along, normal = (
            scales[:, None] * scaled[:-1].sum(0) * scales,
            across[:, None] * scaled[-1] * across,
        )
        own, tie = jnp.cosh(self.coupling) ** 2, jnp.sinh(2 * self.coupling) / 2
        first, C = log_det_and_inverse(add_diagonal(normal[:-1, :-1], own))
        solved = C @ normal[:-1, -1:]
        second, explained = log_det_and_quadratic(
            add_diagonal(along[:-1, :-1] - tie**2 * C, own), along[:-1, -1:] + tie * solved
        )
        return first + second - len(C) * jnp.log(own), explained + normal[-1, :-1] @ solved[:, 0]

    @formula
    def objective(self, sums: tuple[Array, ...], key: Any = None) -> Array:
        """The log evidence."""
        (squares, counts, log_ratios), noise = sums, self.noise
        log_det, explained = self._determinant_and_fit(squares)
        alone = counts * jnp.log(2 * math.pi * noise) + squares[:, -1, -1] / noise
        return -(jnp.sum(alone) + log_ratios + log_det - explained) / 2

    @compiled
    def loss(self, sums: tuple[Array, ...], key: Any = None) -> Array:
        return -self.objective(sums) - log_prior(self)

    @compiled
    def loss_of_rows(self, data: tuple[Readings, Array], key: Any = None) -> Array:
        """Dearer than `loss`, but it also has slopes for `wander` and `memory`."""
        rows, design = data
        return self.loss(self.sums(rows, self.before_any(), design)[1])

    @formula
    def condition(self, sums: tuple[Array, ...], offset: Offset) -> "PotentialPosterior":
        B, pull = self._system(sums[0])
        W = inverse_root(B)
        return PotentialPosterior(self, (W.T @ (W @ pull))[:, 0], W.T @ W, offset)


@register
class PotentialPosterior(eqx.Module):
    model: PotentialGP
    mean: Any  # of the whitened weights
    covariance: Any
    offset: Offset

    @formula
    def field(self, X: Any) -> Array:
        """The mean, as (rows, components)."""
        A = self.model._amplitudes()
        weights = jnp.sum(A * self.mean.reshape(A.shape[1:]), axis=1)
        return jnp.einsum("cnj,cj->nc", self.model._features(X), weights)

    @formula
    def variance(self, X: Any) -> Array:
        model, count = self.model, len(self.model.noise)
        A, features = model._amplitudes(), model._features(X)
        blocks = self.covariance.reshape(*A.shape[1:], *A.shape[1:])
        own = jnp.sum(A[:, :, :, None, None] * blocks * A[:, None, None], axis=(1, 3))
        variance = jnp.sum(features * (features @ own), axis=2)
        # The sines die out at the edge of the box, where the field is as unknown as ever.
        spanned = jnp.einsum("cnj,cj->cn", features[..., count:] ** 2, (A**2).sum(1)[:, count:])
        lost = jnp.maximum(model.prior_variance()[:, None] - spanned, 0)
        return (variance + lost * variance / jnp.maximum(spanned, variance)).T

    @formula
    def extend(self, rows: Readings) -> "PotentialPosterior":
        """With more readings, by a Kalman update."""
        offset, (white, _) = self.model._innovations(rows, self.model.design(rows), self.offset)
        white /= jnp.sqrt(self.model.noise)[:, None, None]
        H = (white[:, :, None, :-1] * self.model._amplitudes()[:, None]).reshape(rows.y.size, -1)
        W = inverse_root(add_diagonal((HP := H @ self.covariance) @ H.T, 1.0))
        gain, errors = W @ HP, W @ (white[..., -1].ravel() - H @ self.mean)
        moments = self.mean + errors @ gain, self.covariance - gain.T @ gain
        return PotentialPosterior(self.model, *moments, offset)
