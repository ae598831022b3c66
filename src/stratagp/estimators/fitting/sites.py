"""Fitting by sites: parameters on a subset with few inducing points, then the rest with more."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stratagp.data import Data
from stratagp.estimators.fitting.problem import Fit, Problem, distinct
from stratagp.estimators.fitting.screening import SCREENED_ROWS, screened_kernel
from stratagp.kernels import Kernel
from stratagp.layers import InducingPoints, Sites
from stratagp.likelihoods import Bernoulli, StudentT
from stratagp.likelihoods.classes import Categorical
from stratagp.models import LatentGP, Posterior, SiteGP
from stratagp.models.shallow.site_gp import wanted_sites
from stratagp.numerics.chunks import map_rows, pad_rows
from stratagp.numerics.memory import require_memory
from stratagp.parameters import fix, unwrap
from stratagp.training import alternate
from stratagp.training.alternating import Settled

LEARNING_ROWS = 4096
_CLASS_ROWS = 256
# Ceilings on latents × rows × points², the arithmetic of a sweep.
_LEARNING_WORK, _FINAL_WORK = 3e8, 4e9


def _affordable(problem: Problem, rows: int, work: float, most: int) -> int:
    """As many inducing points as the work allows, in multiples of 32. One input needs few."""
    points = np.sqrt(work / (problem.likelihood.latents * rows))
    most = min(most, 128 * problem.data.X.shape[1])
    return problem.n_inducing or int(np.clip(points // 32 * 32, 64, most))


def _with_points(problem: Problem, model: SiteGP, count: int, data: Data) -> SiteGP:
    relevance = problem.relevance(unwrap(model.latents[0].kernel))
    Z = unwrap(InducingPoints.among(data.X, count, relevance, problem.seed).Z)
    if len(Z) < count:  # Repeated points change nothing, and let nearby sizes share compilations.
        Z = pad_rows(Z, min(count, -(-len(Z) // 32) * 32))
    latents = tuple(replace(gp, inducing=InducingPoints(Z)) for gp in model.latents)
    return replace(model, latents=latents)


def _fresh(problem: Problem, reach: float, data: Data, ep: bool) -> SiteGP:
    latents = tuple(
        LatentGP(kernel, mean, InducingPoints(None), outputs)
        for kernel, mean, outputs in problem.latent_priors(replace(problem.scales, reach=reach))
    )
    likelihood = problem.likelihood.initialise(problem.scales)
    return SiteGP(latents, likelihood, Sites.flat(len(data), likelihood.latents), ep)


def _sites_for(posterior: Posterior, data: Data) -> Sites:
    """Sites for other rows: those that the likelihood asks for at the present predictions."""

    def chunk(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Sites:
        return wanted_sites(posterior.likelihood, y, weights, *posterior.marginals(X))

    return map_rows(chunk, data.X, data.y, data.weights, numbers_a_row=posterior.numbers_a_row)


def _gains_from_screening(problem: Problem) -> bool:
    wanted = isinstance(problem.likelihood, StudentT) and problem.n_inducing is None
    return wanted and 10 <= len(problem.data) <= SCREENED_ROWS and not problem.progress.interrupted


def _learning_rows(problem: Problem) -> tuple[Data, bool]:
    """A random subset, topped up with rows of rare classes; and whether it was."""
    order = np.random.default_rng(problem.seed).permutation(len(problem.data))
    chosen = np.arange(len(order)) < LEARNING_ROWS
    if isinstance(likelihood := problem.likelihood, Categorical):
        earlier = pd.Series(order).groupby(problem.data.y[order, 0]).cumcount().to_numpy()
        chosen |= earlier < min(_CLASS_ROWS, LEARNING_ROWS // (2 * likelihood.classes))
    return problem.data.take(np.sort(order[chosen])).padded(), bool(chosen[LEARNING_ROWS:].any())


def _learn(problem: Problem, data: Data, count: int, ep: bool) -> Settled:
    """Train from the most promising of the starting lengthscales."""
    starts = distinct([_fresh(problem, reach, data, ep) for reach in problem.reaches(count)])
    starts = [_with_points(problem, start, count, data) for start in starts]
    if len(starts) > 1:
        trials = [_train(problem, start, data, most=20) for start in starts]
        starts = [min(trials, key=lambda trial: trial.loss).parameters]
    return _train(problem, starts[0], data)


def _train(
    problem: Problem, model: SiteGP, data: Data, learn: bool = True, most: int = 0
) -> Settled:
    limit = min(problem.max_iter or 300, most or 10**9)
    return alternate(
        SiteGP.sweep, model, data, learn=learn, max_steps=limit, progress=problem.progress
    )


def condition_sites(problem: Problem, posterior: Posterior, data: Data) -> Posterior:
    """A variational posterior on other rows, with its parameters and points as they are."""
    latents = tuple(
        LatentGP(each.kernel, each.mean, each.inducing, len(each.pattern))
        for each in posterior.processes
    )
    model = SiteGP(latents, posterior.likelihood, _sites_for(posterior, data))
    return _train(problem, model, data, learn=False).swept.posterior


def _with_kernel(model: SiteGP, kernel: Kernel) -> SiteGP:
    return replace(model, latents=(replace(model.latents[0], kernel=kernel),))


def fit_sites(problem: Problem, reason: str, *, ep: bool = False) -> Fit:
    method = "ep" if ep else "variational"
    if ep and not isinstance(problem.likelihood, Bernoulli):
        raise ValueError("method='ep' is for two classes; use method='variational'")
    problem.refuse_known_noise()
    (data, topped_up), every = _learning_rows(problem), problem.rows.conditioning.padded()
    # A label or a count says less than a measurement, so fewer points hold what the rows know.
    most = 128 if problem.likelihood.discrete else 256
    count = _affordable(problem, len(data), _LEARNING_WORK, most)
    final = _affordable(problem, len(every), _FINAL_WORK, 4 * most)
    if len(every) <= 2 * count and not _gains_from_screening(problem):
        count = final  # A second stage would take longer to compile than it saves.
    job = f"method={method!r} on {len(problem.data):,} rows"
    require_memory(6 * final * (len(every) + final * problem.likelihood.latents), job, "'svgp'")

    problem.progress.stage = "Learning the parameters"
    settled = trained = _learn(problem, data, count, ep)
    if _gains_from_screening(problem):
        model = _with_kernel(trained.parameters, screened_kernel(problem, trained.swept.posterior))
        settled = trained = _train(problem, _with_points(problem, model, final, data), data)
        count = final
    other_rows = len(problem.data) > LEARNING_ROWS or problem.rows.differ
    if other_rows or final > count:
        problem.progress.stage, model = "Conditioning on all rows", trained.parameters
        if other_rows:
            model = replace(model, sites=_sites_for(trained.swept.posterior, every))
        if topped_up:  # The classes' true shares call for another mean, and nothing else.
            model = _with_kernel(model, fix(model.latents[0].kernel))
        model = _with_points(problem, model, final, data if topped_up else every)
        settled = _train(problem, model, every, learn=topped_up)
    counted = trained if problem.rows.differ and len(problem.data) <= LEARNING_ROWS else settled
    return problem.result(method, reason, settled.swept.posterior, trained, counted.swept.objective)
