"""Fitting the collapsed sparse GP."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from stratagp.data import Data
from stratagp.estimators.fitting.exact import learn_roughly
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.layers import InducingPoints, Statistics
from stratagp.models import Model, Posterior, SparseGP
from stratagp.numerics.chunks import padded_size
from stratagp.numerics.memory import require_memory
from stratagp.numerics.scope import one_blas_thread, to_numpy
from stratagp.parameters import move, step_limits, unwrap
from stratagp.training import Progress, Streamed, Trained, quasi_newton
from stratagp.training.journal import Journal
from stratagp.training.quasi_newton import loss_and_gradient
from stratagp.training.shards import Shards, over_slabs

LEARNED_POINTS = 512
_ROWS_A_POINT = 24  # the fewest from which parameters and points are learned
_LEARNING_SHARE = 1 / 200  # of all rows, which costs about as much as the last pass over them


def slab_size(rows: int) -> int:
    return min(8192 if jax.default_backend() == "cpu" else 131_072, padded_size(rows))


def in_slabs(data: Data, size: int) -> Iterator[Data]:
    return (data.take(slice(at, at + size)).padded(size) for at in range(0, len(data), size))


def condition_sparse(
    model: SparseGP, data: Data, progress: Progress | None = None
) -> tuple[Posterior, Any]:
    """The posterior and its bound. Rows go a slab at a time, so no copy of them all is made."""
    slabs = Streamed(lambda: ([slab] for slab in in_slabs(data, slab_size(len(data)))))
    quiet = Progress()  # This last pass is finished even after Ctrl-C.
    quiet.journal = progress.journal if progress else Journal()
    return condition_on_shards(model, slabs, data.take(slice(1)), quiet, quiet.journal.key(data))


def condition_on_shards(
    model: SparseGP, shards: Shards, like: Data, progress: Progress, job: Any
) -> tuple[Posterior, Any]:
    """The same for pieces that are lists of slabs. `job` identifies their rows."""
    shared, form = (SparseGP.statistics, to_numpy(model)), Statistics._make([0, 0, 0])
    total = shards.resumable_total(progress, job, form, over_slabs, *shared)
    with one_blas_thread:
        return model.conclude(total, like)


def concluded(problem: Problem, model: SparseGP, trained: Trained, method: str, reason: str) -> Fit:
    if problem.beyond:
        return problem.beyond.concluded(problem, model, trained, method, reason)
    posterior, objective = condition_sparse(model, problem.data, problem.progress)
    if problem.rows.differ:
        posterior = condition_sparse(model, problem.rows.conditioning, problem.progress)[0]
    return problem.result(method, reason, posterior, trained, objective)


def with_enough_noise(model: SparseGP, data: Data) -> SparseGP:
    """Raise an exact GP's noise by what the inducing points leave unexplained.

    The loss is about (n/2) ln σ² + c/σ², so its slope g in ln σ² puts the optimum at σ²(1 − 2g/n).
    """
    model, limits = to_numpy(model), step_limits(model)
    if model.likelihood.variance.fixed:
        return model
    # The likelihood's parameters come last, and the noise is the first of them.
    steps, noises = np.zeros(limits.shape[1]), model.likelihood.variance.value.size
    at = np.arange(noises) - step_limits(model.likelihood).shape[1]
    with one_blas_thread:
        slope = np.asarray(loss_and_gradient(Model.loss, steps, model, data)[1])[at]
    rows = data.weights.sum() / noises
    steps[at] = np.minimum(np.log(np.fmax(1 - 2 * slope / rows, 1)), limits[1, at])
    return move(model, steps)


def learning_rows(problem: Problem) -> int:
    rows = problem.beyond.rows if problem.beyond else len(problem.data)
    points = max(problem.n_inducing or 0, LEARNED_POINTS)
    return max(_ROWS_A_POINT * points, int(_LEARNING_SHARE * rows))


def fit_sparse(problem: Problem, reason: str) -> Fit:
    """Learn parameters and inducing points on a subset, then condition on all rows."""
    problem.require_gaussian("sparse")
    count = problem.n_inducing or LEARNED_POINTS
    require_memory(30 * count**2, f"a sparse GP with {count:,} inducing points", "fewer of them")
    start, data = learn_roughly(problem, 1024), problem.subset(learning_rows(problem)).padded()

    def place(model: Any, seed: int) -> InducingPoints:
        relevance = problem.relevance(unwrap(model.kernel))
        return InducingPoints.among(problem.data.X, count, relevance, seed)

    def with_points(model: Any, slack: float) -> SparseGP:
        # Held by bounds and not by `fixed`, so that both stages share one compilation.
        points = InducingPoints(replace(Z, bounds=(Z.value - slack, Z.value + slack)))
        return SparseGP(points, model.kernel, model.mean, model.likelihood)

    problem.progress.stage = "Fitting the sparse GP"
    settings: dict[str, Any] = {"max_steps": problem.max_iter or 60, "progress": problem.progress}
    train: Any = functools.partial(quasi_newton, Model.loss, data=data, **settings)
    Z = place(start, problem.seed).Z
    # With a point at every input the bound is exact, and moving them can only lose.
    complete = len(Z.value) < count or count >= len(problem.data)
    # The points are held at first: at low noise their slopes are so steep that nothing else moves.
    trained = train(
        with_enough_noise(with_points(start, 0.0), data), tolerance=1e-4 if complete else 0.02
    )
    if not complete:
        trained = train(with_points(trained.parameters, np.inf), tolerance=2e-3)
    model: Any = trained.parameters
    if problem.beyond:
        model = problem.beyond.refined(problem, model)
    if problem.n_inducing is None and not complete:
        # Twice the points cost one pass here, where learning them would cost dozens.
        Z = np.vstack([unwrap(each.Z) for each in (model.inducing, place(model, problem.seed + 1))])
        model = replace(model, inducing=InducingPoints(Z))
    return concluded(problem, model, trained, "sparse", reason)
