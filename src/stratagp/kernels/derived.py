"""Kernels built on something else: a sphere, a dictionary of kernels, or a fitted mixture."""

import functools
import operator
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels.base import FEATURES, Kernel, Points
from stratagp.kernels.elementary import Constant, Linear
from stratagp.kernels.stationary import Matern12, Matern52, Stationary
from stratagp.numerics.scope import compiled
from stratagp.parameters import Parameter, Value, fix, unwrap
from stratagp.parts import Scales, held, learned, positive
from stratagp.registry import register

EARTH_RADIUS = 6371.0088  # km


@compiled
def _on_sphere(X: Points, radius: float) -> Array:
    if X.shape[1] != 2:
        raise ValueError(f"Chordal needs columns=[longitude, latitude], but has {X.shape[1]}")
    longitude, latitude = jnp.radians(X).T
    around = jnp.cos(latitude) * jnp.stack([jnp.cos(longitude), jnp.sin(longitude)])
    return radius * jnp.vstack([around, jnp.sin(latitude)]).T


@register
class Chordal(Kernel):
    """A stationary kernel of the straight distance between two places on a sphere.

    Its columns are longitude and latitude in degrees, in that order. The base has one lengthscale,
    in the units of `radius`: kilometres on Earth by default.
    """

    base: Stationary = held(Matern52)
    radius: float = eqx.field(default=EARTH_RADIUS, static=True)

    def _cross(self, A: Points, B: Points) -> Array:
        return self.base.cross(_on_sphere(A, self.radius), _on_sphere(B, self.radius))

    def _diagonal(self, X: Points) -> Array:
        return self.base.diagonal(_on_sphere(X, self.radius))

    def _features(self, X: Points, key: Array) -> Array:
        return self.base.features(_on_sphere(X, self.radius), key)

    def _start_inner(self, scales: Scales) -> Self:
        places = np.asarray(_on_sphere(scales.X, self.radius))
        if np.any(np.abs(scales.X) > (360, 90)):
            raise ValueError(
                "Chordal needs longitude and then latitude, in degrees; its columns reach "
                f"{np.abs(scales.X[:, 0]).max():g} and {np.abs(scales.X[:, 1]).max():g}"
            )
        base = replace(self.base, ard=False).initialise(replace(scales, X=places, columns=None))
        return replace(self, base=base)

    def _relevance(self, spreads: np.ndarray) -> Any:
        return np.radians(spreads) * self.radius / self.base.lengthscale


@register
class Dictionary(Kernel):
    """Σ_i weights_i kernels_i, where the kernels stay as they start and the weights are learned.

    By default it holds a linear kernel, a rough Matérn, and smooth ones at five lengthscales.
    """

    kernels: tuple[Kernel, ...] = eqx.field(default=(), converter=tuple, metadata={"held": True})
    weights: Value = learned()

    def _cross(self, A: Points, B: Points) -> Array:
        return self._sum.cross(A, B)

    def _diagonal(self, X: Points) -> Array:
        return self._sum.diagonal(X)

    def _features(self, X: Points, key: Array) -> Array:
        return self._sum.features(X, key)

    def _relevance(self, spreads: np.ndarray) -> Any:
        each = [kernel.relevance(spreads) ** 2 for kernel in self.kernels]
        return np.sqrt(np.average(each, axis=0, weights=np.resize(self.weights, len(each))))

    @property
    def _sum(self) -> Kernel:
        weights = unwrap(self.weights) * np.ones(len(self.kernels))
        terms = (Constant(weights[..., at]) * each for at, each in enumerate(self.kernels))
        return functools.reduce(operator.add, terms)

    @property
    def terms(self) -> tuple[Kernel, ...]:
        return self._sum.terms if self.kernels and self.columns is None else (self,)

    def _start_inner(self, scales: Scales) -> Self:
        usual = [(Linear(), 1), (Matern12(), 1), *((Matern52(), 3.0**at) for at in range(-3, 2))]
        entries = [(kernel, 1) for kernel in self.kernels] or usual
        started = (kernel.initialise(replace(scales, reach=reach)) for kernel, reach in entries)
        return replace(self, kernels=fix(tuple(started)))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        variances = np.array([np.mean(np.asarray(k.diagonal(scales.X))) for k in self.kernels])
        return {"weights": positive(scales.variance / (len(variances) * variances), lowest=1e-9)}


@register
class Generative(Kernel):
    """Inputs are alike when a Gaussian mixture finds both probable. Build it with `of`.

    k(a, b) = variance × p(a) p(b), or with `by_component` variance × Σ_i π_i p(a | i) p(b | i).
    """

    log_weights: Any = held()  # ln π
    centres: Any = held()
    roots: Any = held()  # of each component's precision
    variance: Value = learned()
    by_component: bool = eqx.field(default=True, static=True, kw_only=True)

    @staticmethod
    def of(mixture: Any, **settings: Any) -> "Generative":
        """From a fitted `GaussianMixture` or `BayesianGaussianMixture` of scikit-learn."""
        if not hasattr(mixture, "precisions_cholesky_"):
            raise ValueError(f"Generative.of needs a fitted Gaussian mixture, not {mixture!r}")
        (count, width), roots = mixture.means_.shape, mixture.precisions_cholesky_
        if mixture.covariance_type in ("diag", "spherical"):
            roots = roots.reshape(count, -1, 1) * np.eye(width)
        arrays = np.log(mixture.weights_), mixture.means_, roots + np.zeros((count, 1, 1))
        return Generative(*(np.asarray(each, float) for each in arrays), **settings)

    def __check_init__(self) -> None:
        if self.roots is None:
            raise ValueError("build this kernel with Generative.of(a fitted Gaussian mixture)")

    def _densities(self, X: Points) -> Array:
        if X.shape[1] != self.centres.shape[1]:
            raise ValueError(f"the mixture has {self.centres.shape[1]} columns, not {X.shape[1]}")
        white = jnp.einsum("nkd,kde->nke", X[:, None] - self.centres, self.roots)
        log_peaks = jnp.log(jnp.diagonal(self.roots, axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(1)
        log_densities = log_peaks - jnp.sum(white**2, axis=2) / 2
        if self.by_component:
            return jnp.exp(log_densities + self.log_weights / 2)
        return jnp.exp(log_densities + self.log_weights).sum(axis=1, keepdims=True)

    def _cross(self, A: Points, B: Points) -> Array:
        return self.variance * self._densities(A) @ self._densities(B).T

    def _diagonal(self, X: Points) -> Array:
        return self.variance * jnp.sum(self._densities(X) ** 2, axis=1)

    def _features(self, X: Points, key: Array) -> Array:
        densities = jnp.sqrt(self.variance) * self._densities(X)
        return densities @ jax.random.normal(key, (densities.shape[1], FEATURES))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        unit = np.mean(np.asarray(replace(self, variance=1.0, columns=None).diagonal(scales.X)))
        if not 1e-200 < unit < 1e200:
            raise ValueError("the mixture's density is out of range here; fit it to these columns")
        return {"variance": positive(scales.variance / unit)}
