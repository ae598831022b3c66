"""A posterior's latent mixture at rows of codes, widened where a row's inputs are unknown."""

import numpy as np

from stratagp.estimators.encoding import FILLS, Encoder
from stratagp.models import Posterior
from stratagp.numerics.chunks import map_rows

Moments = tuple[np.ndarray, np.ndarray]


def numbers_a_row(posterior: Posterior) -> int:
    """The size of the largest intermediate for one row, which sets the size of a chunk."""
    return max(len(process.coefficients) for process in posterior.processes)


def _mixture(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> Moments:
    def chunk(codes: np.ndarray) -> object:
        return posterior.mixture(encoder.inputs(codes))

    return map_rows(chunk, codes, numbers_a_row=numbers_a_row(posterior))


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
        size = FILLS * numbers_a_row(posterior)
        offset[rows], variance[rows] = map_rows(chunk, codes[rows], numbers_a_row=size)
    return offset, variance


def doubt(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> np.ndarray:
    """(rows, latents): the mean squared error that comes of filling in unknown cells."""
    offset, variance = _over_completions(posterior, encoder, codes)
    return offset**2 + variance


def latent_mixture(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> Moments:
    """Means and variances, each of shape (rows, components, latents)."""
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
    return means, variances + noise[rows, None, None]
