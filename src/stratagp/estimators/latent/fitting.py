"""From views to a fitted latent model: the choice of depth, and of the way to train."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stratagp.data import Data
from stratagp.estimators.latent.anchors import ANCHORS, Anchors
from stratagp.estimators.latent.collapsed import (
    Learned,
    deepened,
    fit_one_layer,
    in_use,
    is_active,
    pruned,
    set_moving,
)
from stratagp.estimators.latent.inference import in_chunks, infer_rows, take
from stratagp.estimators.latent.start import LatentProblem
from stratagp.estimators.latent.stochastic import condition_in_slabs, train_in_batches
from stratagp.estimators.latent.timeline import Timeline
from stratagp.layers import Normals, Sequences
from stratagp.models.latent.gplvm import LatentPosterior, Latents
from stratagp.numerics.chunks import pad_rows, padded_size
from stratagp.numerics.scope import outermost_jit, to_numpy
from stratagp.parameters import unwrap
from stratagp.registry import register
from stratagp.training import FitError

COLLAPSED_ROWS = 4096
DEEPEST = 5
START_ROWS = 2048


@register
@dataclass(frozen=True)
class Motion:
    """What a dynamical model knows of its training sequences."""

    kernels: Any  # stacked
    timeline: Timeline
    sites: Normals


@register
@dataclass(frozen=True)
class LatentFit:
    method: str
    posterior: LatentPosterior
    top: Normals  # of the training rows
    anchors: Anchors
    relevance: list[list[np.ndarray]]  # of the inputs of each view's layers
    noise: np.ndarray  # of each column
    redundancy: list[float]  # of each view: how many cells carry one independent residual
    objective: float
    by_depth: tuple[float, ...]  # the bounds from which the depth was chosen
    steps: int
    status: str
    networks: Any = None  # a `Recognition` in place of each belief of `Latents`
    motion: Motion | None = None

    def active(self, view: int, layer: int) -> np.ndarray:
        decoder = self.posterior.views[view][layer]
        outputs = len(decoder.process.pattern)
        return is_active(self.relevance[view][layer], decoder.likelihood.variance, outputs)


def _needed_lead(rows: int) -> float:
    """Nats. A layer can always pass noise down, so a deeper bound is never much lower."""
    return 20 + 0.05 * rows


def _grow(problem: LatentProblem, depth: int | None, prune: bool) -> tuple[Learned, list[float]]:
    """Layer by layer from the data up. Without a `depth`, until the bound stops rising."""
    trimmed = pruned if prune else lambda learned: learned
    if depth and depth > 1 and len(problem.views) > 1:
        alone = [replace(problem, views=[view], timeline=None) for view in problem.views]
        found = deepened(problem, [_grow(each, depth - 1, True)[0] for each in alone])
        return found, []
    best = trimmed(fit_one_layer(problem))
    bounds = [best.concluded[2]]
    while len(bounds) < (depth or DEEPEST) and not (problem.progress.interrupted and not depth):
        deeper = trimmed(deepened(problem, [best]))
        bounds.append(deeper.concluded[2])
        # A top that is not in use is only noise, and its lead came from training the rest further.
        helps = in_use(deeper).any() and bounds[-1] >= bounds[-2] + _needed_lead(len(problem))
        if depth is None and not helps:
            break
        best = deeper
    return best, bounds


def _anchors(posterior: LatentPosterior, latents: Latents, Y: np.ndarray, rows: np.ndarray) -> Any:
    """The anchors, their layers' relevances, and each column's mean squared residual."""
    latents, Y, size = take(latents, rows), Y[rows], padded_size(len(rows))
    f = in_chunks(posterior, LatentPosterior.decode, latents)
    relevances: Any = outermost_jit(LatentPosterior.relevances, brief=True)
    padded = take(latents, pad_rows(np.arange(len(rows)), size))
    relevance = to_numpy(relevances(posterior, padded, 1.0 * (np.arange(size) < len(rows))))
    pairs = list(zip(posterior.views, posterior.spans, strict=True))
    shared = np.hstack(
        [np.full(Y[0, span].shape, view[-1].likelihood.variance) for view, span in pairs]
    )
    if not latents[0].variance.any():  # Points keep the variance that they would have, as a unit.
        known = sum(
            Y[0, span].size * own[0] ** 2 / view[0].likelihood.variance
            for (view, span), own in zip(pairs, relevance, strict=True)
        )
        latents = Normals(latents[0].mean, latents[0].variance + 1 / (1 + known)), latents[1]
    squares = (Y - f.mean) ** 2 + f.variance
    noise = (np.nansum(squares, axis=0) + 5 * shared) / (np.sum(~np.isnan(Y), axis=0) + 5)
    return Anchors(latents, f.mean, 1 / shared), relevance, noise


def _redundancy(residuals: np.ndarray, in_time: bool) -> float:
    """The factor by which correlations across columns and frames thin out the evidence."""
    (rows, columns), total = residuals.shape, np.sum(residuals**2) + 1e-300
    across = columns * np.sum((residuals.T @ residuals / total) ** 2) - columns / rows
    along = np.clip(np.sum(residuals[1:] * residuals[:-1]) / total, 0, 0.8) * in_time
    return float(np.clip(across, 1, 4) * (1 + along) / (1 - along))


def fit_latent(
    problem: LatentProblem,
    depth: int | None,
    prune: bool,
    method: str,
    recognise: bool,
    spread: Any = None,
) -> LatentFit:
    rows, Y = len(problem), np.hstack(problem.views)
    order = np.random.default_rng(problem.seed).permutation(rows)
    if method == "auto":
        method = "minibatch" if rows > COLLAPSED_ROWS and not problem.timeline else "collapsed"
    first = np.sort(order[:START_ROWS]) if method == "minibatch" else np.arange(rows)
    views = [view[first] for view in problem.views]
    learned, by_depth = _grow(replace(problem, views=views), depth, prune)
    if problem.timeline:
        learned = set_moving(problem, pruned(learned) if problem.width is None else learned)
    (posterior, latents, bound, _), top = learned.concluded, unwrap(learned.model.top)
    steps, status, networks, motion = learned.steps, learned.status, None, None
    if spread:

        def placed(posterior: LatentPosterior) -> Latents:
            known = _anchors(posterior, latents, Y, order[:ANCHORS])[0]
            return take(infer_rows(posterior, known, Y, count=20)[0], 0)

        def anchors_for(posterior: LatentPosterior) -> Anchors:
            return _anchors(posterior, placed(posterior), Y, order[:ANCHORS])[0]

        posterior, bound, more = spread.train(
            learned.model, posterior, anchors_for, problem.progress
        )
        latents, steps, method = placed(posterior), steps + more, "distributed"
    elif method == "minibatch" or recognise:
        anchors = _anchors(posterior, latents, Y[first], np.arange(len(first))[:ANCHORS])[0]
        if len(first) < rows or not problem.bayesian:
            problem.progress.stage = "Placing all rows"
            latents = take(infer_rows(posterior, anchors, Y, count=10)[0], 0)
        X = np.zeros((rows, 0))
        if recognise:
            X = np.where(np.isnan(Y), in_chunks(posterior, LatentPosterior.decode, latents).mean, Y)
        data = Data.of(X, Y)
        trained = train_in_batches(problem, learned.model, latents, data, recognise)
        posterior, latents, bound = condition_in_slabs(trained.parameters, data)
        model, steps, status = unwrap(trained.parameters), steps + trained.steps, trained.status
        if recognise:
            method, networks = (
                "minibatch",
                (model.top, [list(each.hidden) for each in model.stacks]),
            )
    if isinstance(top, Sequences) and problem.timeline:
        sites = Normals(top.sites.mean, top.sites.variance).take(learned.rows)
        motion, order = (
            Motion(top.kernels, problem.timeline, sites),
            np.concatenate(problem.timeline.sequences()),
        )
        chosen = order[
            :: -(-rows // ANCHORS)
        ]  # Anchors in order of time show how far a frame moves.
    else:
        chosen = np.sort(order[:ANCHORS])
    anchors, relevance, noise = _anchors(posterior, latents, Y, chosen)
    residuals = np.nan_to_num(Y[chosen] - anchors.decoded)
    redundancy = [_redundancy(residuals[:, span], motion is not None) for span in posterior.spans]
    if not (np.isfinite(bound) and np.isfinite(anchors.decoded).all()):
        raise FitError
    found = posterior, latents[0], anchors, relevance, noise, redundancy, bound, tuple(by_depth)
    return LatentFit(method, *found, steps, status, networks, motion)
