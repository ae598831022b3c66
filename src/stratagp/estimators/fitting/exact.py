"""Fitting the exact GP: from several starts on few rows, and from a subset's optimum on many."""

import contextlib
from dataclasses import replace
from typing import Any

import equinox as eqx
import numpy as np

from stratagp.data import Data
from stratagp.estimators.fitting.problem import Fit, Problem, distinct
from stratagp.kernels import Sum
from stratagp.models import ExactGP
from stratagp.models.shallow.exact_tiles import evidence_of
from stratagp.numerics.memory import require_memory
from stratagp.parameters import free_parameters, move
from stratagp.training import FitError, Trained, descend

_SEARCH_ROWS = 1024  # Up to here, every start is trained on all rows.
_TIE = 4.0  # nats of evidence within which two optima count as equally probable


def starting_points(problem: Problem) -> list[ExactGP]:
    """The default start; then shorter lengthscales, and much less noise.

    The evidence often has a smooth, noisy optimum beside a detailed, quiet one. Lengthscales go
    down to a few spacings between rows, which are only dense enough for that in few dimensions.
    """
    starts = [ExactGP(*problem.start(reach)) for reach in problem.reaches(len(problem.data))]
    if isinstance(problem.kernel, Sum):  # One term of a sum is often a slow trend.
        starts.append(ExactGP(*problem.start(4.0)))
    noise = starts[0].likelihood.variance
    if not noise.fixed:
        lower = noise.moved(np.maximum(-5.0, noise.step_limits()[0]))
        starts.append(eqx.tree_at(lambda model: model.likelihood.variance, starts[0], lower))
    return distinct(starts)


def _best(problem: Problem, data: Data, starts: list[ExactGP], **settings: Any) -> Trained[ExactGP]:
    """Train from each start. Leave-one-out prediction decides where the evidence cannot."""
    evidence, results = evidence_of(data), []
    settings = {"max_steps": problem.max_iter or 500, "progress": problem.progress, **settings}
    for start in starts:
        with contextlib.suppress(FitError):
            results.append(
                descend(evidence.evaluator(start), start, data.weights.sum(), **settings)
            )
    if not results:
        raise FitError
    lowest = min(trained.loss for trained in results)
    tied = [trained for trained in results if trained.loss <= lowest + _TIE]
    if len(tied) == 1:
        return tied[0]
    # A later start must win by a nat, so that rounding never picks among copies of one optimum.
    scores = [evidence.leave_one_out_loss(trained.parameters) for trained in tied]
    return next(each for each, score in zip(tied, scores, strict=True) if score <= min(scores) + 1)


def learn_roughly(problem: Problem, rows: int) -> ExactGP:
    """Parameters from a subset of `rows` rows, as the start of a fit to many more."""
    problem.progress.stage = "Starting on a subset"
    starts = starting_points(problem)
    trained = _best(problem, problem.subset(rows), starts, tolerance=1e-3).parameters
    # A lengthscale that has run far out has no slope left by which more rows could bring it back.
    pairs = zip(free_parameters(starts[0]), free_parameters(trained), strict=True)
    rough = move(starts[0], [np.minimum(a.step_to(b.value), 2.0) for a, b in pairs])
    if len(starts) <= 2:
        return rough
    # A subset can miss fine structure altogether, so the short starts get a second hearing.
    return _best(problem, problem.subset(4 * rows), [rough, *starts[1:]], max_steps=1).parameters


def fit_exact(problem: Problem, reason: str) -> Fit:
    problem.require_gaussian("exact")
    rows = len(problem.data)
    require_memory(4 * rows**2, f"the exact GP on {rows:,} rows", "method='sparse'")
    starts = (
        starting_points(problem)
        if rows <= _SEARCH_ROWS
        else [learn_roughly(problem, max(512, rows // 4))]
    )
    problem.progress.stage = "Fitting the exact GP"
    trained = _best(problem, problem.data, starts)
    posterior = evidence_of(problem.rows.conditioning).condition(trained.parameters)
    return replace(problem.result("exact", reason, posterior, trained), origin=problem.rows.origin)
