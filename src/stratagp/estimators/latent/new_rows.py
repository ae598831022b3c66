"""What a fitted latent model believes about new rows, and about their gaps. Needs `precision()`."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from scipy.special import softmax

from stratagp.estimators.latent.fitting import LatentFit, Motion
from stratagp.estimators.latent.inference import in_chunks, infer_piece, infer_rows, take
from stratagp.estimators.latent.timeline import Timeline, follow
from stratagp.layers import Normals, Recognition
from stratagp.models.latent.gplvm import LatentPosterior, Latents
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import compiled

_STARTS = 8  # for a row with gaps, which may have several explanations
_CELLS = 2**20  # that are completed at once
_CHAIN = 1024  # frames


def put(whole: Any, rows: Any, part: Any) -> None:
    for to, values in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
        to[rows] = values


def _prior(fit: LatentFit, rows: int) -> Latents:
    one = jax.tree.map(lambda leaf: np.zeros((rows, leaf.shape[1])), fit.anchors.latents)
    put(one[0].variance, np.arange(rows), 1.0)
    if not one[1][0]:
        return one
    return take(
        jax.tree.map(np.asarray, fit.posterior.descend(one[0].take(slice(1)))), np.zeros(rows, int)
    )


def _explanations(fit: LatentFit, Y: np.ndarray, starts: int) -> tuple[Latents, np.ndarray]:
    latents, bounds = infer_rows(fit.posterior, fit.anchors, Y, starts)
    if not np.isfinite(bounds).all():
        raise ValueError("some rows have no finite bound under this kernel and rule")
    return latents, bounds


def best(fit: LatentFit, Y: np.ndarray) -> tuple[Latents, np.ndarray]:
    """Each independent row's best beliefs, and its bound."""
    gaps, latents, bounds = np.isnan(Y), _prior(fit, len(Y)), np.zeros(len(Y))
    for rows, starts in ((~gaps.any(axis=1), 1), (gaps.any(axis=1) & ~gaps.all(axis=1), _STARTS)):
        if rows.any():
            found, scores = _explanations(fit, Y[rows], starts)
            put(latents, rows, take(found, (scores.argmax(axis=0), np.arange(rows.sum()))))
            bounds[rows] = scores.max(axis=0)
    return latents, bounds


@compiled
def _recognise(networks: Any, Y: Any) -> Latents:
    return jax.tree.map(lambda net: net(Y), networks, is_leaf=lambda n: isinstance(n, Recognition))


def along(motion: Motion, wanted: Timeline, seen: np.ndarray | None = None) -> Normals:
    """The latent values at these times of the sequences that `motion` has sites for.

    `seen` lists the wanted rows that are themselves the frames of `motion`.
    """
    known, same = motion.timeline, np.full(len(wanted.time), -1)
    x = Normals(*np.zeros((2, len(same), motion.sites.mean.shape[1])))
    for rows in wanted.sequences():
        label = wanted.labels[wanted.sequence[rows[0]]]
        own = np.flatnonzero(known.sequence == known.labels.index(label))
        if seen is not None:
            same[seen[own]] = np.arange(len(own))
        sites = known.time[own], motion.sites.take(own)
        put(x, rows, follow(motion.kernels, *sites, wanted.time[rows], same[rows]))
    return x


def _frames(fit: LatentFit, Y: np.ndarray, timeline: Timeline) -> Latents:
    assert fit.motion
    seen, found = np.flatnonzero(~np.isnan(Y).all(axis=1)), _prior(fit, len(Y))
    known, kernels = timeline.take(seen), fit.motion.kernels
    for piece in known.pieces() if len(seen) else ():
        rows = seen[piece]
        put(
            found,
            rows,
            infer_piece(fit.posterior, fit.anchors, kernels, known.time[piece], Y[rows]),
        )
    return along(Motion(kernels, known, found[0].take(seen)), timeline, seen), found[1]


def beliefs(fit: LatentFit, Y: np.ndarray, timeline: Timeline | None) -> Latents:
    if timeline:
        return _frames(fit, Y, timeline)
    if fit.networks is None:
        return best(fit, Y)[0]
    gaps, networks = np.isnan(Y).any(axis=1), jax.device_put(fit.networks)
    latents = map_rows(lambda Y: _recognise(networks, Y), np.nan_to_num(Y), numbers_a_row=512)
    if gaps.any():
        put(latents, gaps, best(fit, Y[gaps])[0])
    return latents


def _with_chain(fit: LatentFit, Y: np.ndarray, timeline: Timeline, f: Normals) -> None:
    """Mix the training frames that a Markov chain picks into the views that are wholly missing.

    One view often leaves another ambiguous, where a Gaussian path commits to one reading. The
    chain hedges, and is trusted as far as its frames fit the given view like the path does.
    """
    anchors, lacking = fit.anchors, np.zeros(Y.shape, bool)
    for span in fit.posterior.spans:
        lacking[:, span] = np.isnan(Y[:, span]).all(axis=1, keepdims=True)
    lacking &= ~np.isnan(Y).all(axis=1, keepdims=True)
    for rows in (
        part
        for each in timeline.sequences()
        for part in np.array_split(each, -(-len(each) // _CHAIN))
    ):
        if (rows := rows[~np.isnan(Y[rows]).all(axis=1)]).size and lacking[rows].any():
            weights = anchors.chain(Y[rows])
            mean = weights @ anchors.decoded
            chained = Normals(
                mean, np.maximum(weights @ anchors.decoded**2 - mean**2, 0) + f.variance[rows]
            )
            own = np.nansum((Y[rows] - f.mean[rows]) ** 2 * anchors.precision, axis=1)
            trust = min(
                0.9,
                (2 * np.median(own) / (np.median(anchors.misfits(Y[rows]).min(axis=1)) + 1e-9))
                ** 2,
            )
            both = jax.tree.map(lambda *two: np.stack(two), f.take(rows), chained)
            mixed = both.pooled(np.array([1 - trust, trust]))
            put(
                f,
                rows,
                jax.tree.map(
                    lambda *two, rows=rows: np.where(lacking[rows], *two), mixed, f.take(rows)
                ),
            )


def _over_explanations(fit: LatentFit, Y: np.ndarray) -> Normals:
    """The mixture over each row's distinct explanations, weighted by their bounds."""
    latents, bounds = _explanations(fit, Y, _STARTS)
    order = np.argsort(-bounds, axis=0), np.arange(len(Y))
    latents, shares = take(latents, order), softmax(bounds[order], axis=0)
    x, found = latents[0], Normals(*np.zeros((2, *bounds.shape, Y.shape[1])))
    for at, share in enumerate(shares):
        repeats = np.all((x.mean[:at] - x.mean[at]) ** 2 < x.variance[at], axis=2).any(axis=0)
        share[repeats | (share < 1e-3)] = 0
        if len(rows := np.flatnonzero(share)):
            given = take(latents, (at, rows)), Y[rows]
            put(found, (at, rows), in_chunks(fit.posterior, LatentPosterior.complete, *given))
    return found.pooled(shares)


def _in_time(fit: LatentFit, Y: np.ndarray, timeline: Timeline) -> Normals:
    return in_chunks(fit.posterior, LatentPosterior.complete, _frames(fit, Y, timeline), Y)


def _strangeness(fit: LatentFit, Y: np.ndarray, timeline: Timeline) -> np.ndarray:
    """For each frame, by how much its sequence's variances must grow to cover its own cells.

    A new recording differs from all of training in ways that last, so its errors are larger than
    the noise. A third of its columns are hidden and predicted, which measures them.
    """
    columns = np.flatnonzero(~np.isnan(Y).all(axis=0))
    hidden = np.isin(np.arange(Y.shape[1]), np.array_split(columns, 3)[1]) & (len(columns) >= 3)
    factors = np.ones((len(Y), 1))
    if hidden.any():
        f = _in_time(fit, np.where(hidden, np.nan, Y), timeline)
        squares = ((Y - f.mean) ** 2 / (f.variance + fit.noise))[:, hidden]
        for rows in timeline.sequences():
            if np.sum(~np.isnan(squares[rows])) >= 40:
                factors[rows] = max(1, np.nanquantile(squares[rows], 0.95) / 1.96**2)
    return factors


def complete(fit: LatentFit, Y: np.ndarray, timeline: Timeline | None) -> Normals:
    """New observations of the cells of rows with gaps, given the rest of the row or sequence."""
    # The noise is not independent, as the bound assumes, so each given cell counts for less.
    fit = replace(fit, posterior=fit.posterior.tempered(fit.redundancy))
    f, gaps = Normals(*np.zeros((2, *Y.shape))), np.flatnonzero(np.isnan(Y).any(axis=1))
    if not len(gaps):
        return f
    if timeline:
        f = _in_time(fit, Y, timeline)
        f = Normals(f.mean, (f.variance + fit.noise) * _strangeness(fit, Y, timeline))
        _with_chain(fit, Y, timeline, f)
        return f
    for rows in np.array_split(gaps, -(-len(gaps) * Y.shape[1] // _CELLS)):
        put(f, rows, _over_explanations(fit, Y[rows]))
    return Normals(f.mean, f.variance + fit.noise)
