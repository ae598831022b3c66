"""What can be asked of one row's prediction, a likelihood over a mixture of latent Gaussians."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array

from stratagp.likelihoods import Likelihood


class Row(NamedTuple):
    likelihood: Likelihood  # Each leaf has a first axis, of length 1 or `components`.
    means: Any  # (components, latents)
    variances: Any
    log_weights: Any  # (components,)

    def each(self, method: str, *y: Array) -> Any:
        """A method of the likelihood at every component."""

        def call(likelihood: Likelihood, *moments: Array) -> Any:
            return getattr(likelihood, method)(*y, *moments)

        if all(len(leaf) == 1 for leaf in jax.tree.leaves(self.likelihood)):
            shared = jax.tree.map(lambda leaf: leaf[0], self.likelihood)
            return jax.vmap(call, (None, 0, 0))(shared, self.means, self.variances)
        return jax.vmap(call)(self.likelihood, self.means, self.variances)

    def average(self, values: Array) -> Array:
        return jnp.exp(self.log_weights) @ values


def moments(row: Row, _: Any = None) -> Array:
    """Mean and standard deviation."""
    centres, spreads = row.each("predictive_moments")
    # From the first component, so that a large common offset costs no digits.
    mean = centres[0] + row.average(centres - centres[0])
    return jnp.stack([mean, jnp.sqrt(row.average(spreads + (centres - mean) ** 2))])


def probabilities(row: Row, _: Any = None) -> Array:
    return row.average(jnp.exp(row.each("log_probabilities")))


def log_prob(row: Row, y: Array) -> Array:
    found = jax.nn.logsumexp(row.each("predictive_log_prob", y) + row.log_weights)
    if row.likelihood.discrete:
        found = jnp.where((y % 1 == 0) & (y.clip(*row.likelihood.support) == y), found, -jnp.inf)
    return jnp.where(jnp.isnan(y), y, found)


def cdf(row: Row, y: Array) -> Array:
    low, high = row.likelihood.support
    inside = jnp.floor(jnp.nan_to_num(y, posinf=0).clip(0)) if row.likelihood.discrete else y
    found = row.average(row.each("predictive_cdf", inside)).clip(0, 1)
    return jnp.select([jnp.isnan(y), y < low, y >= high], [y, 0.0, 1.0], found)


def quantile(row: Row, p: Array) -> Array:
    found = (_whole_quantile if row.likelihood.discrete else _real_quantile)(row, p)
    return found.clip(*row.likelihood.support)


def _bracket(row: Row, p: Array) -> tuple[Array, Array]:
    """A mixture's quantile lies between the least and the greatest of its components'."""
    lows, highs = row.each("predictive_bracket", p)
    return lows.min(), highs.max()


def _real_quantile(row: Row, p: Array) -> Array:
    """Newton's method from the Gaussian answer, kept inside a bracket by bisection."""
    (mean, std), (low, high) = moments(row), _bracket(row, p)

    def refine(state: tuple[Array, ...]) -> tuple[Array, ...]:
        y, low, high, _, count = state
        excess = cdf(row, y) - p
        low, high = jnp.where(excess < 0, y, low), jnp.where(excess > 0, y, high)
        newton = y - excess / jnp.exp(log_prob(row, y))
        # A positive bracket may span many orders of magnitude.
        middle = jnp.where(high > 4 * low, jnp.sqrt(low) * jnp.sqrt(high), jnp.nan)
        middle = jnp.where(middle > 0, middle, (low + high) / 2)
        done = jnp.abs(excess) < 1e-10 * jnp.minimum(p, 1 - p) + 1e-16
        trusted = (low <= newton) & (newton <= high) & ((count < 8) | (count % 2 == 0))
        moved = jnp.where(done, y, jnp.where(trusted, newton, middle))
        return moved, low, high, jnp.abs(moved - y) > 4e-16 * jnp.abs(y), count + 1

    guess = jnp.fmin(jnp.fmax(mean + std * ndtri(p), low), high)
    start: tuple[Any, ...] = guess, low, high, (p > 0) & (p < 1) & (low < high), 0
    found = jax.lax.while_loop(lambda state: state[3] & (state[4] < 200), refine, start)[0]
    return jnp.where((p > 0) & (p < 1), found, ndtri(p))


def _whole_quantile(row: Row, p: Array) -> Array:
    """The least whole number with at least p at or below it, by bisection."""

    def halve(ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.floor(sum(ends) / 2)
        enough = cdf(row, middle) >= p
        return jnp.where(enough, ends[0], middle), jnp.where(enough, middle, ends[1])

    low, high = _bracket(row, p)
    start = jnp.fmax(jnp.floor(low), 0) - 1, jnp.where(p < 1, jnp.ceil(high), jnp.inf)
    return jax.lax.while_loop(lambda e: e[1] - e[0] > 1 + 1e-12 * e[1], halve, start)[1]


def crps(row: Row, y: Array) -> Array:
    return (_whole_crps if row.likelihood.discrete else _real_crps)(row, y)


def _real_crps(row: Row, y: Array) -> Array:
    """Twice the pinball loss integrated over levels, in two pieces that meet at its kink."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    # The cosine crowds the nodes towards the ends, where quantiles change fastest.
    angles = np.pi * (nodes + 1) / 2
    nodes, weights = (1 - np.cos(angles)) / 2, weights * np.sin(angles) * np.pi / 4
    kink = cdf(row, y)
    levels = jnp.concatenate([kink * nodes, kink + (1 - kink) * nodes]).clip(1e-12, 1 - 1e-12)
    errors = y - jax.lax.map(functools.partial(quantile, row), levels)
    pinball = jnp.maximum(levels * errors, (levels - 1) * errors)
    return 2 * pinball @ jnp.concatenate([kink * weights, (1 - kink) * weights])


def _whole_crps(row: Row, y: Array) -> Array:
    """Σ_k (F(k) − [y ≤ k])² on either side of y, in blocks once a side has over 48 terms."""
    ends = jax.lax.map(functools.partial(quantile, row), np.array([1e-4, 1 - 1e-4]))
    kink, block = jnp.ceil(y).clip(ends[0] - 1, ends[1] + 1), np.arange(49)

    def edges(terms: Array) -> Array:
        return jnp.minimum(block + jnp.round(jnp.maximum(terms - 48, 0) * (block / 48) ** 2), terms)

    bounds = jnp.concatenate(
        [kink - edges(kink - ends[0] + 1)[::-1], kink + edges(ends[1] + 1 - kink)]
    )
    middles = (bounds[:-1] + bounds[1:] - 1) / 2
    F = jax.lax.map(functools.partial(cdf, row), jnp.round(middles))
    return jnp.diff(bounds) @ (F - (middles >= kink)) ** 2 + jnp.abs(jnp.ceil(y) - kink)


def on_rows(query: Callable[..., Array], rows: Row, values: Array) -> Array:
    return jax.vmap(query, (Row(None, 0, 0, 0), 0))(rows, values)  # type: ignore[arg-type]
