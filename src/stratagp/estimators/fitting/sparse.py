"""Fitting the collapsed sparse GP."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from stratagp.data import Data
from stratagp.estimators.fitting.exact import learn_roughly
from stratagp.estimators.fitting.problem import Fit, Problem, require_memory
from stratagp.layers import InducingPoints, Statistics
from stratagp.models import Model, Posterior, SparseGP
from stratagp.numerics.chunks import padded_size
from stratagp.numerics.scope import one_blas_thread, to_numpy
from stratagp.parameters import fix, unwrap
from stratagp.training import quasi_newton

LEARNED_POINTS = 512
_SLAB = 8192  # rows
_ROWS_A_POINT = 24  # More rows than this hardly move the parameters.


def _condition(model: SparseGP, data: Data) -> tuple[Posterior, Any]:
    """The posterior and its bound. Rows go a slab at a time, so no copy of them all is made."""
    size = min(_SLAB, padded_size(len(data)))
    slabs = (data.take(slice(at, at + size)).padded(size) for at in range(0, len(data), size))
    with one_blas_thread:
        total = functools.reduce(Statistics.plus, map(to_numpy, map(model.statistics, slabs)))
        return model.conclude(total, data.take(slice(1)))


def fit_sparse(problem: Problem, reason: str) -> Fit:
    """Learn parameters and inducing points on a subset, then condition on all rows."""
    problem.require_gaussian("sparse")
    count = problem.n_inducing or LEARNED_POINTS
    require_memory(30 * count**2, f"a sparse GP with {count:,} inducing points", "fewer of them")
    start, data = learn_roughly(problem, 1024), problem.subset(_ROWS_A_POINT * max(count, 512))

    def place(model: Any, seed: int) -> InducingPoints:
        relevance = problem.relevance(unwrap(model.kernel))
        return InducingPoints.among(problem.data.X, count, relevance, seed)

    inducing = place(start, problem.seed)
    # With a point at every input the bound is exact, and moving them can only lose.
    complete = len(inducing.Z.value) < count or count >= len(problem.data)
    model: Any = SparseGP(
        fix(inducing) if complete else inducing, start.kernel, start.mean, start.likelihood
    )
    problem.progress.stage = "Fitting the sparse GP"
    settings = {"tolerance": 1e-4 if complete else 2e-3, "max_steps": problem.max_iter or 100}
    trained = quasi_newton(Model.loss, model, data.padded(), progress=problem.progress, **settings)
    model = trained.parameters
    if problem.n_inducing is None and not complete:
        # Twice the points cost one pass here, where learning them would cost dozens.
        Z = np.vstack([unwrap(each.Z) for each in (model.inducing, place(model, problem.seed + 1))])
        model = replace(model, inducing=InducingPoints(Z))
    posterior, objective = _condition(model, problem.data)
    if problem.rows.differ:
        posterior = _condition(model, problem.rows.conditioning)[0]
    return problem.result("sparse", reason, posterior, trained, objective)
