"""The result of a prediction: one distribution for each row and output."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array

from stratagp.likelihoods import Likelihood
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import precision

_HELD_NUMBERS = 2**22  # A mixture with more means than this is recomputed chunk by chunk.


@dataclass(frozen=True)
class Marginals:
    """One output: a likelihood over an equally weighted mixture of Gaussian latent values."""

    likelihood: Likelihood
    # From row numbers to means and variances, each of shape (rows, components, latents).
    mixture: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    components: int = 1

    @staticmethod
    def held(likelihood: Likelihood, means: np.ndarray, variances: np.ndarray) -> "Marginals":
        return Marginals(likelihood, functools.partial(_take, means, variances), means.shape[1])


def _take(means: np.ndarray, variances: np.ndarray, rows: np.ndarray) -> tuple[Any, Any]:
    return means[rows], variances[rows]


# Each query below is written for one row, whose means and variances are (components, latents).


def _moments(likelihood: Likelihood, means: Array, variances: Array, _: Any = None) -> Array:
    centres, spreads = jax.vmap(likelihood.predictive_moments)(means, variances)
    return jnp.stack([centres.mean(), jnp.sqrt(spreads.mean() + centres.var())])


def _log_prob(likelihood: Likelihood, means: Array, variances: Array, y: Array) -> Array:
    each = jax.vmap(likelihood.predictive_log_prob, (None, 0, 0))(y, means, variances)
    return jax.nn.logsumexp(each) - np.log(len(means))


def _cdf(likelihood: Likelihood, means: Array, variances: Array, y: Array) -> Array:
    each = jax.vmap(likelihood.predictive_cdf, (None, 0, 0))(y, means, variances)
    return jnp.clip(each.mean(), 0, 1)


def _quantile(likelihood: Likelihood, means: Array, variances: Array, p: Array) -> Array:
    """Newton's method from the Gaussian answer, kept inside a bracket by bisection."""
    row = likelihood, means, variances
    mean, std = _moments(*row)

    def refine(state: tuple[Array, ...]) -> tuple[Array, ...]:
        z, low, high, _, count = state
        excess = _cdf(*row, mean + std * z) - p
        low, high = jnp.where(excess < 0, z, low), jnp.where(excess > 0, z, high)
        newton = z - excess / (std * jnp.exp(_log_prob(*row, mean + std * z)))
        moved = jnp.where(
            (low <= newton) & (newton <= high) & (count < 20), newton, (low + high) / 2
        )
        return moved, low, high, jnp.abs(moved - z), count + 1

    resolution = 1e-10 + 4e-16 * jnp.abs(mean) / std
    bracket = -1 / jnp.sqrt(p), 1 / jnp.sqrt(1 - p)  # by Chebyshev's inequality
    start: tuple[Any, ...] = ndtri(p), *bracket, jnp.where((p > 0) & (p < 1), jnp.inf, 0.0), 0
    z = jax.lax.while_loop(lambda s: (s[3] > resolution) & (s[4] < 100), refine, start)[0]
    return mean + std * z


def _crps(likelihood: Likelihood, means: Array, variances: Array, y: Array) -> Array:
    """Twice the pinball loss integrated over levels, in two pieces that meet at its kink."""
    row = likelihood, means, variances
    nodes, weights = np.polynomial.legendre.leggauss(32)
    # The cosine crowds the nodes towards the ends, where quantiles change fastest.
    angles = np.pi * (nodes + 1) / 2
    nodes, weights = (1 - np.cos(angles)) / 2, weights * np.sin(angles) * np.pi / 4
    kink = _cdf(*row, y)
    levels = jnp.concatenate([kink * nodes, kink + (1 - kink) * nodes]).clip(1e-12, 1 - 1e-12)
    errors = y - jax.lax.map(functools.partial(_quantile, *row), levels)
    pinball = jnp.maximum(levels * errors, (levels - 1) * errors)
    return 2 * pinball @ jnp.concatenate([kink * weights, (1 - kink) * weights])


@functools.partial(jax.jit, static_argnums=0)
def _on_rows(query: Callable[..., Array], likelihood: Likelihood, *columns: Array) -> Array:
    return jax.vmap(functools.partial(query, likelihood))(*columns)


class Predictive:
    """Predictive distributions in the target's units. Every result is a NumPy array of `shape`."""

    def __init__(
        self, outputs: Sequence[Marginals], shape: tuple[int, ...], names: Sequence[str] = ()
    ) -> None:
        self.shape, self.names = shape, list(names)
        self._outputs = [self._held_if_small(output) for output in outputs]

    def _held_if_small(self, output: Marginals) -> Marginals:
        if len(self) * output.components > _HELD_NUMBERS:
            return output
        return Marginals.held(output.likelihood, *self._map(output.mixture, output))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Predictive(shape={self.shape})"

    def _map(self, function: Callable[..., Any], output: Marginals, *arrays: np.ndarray) -> Any:
        with precision():
            rows = np.arange(len(self))
            return map_rows(function, rows, *arrays, numbers_a_row=32 * output.components)

    def _ask(self, query: Callable[..., Array], argument: Any = 0.0) -> np.ndarray:
        def answer(output: Marginals, values: np.ndarray) -> np.ndarray:
            def chunk(rows: np.ndarray, values: np.ndarray) -> Array:
                return _on_rows(query, output.likelihood, *output.mixture(rows), values)

            return self._map(chunk, output, values)

        columns = self.aligned(argument).reshape(len(self), -1).T
        answers = np.stack(list(map(answer, self._outputs, columns)), axis=1)
        return answers.reshape(*self.shape, *answers.shape[2:])

    def aligned(self, values: Any) -> np.ndarray:
        """`values` in this prediction's shape: a number, or one for each row and output."""
        if set(getattr(values, "columns", [None])) == set(self.names):
            values = values[self.names]
        values = np.asarray(values, float)
        if values.ndim == 0:
            return np.broadcast_to(values, self.shape)
        if len(values) != len(self) or values.size != np.prod(self.shape):
            raise ValueError(f"expected a number or shape {self.shape}, got shape {values.shape}")
        return values.reshape(self.shape)

    @functools.cached_property
    def _mean_and_std(self) -> np.ndarray:
        return np.moveaxis(self._ask(_moments), -1, 0).copy()

    @property
    def mean(self) -> np.ndarray:
        return self._mean_and_std[0].copy()

    @property
    def std(self) -> np.ndarray:
        return self._mean_and_std[1].copy()

    @property
    def variance(self) -> np.ndarray:
        return self.std**2

    def log_prob(self, y: Any) -> np.ndarray:
        """Log density of each target."""
        return self._ask(_log_prob, y)

    def cdf(self, y: Any) -> np.ndarray:
        """Probability of a value at or below each target."""
        return self._ask(_cdf, y)

    def crps(self, y: Any) -> np.ndarray:
        """Continuous ranked probability score of each target, in its units; lower is better."""
        return self._ask(_crps, y)

    def quantile(self, p: Any) -> np.ndarray:
        """The value that the target stays under with probability p."""
        if not np.all((np.asarray(p) >= 0) & (np.asarray(p) <= 1)):
            raise ValueError(f"a quantile needs a probability between 0 and 1, not {p}")
        return self._ask(_quantile, p)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The central interval that holds the target with probability `level`."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)
