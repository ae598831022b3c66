"""What goes wrong in a turbine's records: fault codes, stops, and running below the curve."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.likelihoods import Gaussian
from stratagp.numerics.chunks import map_rows
from stratagp.parameters import formula
from stratagp.predictive import Marginals

_RUNGS, _RUNG = 64, 0.3  # log variances that stand for the noise, and their spacing
_STOP_SHARE = 0.05  # the most that heavy tails can hold
BANDS = 4  # of reduced output, as equal parts of the curve


def plausible(values: np.ndarray) -> np.ndarray:
    """Marks all but the largest values, where a gap of a factor of three sets those apart."""
    upper = np.sort(values[values > 0])
    upper = upper[int(0.8 * len(upper)) :]
    gaps = np.flatnonzero(upper[1:] > 3 * upper[:-1])
    return values <= (upper[gaps[0]] if len(gaps) else np.inf)


def with_few_stops(speeds: np.ndarray, powers: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The used records, less stops in good wind beyond the share that heavy tails can hold."""
    top = np.quantile(powers[used & (powers > 0)], 0.99)
    windy = used & (speeds >= np.quantile(speeds[used & (powers > top / 10)], 0.05))
    stopped = windy & (powers < top / 100)
    share = min(1, _STOP_SHARE * np.sum(windy & ~stopped) / max(stopped.sum(), 1))
    return used & ~(stopped & (np.diff(np.floor(share * np.cumsum(stopped)), prepend=0) == 0))


def fault_shares(stopped: np.ndarray, reduced: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """How many records in good wind run normally, stand still, and fall in each reduced band."""
    bands = np.histogram(fractions[reduced & ~stopped], BANDS, (0, 1))[0]
    counts = np.array([np.sum(~stopped & ~reduced) + 1, stopped.sum() + 0.1, *(bands + 0.1)])
    return counts / counts.sum()


@formula
def _as_gaussians(likelihood: Any, means: Any, variances: Any) -> tuple[Array, Array]:
    """Variances and weights of each row's noise, gathered onto a ladder that is quick to query."""

    def one(mean: Array, variance: Array) -> tuple[Array, Array]:
        noises, log_weights = likelihood.noises(mean, variance)
        logs, weights = jnp.log(variance[0] + noises), jnp.exp(log_weights)
        lowest = logs @ weights - 7
        rungs = jnp.clip((logs - lowest) / _RUNG, 0, _RUNGS - 1.001)
        below, over = rungs.astype(int), rungs % 1
        gathered = jnp.zeros(_RUNGS).at[below].add(weights * (1 - over))
        return jnp.exp(lowest + _RUNG * np.arange(_RUNGS)), gathered.at[below + 1].add(
            weights * over
        )

    return jax.vmap(one)(means, variances)


def with_faults(normal: Marginals, shares: np.ndarray, rated: float) -> Marginals:
    """Normal running and each kind of fault, as one mixture of Gaussians."""
    mixture = functools.partial(_mixture, normal, shares, rated / 2000)
    return Marginals([Gaussian(0.0)], mixture, _RUNGS + 1 + BANDS)


def _mixture(normal: Marginals, shares: np.ndarray, width: float, rows: np.ndarray) -> Any:
    means, variances = (each[:, 0] for each in normal.mixture(rows))
    gather, curve = functools.partial(_as_gaussians, normal.likelihoods[0]), means[:, :1]
    spreads, weights = map_rows(gather, means, variances, numbers_a_row=512)
    # A stop lies just under zero, so that an interval which holds the stops holds a power of 0.
    centres = curve + 0 * spreads, 0 * curve - 2 * width, curve * (np.arange(BANDS) + 0.5) / BANDS
    scales = np.abs(curve) * np.append(0, np.full(BANDS, 0.5 / BANDS)) + width
    weights = np.hstack([shares[0] * weights, 0 * curve + shares[1:]]).clip(1e-300)
    return (
        np.hstack(centres)[..., None],
        np.hstack([spreads, scales**2])[..., None],
        np.log(weights),
    )
