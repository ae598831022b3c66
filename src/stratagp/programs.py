"""Gaussian processes as NumPyro distributions, with the function integrated out exactly."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp import likelihoods, means
from stratagp.data import Data
from stratagp.estimators.coordinates import as_numbers, ordered_as
from stratagp.kernels import Kernel
from stratagp.models import ExactGP, KalmanGP
from stratagp.numerics.linalg import add_diagonal, covariance_root

try:
    from numpyro import distributions
except ModuleNotFoundError as error:
    raise ImportError("stratagp.programs needs NumPyro: pip install 'stratagp[numpyro]'") from error

_MODELS = {"exact": ExactGP, "kalman": KalmanGP}


def _places(X: Any) -> Array:
    if jnp.result_type(float) != jnp.float64:
        raise TypeError(
            "a Gaussian process needs float64: run the program inside `with stratagp.precision():`"
        )
    X = jnp.asarray(X if isinstance(X, jax.Array) else as_numbers(X), float)
    return X[:, None] if X.ndim == 1 else X


class GaussianProcess(distributions.Distribution):
    """The distribution of y = mean + f(X) + noise, where f has this kernel. NaN in y is left out.

    Args:
        kernel: Its parameters may be sampled values. One that is left out counts as 1.
        X: (rows, inputs), or one flat column. Dates count in days.
        noise_variance: A number, or one for each row.
        mean: The same; any function of the program's other variables.
        method: "kalman" gives the same density in linear time, for one input and a kernel with a
            state-space form. Drawing and predicting always take cubic time.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    pytree_data_fields = ("kernel", "X", "noise_variance", "loc")
    pytree_aux_fields = ("method", "names", "has_level")
    support = distributions.constraints.real_vector

    def __init__(
        self, kernel: Kernel, X: Any, noise_variance: Any, mean: Any = 0.0, *, method: str = "exact"
    ) -> None:
        if method not in _MODELS:
            raise ValueError(f"method must be one of {list(_MODELS)}, not {method!r}")
        self.kernel, self.X, self.method = kernel, _places(X), method
        self.names, self.has_level = tuple(getattr(X, "columns", ())), not np.ndim(mean)
        if method == "kalman" and self.X.shape[1] != 1:
            raise ValueError(f"method='kalman' takes one input, not {self.X.shape[1]}")
        self.noise_variance, self.loc = (
            jnp.broadcast_to(jnp.asarray(each, float), len(self.X))
            for each in (noise_variance, mean)
        )
        super().__init__(event_shape=(len(self.X),), validate_args=False)

    def _problem(self, y: Array, method: str) -> tuple[Any, Data]:
        if y.shape != self.event_shape:
            raise ValueError(f"y has shape {y.shape}, but X has {len(self.X)} rows")
        seen = ~jnp.isnan(y)
        residual, weights = jnp.where(seen, y, 0) - self.loc, seen.astype(float)
        data = Data(self.X, residual[:, None], weights[:, None], self.noise_variance[:, None], (0,))
        return _MODELS[method](self.kernel, means.Zero(), likelihoods.Gaussian(0.0)), data

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        value = jnp.asarray(value, float)
        if value.ndim > 1:
            return jax.lax.map(self.log_prob, value)
        model, data = self._problem(value, self.method)
        return model.objective(data)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        root = covariance_root(add_diagonal(self.kernel.gram(self.X), self.noise_variance))
        return self.loc + jax.random.normal(key, (*sample_shape, len(root))) @ root.T

    @property
    def mean(self) -> Array:
        return self.loc

    @property
    def variance(self) -> Array:
        return self.kernel.diagonal(self.X) + self.noise_variance

    def given(self, y: Any, X: Any, noise_variance: Any = 0.0, mean: Any = None) -> Any:
        """The multivariate normal of mean + f(X) + noise at new rows, once y has been seen.

        `mean` may be left out where the process has one number for its own.
        """
        if mean is None and not self.has_level:
            raise ValueError("the mean differs from row to row, so give it for the new rows too")
        if (X := _places(ordered_as(X, self.names))).shape[1] != self.X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} columns, but the process has {self.X.shape[1]}")
        model, data = self._problem(jnp.asarray(y, float), "exact")
        centre, covariance = model.condition(data).joint(X)
        mean = self.loc[0] if mean is None else jnp.asarray(mean, float)
        root = covariance_root(add_diagonal(covariance[0], jnp.asarray(noise_variance, float)))
        return distributions.MultivariateNormal(centre[:, 0] + mean, scale_tril=root)
