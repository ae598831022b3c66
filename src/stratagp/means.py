"""Prior mean functions. Each maps (rows, inputs) to (rows, outputs) or (rows, 1)."""

import abc
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Part, Scales, learned, spread
from stratagp.registry import register


class Mean(Part):
    """The prior mean: a function from rows to a column for each output."""

    family: ClassVar[str] = "mean"

    @abc.abstractmethod
    def __call__(self, X: Array) -> Array: ...


def _level(scales: Scales) -> Parameter:
    return Parameter(np.atleast_1d(scales.location), unit=np.sqrt(scales.variance))


@register
class Zero(Mean):
    """Zero everywhere."""

    @formula
    def __call__(self, X: Array) -> Array:
        return jnp.zeros((len(X), 1))


@register
class Identity(Mean):
    """Each output is its input, as in a hidden layer."""

    @formula
    def __call__(self, X: Array) -> Array:
        return X


@register
class Constant(Mean):
    """One learned level for each output."""

    value: Value = learned(signed=True)

    @formula
    def __call__(self, X: Array) -> Array:
        return jnp.zeros((len(X), 1)) + self.value

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return {"value": _level(scales)}


@register
class Linear(Mean):
    """(X − centre) @ slope + intercept, with a slope of shape (inputs, outputs)."""

    slope: Value = learned(signed=True)
    intercept: Value = learned(signed=True)
    centre: Value = learned(signed=True)

    @formula
    def __call__(self, X: Array) -> Array:
        slope = jnp.full(X.shape[1], self.slope) if self.slope.ndim == 0 else self.slope
        return (X - self.centre) @ slope.reshape(X.shape[1], -1) + self.intercept

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        unit, level = spread(scales.X), _level(scales)
        slope = np.zeros((len(unit), level.value.size))
        # An intercept that the user gives is the value at zero, unless they give a centre too.
        given = getattr(self.intercept, "value", self.intercept) is not None
        return {
            "slope": Parameter(slope, unit=level.unit / unit[:, None]),
            "intercept": level,
            "centre": Parameter(scales.X.mean(axis=0) * (not given), unit=unit, fixed=True),
        }

    @staticmethod
    def projection(X: np.ndarray, width: int, lengthscale: np.ndarray) -> "Linear":
        """A fixed map to `width` columns, in lengthscales: the identity, or else by PCA."""
        centre, inputs = X.mean(axis=0), X.shape[1]
        directions = np.eye(inputs, width)
        if width < inputs:
            scaled = (X - centre) / lengthscale
            directions = np.linalg.eigh(scaled.T @ scaled)[1][:, : -width - 1 : -1]
            directions *= np.sign(directions[np.abs(directions).argmax(axis=0), range(width)])
        return Linear(directions / lengthscale[:, None], 0.0, centre)
