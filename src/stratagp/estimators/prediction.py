"""A posterior's latent mixture at rows of codes, widened where a row's inputs are unknown."""

import functools
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from stratagp.estimators.encoding import DRAWS, FILLS, Encoder
from stratagp.kernels import Constant
from stratagp.layers import InducingPoints, ParallelProcess, Process
from stratagp.likelihoods import Gaussian
from stratagp.likelihoods.warped import without_noise
from stratagp.means import Zero
from stratagp.models import Posterior, ShallowPosterior
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.quadrature import normal_points
from stratagp.numerics.scope import precision
from stratagp.predictive import Marginals

Moments = tuple[np.ndarray, np.ndarray]
_BLUR = 0.01, 0.1, 0.1, 1.0  # shares of the variance over draws


def _mixture(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> Moments:
    def chunk(codes: np.ndarray) -> object:
        return posterior.mixture(encoder.inputs(codes))

    return map_rows(chunk, codes, numbers_a_row=posterior.numbers_a_row)


def _uncertain(encoder: Encoder, codes: np.ndarray, errors: np.ndarray | None) -> np.ndarray:
    return np.any(encoder.unknown(codes) | (False if errors is None else errors > 0), axis=1)


def _offsets(
    posterior: Posterior, encoder: Encoder, codes: np.ndarray, errors: np.ndarray | None = None
) -> np.ndarray:
    """(rows, draws, latents): how the prediction moves over plausible values of the inputs.

    `errors` are the variances of the cells that are known.
    """
    count = DRAWS if encoder.density or errors is not None else FILLS

    def chunk(codes: np.ndarray, variances: np.ndarray) -> np.ndarray:
        completed = encoder.completions(codes).take(np.arange(count), axis=1, mode="wrap")
        if errors is not None:
            completed += np.sqrt(variances)[:, None] * normal_points(count, codes.shape[1])
        means = _mixture(posterior, encoder, completed.reshape(-1, codes.shape[1]))[0].mean(axis=1)
        own = _mixture(posterior, encoder, codes)[0].mean(axis=1, keepdims=True)
        return means.reshape(len(codes), count, -1) - own

    shape, rows = (
        (len(codes), count, posterior.likelihood.latents),
        _uncertain(encoder, codes, errors),
    )
    if not rows.any():
        return np.zeros((len(codes), 2, shape[2]))
    offsets, known = np.zeros(shape), 0 * codes[rows] if errors is None else errors[rows]
    offsets[rows] = map_rows(
        chunk, codes[rows], known, numbers_a_row=count * posterior.numbers_a_row
    )
    return offsets


def doubt(
    posterior: Posterior, encoder: Encoder, codes: np.ndarray, errors: np.ndarray | None = None
) -> np.ndarray:
    """(rows, latents): the mean squared error that comes of taking uncertain inputs as given."""
    offsets = _offsets(posterior, encoder, codes, errors)
    return offsets.mean(axis=1) ** 2 + offsets.var(axis=1, ddof=1)


def keeps_shape(posterior: Posterior, encoder: Encoder, codes: np.ndarray, errors: Any) -> bool:
    """Whether the prediction has a component for each draw of the inputs, and not their moments."""
    drawn = errors is not None or (encoder.density and encoder.unknown(codes).any())
    return bool(drawn) and posterior.components == 1


def latent_mixture(
    posterior: Posterior,
    encoder: Encoder,
    codes: np.ndarray,
    errors: np.ndarray | None = None,
    shaped: bool = False,
) -> Moments:
    """Means and variances, each of shape (rows, components, latents)."""
    with precision():  # Once, or each chunk would copy the factorisation to the device again.
        posterior = jax.device_put(posterior)
    means, variances = _mixture(posterior, encoder, codes)
    offsets = _offsets(posterior, encoder, codes, errors)
    offset, variance = (
        offsets.mean(axis=1, keepdims=True),
        offsets.var(axis=1, ddof=1, keepdims=True),
    )
    # The mean moves to the average over completions, except as far as flagged training rows have
    # taught the model what a gap in that column means.
    examples = np.array([column.missing * column.flagged for column in encoder.used])
    share = np.max(np.isnan(codes) * 10 / (10 + examples) + encoder.unseen(codes), axis=1)
    share = np.where(encoder.unknown(codes).any(axis=1), share, 1)[:, None, None]
    means, variances = means + share * offset, variances + ((1 - share) * offset) ** 2
    if shaped:
        # Each draw is blurred by its own amount, so that no value between them is unlikely.
        blur = np.resize(_BLUR, (DRAWS, 1))
        apart = np.sqrt(1 - blur) * (offsets - offset).take(np.arange(DRAWS), axis=1, mode="wrap")
        apart -= apart.mean(axis=1, keepdims=True)
        rest = np.maximum(variance - np.mean(apart**2, axis=1, keepdims=True), 0)
        means, variance = means + apart, rest * blur / blur.mean()
    variances = variances + variance
    # A missing category is one of those seen; an unseen one is a further draw like them.
    unseen = encoder.unseen(codes).any(axis=1)
    variances[unseen] += variances[unseen] + shaped * means[unseen].var(axis=1, keepdims=True)
    return means, np.maximum(variances, 1e-300)


def corrections(posterior: Posterior, encoder: Encoder, codes: np.ndarray) -> Moments:
    """What `latent_mixture` adds to the posterior's own mean and variance: (rows, latents) each."""
    widened, own = (each(posterior, encoder, codes) for each in (latent_mixture, _mixture))
    return (widened[0] - own[0]).mean(axis=1), (widened[1] - own[1]).mean(axis=1)


def marginals(
    posterior: Posterior, encoder: Encoder, codes: np.ndarray, noise: np.ndarray, errors: Any = None
) -> Marginals:
    shaped = keeps_shape(posterior, encoder, codes, errors)
    mixture = functools.partial(_rows_mixture, posterior, encoder, codes, noise, errors, shaped)
    return Marginals(posterior.likelihoods, mixture, DRAWS if shaped else posterior.components)


def noiseless(output: Marginals) -> Marginals:
    return replace(output, likelihoods=list(map(without_noise, output.likelihoods)))


def _rows_mixture(
    posterior: Posterior,
    encoder: Encoder,
    codes: np.ndarray,
    noise: np.ndarray,
    errors: Any,
    shaped: bool,
    rows: np.ndarray,
) -> Moments:
    errors = None if errors is None else errors[rows]
    means, variances = latent_mixture(posterior, encoder, codes[rows], errors, shaped)
    variances[..., 0] += noise[rows, None]
    return means, variances


def additive_parts(posterior: Any) -> dict[str, Posterior]:
    """The posterior of the prior mean and of each term of the kernel, by name."""
    if isinstance(getattr(posterior, "process", None), ParallelProcess):
        posterior = ShallowPosterior(Gaussian(0.0), posterior.processes[0])

    def only_mean(process: Any) -> Any:
        if not isinstance(process, Process):
            return replace(process, kernel=Constant(0.0))
        *draws, size, _ = process.coefficients.shape
        nowhere = InducingPoints(np.zeros((*draws, size, 1)))
        return replace(process, kernel=Constant(np.zeros(draws)), inducing=nowhere)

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
