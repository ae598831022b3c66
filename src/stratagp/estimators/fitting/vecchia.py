"""Fitting Vecchia's approximation: parameters and neighbours in turn, since each sets the other."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from stratagp.data import Data
from stratagp.estimators.fitting.problem import Fit, Problem, prior_of
from stratagp.kernels import Matern12
from stratagp.layers import Networks, Neural
from stratagp.likelihoods import Gaussian, Heteroscedastic
from stratagp.models import Model, VecchiaGP, VecchiaPosterior
from stratagp.models.shallow.vecchia import (
    FEW_REPLICATES,
    LocalScale,
    coordinates,
    gathered,
    replicates,
)
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.memory import require_memory
from stratagp.numerics.neighbours import earlier_rows, other_rows
from stratagp.numerics.scope import one_blas_thread
from stratagp.parameters import log_prior, unwrap
from stratagp.parts import positive
from stratagp.training import Minibatch, Trained, quasi_newton

LEARNING_ROWS = 4096  # whose conditionals are added up; their neighbours come from all rows
NEIGHBOURS = 20, 64  # while learning, and in a prediction
_ROUNDS = 5


def _learn(problem: Problem, loo: bool) -> Trained[VecchiaGP]:
    rng = np.random.default_rng(problem.seed)
    order = rng.permutation(len(problem.data))
    if (problem.n_neighbours or 0) < len(order) - 1:  # Replicates must leave room for other inputs.
        site = pd.Series(replicates(problem.data.X)[order])
        order = order[site.groupby(site).cumcount() < FEW_REPLICATES]
    data, rows = problem.data.take(order), len(order)
    chosen = rng.permutation(rows)[:LEARNING_ROWS]
    count, search = (
        min(problem.n_neighbours or NEIGHBOURS[0], rows),
        other_rows if loo else earlier_rows,
    )
    require_memory(4 * len(chosen) * count * (data.X.shape[1] + count), "these neighbours", "fewer")
    settings: dict[str, Any] = {"max_steps": problem.max_iter or 30, "progress": problem.progress}
    # With every earlier row as a neighbour the evidence is exact, and worth finding precisely.
    settings["tolerance"] = 1e-4 if rows <= 512 else 2e-3
    model, steps, before = VecchiaGP(*problem.start()), 0, np.inf
    for _ in range(_ROUNDS):
        points = coordinates(unwrap(model.kernel), data.X, data.X)
        near = gathered(data, np.column_stack([search(points, chosen, count), chosen]))
        trained = quasi_newton(Model.loss, model, near.padded(), rows=len(chosen), **settings)
        model, steps = trained.parameters, steps + trained.steps
        if before - trained.loss < 0.01 * len(chosen) or problem.progress.interrupted:
            break
        before = trained.loss
    prior = -prior_of(model)
    scaled = (trained.loss - prior) * problem.data.weights.sum() / data.weights[
        chosen
    ].sum() + prior
    return replace(trained, loss=scaled, steps=steps)


def checked_rows(problem: Problem, posterior: VecchiaPosterior) -> np.ndarray:
    return np.random.default_rng(problem.seed).permutation(len(posterior.rows.data))[:LEARNING_ROWS]


def left_out(posterior: VecchiaPosterior, chosen: np.ndarray) -> tuple[np.ndarray, ...]:
    """Error, variance and neighbours' squares of chosen training rows, each given the others."""
    rows, noise = posterior.rows, posterior.model.likelihood
    points = coordinates(rows.metric, rows.data.X, rows.data.X)
    numbers, own = other_rows(points, chosen, rows.count), rows.data.take(chosen)

    def chunk(X: np.ndarray, numbers: np.ndarray) -> Any:
        return posterior.at(X, numbers).conditionals(X)

    with one_blas_thread:
        mean, variance, squares = map_rows(chunk, own.X, numbers, numbers_a_row=rows.count**2 // 8)
    variance += ((noise.variance + own.noise) / own.weights)[:, 0]
    return np.asarray(noise.targets(own))[:, 0] - mean, variance, squares


def _scale_loss(scale: LocalScale, data: Data, key: None = None) -> Any:
    factor = unwrap(scale).factor(data.X)[:, None]
    return jnp.sum(data.weights * (jnp.log(factor) + data.y / factor)) / 2 - log_prior(scale)


def with_local_scale(problem: Problem, posterior: VecchiaPosterior) -> VecchiaPosterior:
    error, variance, squares = left_out(posterior, checked_rows(problem, posterior))
    start, data = (
        LocalScale(*map(positive, (5.0, 5.0, 10.0))),
        Data.of(squares, error**2 / variance),
    )
    scale = quasi_newton(_scale_loss, start, data.padded(), progress=problem.progress).parameters
    return replace(posterior, scale=unwrap(scale), likelihood=Heteroscedastic(0.0))


def neural_kernel(problem: Problem) -> Neural:
    """A kernel that also sees what networks, trained on these rows, predict."""
    data, scales = problem.data, problem.scales
    data = replace(data, y=(data.y - scales.location) / np.sqrt(scales.variance))
    problem.progress.stage = "Training a neural warp"
    trainer = Minibatch(256, rate=0.01, tolerance=0.0, max_steps=problem.max_iter or 8000)
    settings: dict[str, Any] = {"seed": problem.seed, "progress": problem.progress}
    trained = trainer.fit(Networks.loss, Networks.start(scales.X, problem.seed), data, **settings)
    return Neural(unwrap(trained.parameters))


def fit_vecchia(problem: Problem, reason: str, *, loo: bool = False) -> Fit:
    varying = type(problem.likelihood) is Heteroscedastic
    if varying:
        problem.refuse_known_noise()
        problem = replace(problem, likelihood=Gaussian())
    problem.require_gaussian("vecchia")
    problem.progress.stage = "Fitting to nearest neighbours"
    # Near neighbours resolve roughness that no other method sees, so a rough kernel is tried too.
    kernels = [problem.kernel, *[Matern12()] * problem.any_kernel]
    jobs = (delayed(_learn)(replace(problem, kernel=kernel), loo) for kernel in kernels)
    trained = min(Parallel(len(kernels), require="sharedmem")(jobs), key=lambda each: each.loss)
    count = problem.n_neighbours or NEIGHBOURS[1]
    posterior = trained.parameters.condition(problem.rows.conditioning, count)
    if varying:
        posterior = with_local_scale(problem, posterior)
    reason += f"; {posterior.rows.count} neighbours" + "; leave-one-out" * loo
    return problem.result("vecchia", reason, posterior, trained)
