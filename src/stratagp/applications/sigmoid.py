"""The shape of a power curve, as a prior mean."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.optimize import least_squares

from stratagp.means import Mean
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, learned, spread
from stratagp.registry import register


@register
class Sigmoid(Mean):
    """The Richards curve rated × [1 + exp(−(v − location) / width)]^(−1 / shape)."""

    rated: Value = learned()
    location: Value = learned(signed=True)
    width: Value = learned()
    shape: Value = learned()

    @formula
    def __call__(self, X: Value) -> Array:
        return self.rated * jnp.exp(-jax.nn.softplus((self.location - X) / self.width) / self.shape)

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        """A fit with a robust loss, so that stops and curtailment do not drag the start down."""
        v, power, unit = scales.X[:, 0], scales.y[:, 0], float(spread(scales.X[:, 0]))
        top = max(np.quantile(power, 0.99), float(spread(power)))

        def values(steps: np.ndarray) -> tuple[float, ...]:
            rated, width, shape = np.exp(steps[1:]) * (top, unit / 3, 1)
            return rated, np.median(v) + unit * steps[0], width, shape

        def misfit(steps: np.ndarray) -> np.ndarray:
            rated, location, width, shape = values(steps)
            return (rated * np.exp(-np.logaddexp(0, (location - v) / width) / shape) - power) / top

        steps = least_squares(misfit, np.zeros(4), bounds=(-4, 4), loss="cauchy", f_scale=0.03).x
        rated, location, width, shape = values(steps)
        return {
            "rated": Parameter(rated, fixed=True),
            "location": Parameter(location, unit=unit, fixed=True),
            "width": Parameter(width, fixed=True),
            "shape": Parameter(shape, fixed=True),
        }
