"""Fitting the exact GP: many cheap evaluations on a subset, then a few on all rows."""

from dataclasses import replace

import numpy as np

from stratagp.data import Data
from stratagp.estimators.fitting.problem import Fit, Problem, require_memory
from stratagp.likelihoods import Gaussian
from stratagp.models import ExactGP
from stratagp.models.shallow.exact_tiles import TILE, TiledEvidence
from stratagp.parameters import free_parameters, move
from stratagp.training import FitError, Trained, descend

TOLERANCE = 1e-4


def _starts(problem: Problem) -> list[ExactGP]:
    """Lengthscales from the width of the data down to a few spacings between rows.

    From a long start alone, fine structure passes for noise. Rows are only dense enough to hold
    such structure in a few dimensions, so wide tables get one start.
    """
    rows, width = problem.data.X.shape
    rungs = max(1, int(np.log(rows ** (1 / width)) / np.log(4)))
    if not isinstance(problem.likelihood, Gaussian):
        problem = replace(problem, likelihood=Gaussian())
    return [ExactGP(*problem.start(4.0**-rung)) for rung in range(rungs)]


def _best(problem: Problem, data: Data, starts: list[ExactGP], **settings: float) -> list[Trained]:
    """Train from each start that has a finite loss; the best result comes first."""
    evidence, results = TiledEvidence(data), []
    for start in starts:
        try:
            evaluate, rows = evidence.evaluator(start), data.weights.sum()
            results.append(descend(evaluate, start, rows, progress=problem.progress, **settings))
        except FitError:
            continue
    if not results:
        raise FitError
    return sorted(results, key=lambda trained: trained.loss)


def reined_in(trained: ExactGP, start: ExactGP) -> ExactGP:
    """A model from fewer rows, with no parameter more than two steps above its default start.

    A lengthscale that has run far out has no slope left by which more rows could bring it back.
    """
    pairs = zip(free_parameters(start), free_parameters(trained), strict=True)
    steps = [np.ravel(before.step_to(after.value)) for before, after in pairs]
    return move(start, np.minimum(np.concatenate([[], *steps]), 2.0))


def learn_exact(problem: Problem, rows: int, tolerance: float = TOLERANCE) -> Trained[ExactGP]:
    """Parameters of the exact GP with Gaussian noise on up to `rows` of the rows."""
    data, starts = problem.subset(rows), _starts(problem)
    limit = problem.max_iter or 500
    if len(data) > 2 * TILE:
        problem.progress.stage = "Starting on a subset"
        few = problem.subset(TILE * max(1, len(data) // (4 * TILE)))
        rough = _best(problem, few, starts, tolerance=1e-3, max_steps=limit)[0].parameters
        # A subset can miss fine structure altogether, so the short starts get a second hearing.
        starts = [reined_in(rough, starts[0]), *starts[1:]]
        if len(starts) > 1:
            starts = [_best(problem, data, starts, max_steps=1)[0].parameters]
    problem.progress.stage = "Fitting the exact GP"
    return _best(problem, data, starts, tolerance=tolerance, max_steps=limit)[0]


def fit_exact(problem: Problem, reason: str) -> Fit:
    problem.require_gaussian("exact")
    rows = len(problem.data)
    require_memory(4 * rows**2, f"the exact GP on {rows:,} rows", "method='sparse'")
    trained = learn_exact(problem, rows)
    posterior = TiledEvidence(problem.rows.conditioning).condition(trained.parameters)
    return replace(problem.result("exact", reason, posterior, trained), origin=problem.rows.origin)
