"""The kernel interface, and sums and products of kernels."""

import functools
import numbers
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratagp.numerics.state_space import StateSpace
from stratagp.parameters import formula, unwrap
from stratagp.parts import Part, Scales
from stratagp.registry import register

Points: TypeAlias = Any  # (rows, columns), as a NumPy or a JAX array

FEATURES = 1024  # random features in a sampled function


def _as_columns(columns: Any) -> tuple[int | str, ...] | None:
    if columns is None:
        return None
    columns = [columns] if isinstance(columns, str | numbers.Integral) else columns
    return tuple(str(each) if isinstance(each, str) else int(each) for each in columns)


class Kernel(Part):
    """A covariance function. A subclass defines `pair`, or for speed `_cross` and `_diagonal`."""

    family: ClassVar[str] = "kernel"
    derivatives: ClassVar[float] = np.inf  # how many its functions have

    columns: Any = eqx.field(default=None, static=True, kw_only=True, converter=_as_columns)

    def pair(self, a: Array, b: Array) -> Array:
        """The covariance of two points."""
        raise NotImplementedError(f"{type(self).__name__} must define pair(a, b)")

    def _cross(self, A: Points, B: Points) -> Array:
        return jax.vmap(lambda a: jax.vmap(lambda b: self.pair(a, b))(B))(A)

    def _diagonal(self, X: Points) -> Array:
        return jax.vmap(self.pair)(X, X)

    def _features(self, X: Points, key: Array) -> Array:
        raise NotImplementedError(
            f"{type(self).__name__} has no random features, so it cannot give whole functions; "
            "draw jointly at chosen inputs with `sample` instead"
        )

    def _select(self, X: Any) -> Points:
        X = jnp.asarray(X, float)
        if X.ndim != 2:
            raise ValueError(f"a kernel takes inputs of shape (rows, columns), not {X.shape}")
        X = X if self.columns is None else X[:, self._positions(X.shape[1], None)]
        for name in (field.name for field in fields(self) if field.metadata.get("by_column")):
            if (count := jnp.size(unwrap(getattr(self, name)))) not in (1, X.shape[1]):
                raise ValueError(
                    f"{type(self).__name__}.{name} has {count} values for {X.shape[1]} columns"
                )
        return X

    def _positions(self, width: int, known: Any) -> np.ndarray:
        known = known or {index: (index,) for index in range(width)}
        for column in self.columns or ():
            if column not in known:
                choices = [name for name in known if isinstance(name, type(column))]
                raise ValueError(f"{self!r} asks for column {column!r}; the data have {choices}")
        chosen = range(width) if self.columns is None else sum((known[c] for c in self.columns), ())
        return np.asarray(chosen, int)

    @formula
    def cross(self, A: Points, B: Points) -> Float[Array, "n m"]:
        """Covariance between two different sets of rows; white noise adds nothing to it."""
        return self._cross(self._select(A), self._select(B))

    @formula
    def diagonal(self, X: Points) -> Float[Array, " n"]:
        """The variance of each row."""
        return self._diagonal(self._select(X))

    @formula
    def gram(self, X: Points) -> Float[Array, "n n"]:
        """Covariance of a set of rows with itself."""
        return jnp.where(jnp.eye(len(X), dtype=bool), self.diagonal(X), self.cross(X, X))

    @formula
    def features(self, X: Points, key: Array) -> Float[Array, "n features"]:
        """Random columns φ with mean zero and, averaged over columns, E φ(a)φ(b) = k(a, b)."""
        return self._features(self._select(X), key)

    @formula
    def path(self, key: Array, X: Points) -> Float[Array, " n"]:
        """The value at X of the prior function that `key` picks. White noise is left out."""
        feature_key, weight_key = jax.random.split(key)
        weights = jax.random.normal(weight_key, (FEATURES,)) / FEATURES**0.5
        return self.features(X, feature_key) @ weights

    def sample_function(self, key: Array) -> Callable[[Points], Array]:
        """One function drawn from the prior, which can be evaluated anywhere."""
        return functools.partial(self.path, key)

    def initialise(self, scales: Scales) -> Self:
        positions = self._positions(scales.X.shape[1], scales.columns)
        resolved = self if self.columns is None else replace(self, columns=positions)
        if self.columns is not None:
            scales = replace(scales, X=scales.X[:, positions], columns=None)
        return Part.initialise(resolved._start_inner(scales), scales)

    def _start_inner(self, scales: Scales) -> Self:
        """A hook for kernels that hold other kernels, or arrays that they read off the data."""
        return self

    def relevance(self, spreads: np.ndarray) -> np.ndarray:
        """How many lengthscales fit in the spread of each column, for an unwrapped kernel."""
        relevance, positions = np.zeros(len(spreads)), self._positions(len(spreads), None)
        relevance[positions] = self._relevance(spreads[positions])
        return relevance

    def _relevance(self, spreads: np.ndarray) -> Any:
        return 1.0

    def coordinates(self, X: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """The rows as points whose plain distances rank them by covariance, or nearly so."""
        return X * (self.relevance(spreads) / spreads)

    def state_space(self, harmonics: int) -> StateSpace:
        """The same process of one input as a linear system, for an unwrapped kernel."""
        raise NotImplementedError(f"{type(self).__name__} has no state-space form")

    @property
    def terms(self) -> tuple["Kernel", ...]:
        """The kernels that this one is the sum of."""
        return (self,)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def evaluations(self) -> int:
        """How many points a row stands for, which sets the size of a chunk."""
        return 1

    def __add__(self, other: "Kernel") -> "Sum":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel") -> "Product":
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented


class Combination(Kernel):
    left: Kernel
    right: Kernel

    def __check_init__(self) -> None:
        if self.columns is not None:
            raise ValueError("choose columns on the kernels inside a sum or product")

    def _relevance(self, spreads: np.ndarray) -> Any:
        return np.maximum(self.left.relevance(spreads), self.right.relevance(spreads))


@register
class Sum(Combination):
    """`left + right`: two independent functions added up."""

    def _cross(self, A: Points, B: Points) -> Array:
        return self.left.cross(A, B) + self.right.cross(A, B)

    def _diagonal(self, X: Points) -> Array:
        return self.left.diagonal(X) + self.right.diagonal(X)

    def _features(self, X: Points, key: Array) -> Array:
        left, right = jax.random.split(key)
        return self.left.features(X, left) + self.right.features(X, right)

    def state_space(self, harmonics: int) -> StateSpace:
        return self.left.state_space(harmonics).plus(self.right.state_space(harmonics))

    def initialise(self, scales: Scales) -> Self:
        half = replace(scales, variance=scales.variance / 2)
        # Two terms that start equal get equal gradients and would never part.
        twin = type(self.right) is type(self.left) and self.right.columns == self.left.columns
        right = self.right.initialise(replace(half, reach=half.reach / 8) if twin else half)
        return replace(self, left=self.left.initialise(half), right=right)

    @property
    def terms(self) -> tuple[Kernel, ...]:
        return self.left.terms + self.right.terms

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


@register
class Product(Combination):
    """`left * right`: rows are alike where both kernels say so."""

    def _cross(self, A: Points, B: Points) -> Array:
        return self.left.cross(A, B) * self.right.cross(A, B)

    def _diagonal(self, X: Points) -> Array:
        return self.left.diagonal(X) * self.right.diagonal(X)

    def _features(self, X: Points, key: Array) -> Array:
        left, right = jax.random.split(key)
        return self.left.features(X, left) * self.right.features(X, right)

    def state_space(self, harmonics: int) -> StateSpace:
        return self.left.state_space(harmonics).times(self.right.state_space(harmonics))

    def initialise(self, scales: Scales) -> Self:
        left = self.left.initialise(scales)
        # The right factor supplies whatever the left one lacks of the function's variance.
        supplied = float(np.mean(np.asarray(left.diagonal(scales.X)))) or scales.variance
        right = self.right.initialise(replace(scales, variance=scales.variance / supplied))
        return replace(self, left=left, right=right)

    @property
    def terms(self) -> tuple[Kernel, ...]:
        return tuple(left * right for left in self.left.terms for right in self.right.terms)

    @property
    def name(self) -> str:
        names = [each.name for each in (self.left, self.right) if each.name != "Constant"]
        return " * ".join(names) or "Constant"

    def __repr__(self) -> str:
        factors = (f"({k!r})" if isinstance(k, Sum) else repr(k) for k in (self.left, self.right))
        return " * ".join(factors)
