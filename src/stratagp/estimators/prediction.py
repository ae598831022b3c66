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


def doubt(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> np.ndarray:
    """(rows, latents): how much the prediction varies over plausible values of unknown cells."""

    def chunk(codes: np.ndarray) -> np.ndarray:
        completed = encoder.completions(codes).reshape(-1, codes.shape[1])
        means = _mixture(posterior, encoder, completed)[0].mean(axis=1)
        return means.reshape(len(codes), FILLS, -1).var(axis=1, ddof=1)

    result = np.zeros((len(codes), posterior.likelihood.latents))
    if (rows := encoder.unknown(codes).any(axis=1)).any():
        result[rows] = map_rows(chunk, codes[rows], numbers_a_row=FILLS * numbers_a_row(posterior))
    return result


def latent_mixture(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> Moments:
    """Means and variances, each of shape (rows, components, latents)."""
    means, variances = _mixture(posterior, encoder, codes)
    variances += doubt(posterior, encoder, codes)[:, None]
    # A missing category is one of those seen; an unseen one is a further draw like them.
    variances[encoder.unseen(codes).any(axis=1)] *= 2
    return means, np.maximum(variances, 1e-300)


def added_variance(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> np.ndarray:
    """(rows, latents): what `latent_mixture` adds to the posterior's own variance."""
    widened, own = (each(posterior, encoder, codes)[1] for each in (latent_mixture, _mixture))
    return (widened - own).mean(axis=1)


def rows_mixture(
    posterior: Posterior, encoder: Encoder, codes: np.ndarray, noise: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    means, variances = latent_mixture(posterior, encoder, codes[rows])
    return means, variances + noise[rows, None, None]
