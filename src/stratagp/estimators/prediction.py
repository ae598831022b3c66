"""A posterior's latent mixture at rows of codes, widened where a row's inputs are unknown."""

import functools
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from stratagp.estimators.encoding import FILLS, Encoder
from stratagp.kernels import Constant
from stratagp.layers import ParallelProcess, Process
from stratagp.likelihoods import Gaussian
from stratagp.means import Zero
from stratagp.models import Posterior, ShallowPosterior
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import precision

Moments = tuple[np.ndarray, np.ndarray]


def _mixture(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> Moments:
    def chunk(codes: np.ndarray) -> object:
        return posterior.mixture(encoder.inputs(codes))

    return map_rows(chunk, codes, numbers_a_row=posterior.numbers_a_row)


def _over_completions(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> Moments:
    """The prediction's mean offset and variance over plausible values of the unknown cells."""

    def chunk(codes: np.ndarray) -> Moments:
        completed = encoder.completions(codes).reshape(-1, codes.shape[1])
        means = _mixture(posterior, encoder, completed)[0].mean(axis=1)
        offsets = means.reshape(len(codes), FILLS, -1) - _mixture(posterior, encoder, codes)[
            0
        ].mean(axis=1, keepdims=True)
        return offsets.mean(axis=1), offsets.var(axis=1, ddof=1)

    offset, variance = np.zeros((2, len(codes), posterior.likelihood.latents))
    if (rows := encoder.unknown(codes).any(axis=1)).any():
        size = FILLS * posterior.numbers_a_row
        offset[rows], variance[rows] = map_rows(chunk, codes[rows], numbers_a_row=size)
    return offset, variance


def doubt(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> np.ndarray:
    """(rows, latents): the mean squared error that comes of filling in unknown cells."""
    offset, variance = _over_completions(posterior, encoder, codes)
    return offset**2 + variance


def latent_mixture(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> Moments:
    """Means and variances, each of shape (rows, components, latents)."""
    with precision():  # Once, or each chunk would copy the factorisation to the device again.
        posterior = jax.device_put(posterior)
    means, variances = _mixture(posterior, encoder, codes)
    offset, variance = _over_completions(posterior, encoder, codes)
    # The mean moves to the average over completions, except as far as flagged training rows have
    # taught the model what a gap in that column means.
    examples = np.array([column.missing * column.flagged for column in encoder.used])
    share = np.max(np.isnan(codes) * 10 / (10 + examples) + encoder.unseen(codes), axis=1)[:, None]
    means += (share * offset)[:, None]
    variances += (variance + ((1 - share) * offset) ** 2)[:, None]
    # A missing category is one of those seen; an unseen one is a further draw like them.
    variances[encoder.unseen(codes).any(axis=1)] *= 2
    return means, np.maximum(variances, 1e-300)


def corrections(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> Moments:
    """What `latent_mixture` adds to the posterior's own mean and variance: (rows, latents) each."""
    widened, own = (each(posterior, encoder, codes) for each in (latent_mixture, _mixture))
    return (widened[0] - own[0]).mean(axis=1), (widened[1] - own[1]).mean(axis=1)


def rows_mixture(
    posterior: Posterior, encoder: Encoder, codes: np.ndarray, noise: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    means, variances = latent_mixture(posterior, encoder, codes[rows])
    variances[..., 0] += noise[rows, None]
    return means, variances


def additive_parts(posterior: Any) -> dict[str, Posterior]:
    """The posterior of the prior mean and of each term of the kernel, by name."""
    if isinstance(getattr(posterior, "process", None), ParallelProcess):
        posterior = ShallowPosterior(Gaussian(0.0), posterior.processes[0])

    def only_mean(process: Process) -> Process:
        zero = Constant(np.zeros(process.coefficients.shape[:-2]))
        return replace(process, kernel=zero)

    # The data's covariance with a term is that term, and all else stays as it was conditioned.
    def only_term(at: int, process: Process) -> Process:
        return replace(process, kernel=process.kernel.terms[at], mean=Zero())

    parts, names = (
        {"mean": posterior.with_each(only_mean)},
        [k.name for k in posterior.kernel.terms],
    )
    for at, name in enumerate(names):
        number = f" {names[: at + 1].count(name)}" * (names.count(name) > 1)
        parts[name + number] = posterior.with_each(functools.partial(only_term, at))
    return parts
