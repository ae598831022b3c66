"""Fitting SVGP, and the training that it shares with the deep GP."""

from dataclasses import replace
from typing import Any

from stratagp.estimators.fitting.problem import Fit, Problem, require_memory
from stratagp.layers import InducingPoints, SparseLayer
from stratagp.models import SVGP, Model
from stratagp.parameters import Gaussian, fix
from stratagp.training import Minibatch


def refuse_known_noise(problem: Problem) -> None:
    if problem.data.noise.any():
        raise ValueError(
            "noise_variance needs GPRegressor with Gaussian noise and method 'exact' or 'sparse'; "
            "elsewhere give noisier rows a smaller sample_weight"
        )


def train(problem: Problem, model: Model, trainer: Minibatch, method: str, reason: str) -> Fit:
    problem.progress.stage = f"Fitting the {method.replace('_', ' ')} GP"
    settings: dict[str, Any] = {"seed": problem.seed, "progress": problem.progress}
    trained = trainer.fit(Model.loss, model, problem.data, **settings)
    model = trained.parameters
    if problem.rows.differ:
        # Copies and heavy rows have counted once so far; now they pull q(u) with their full weight.
        brief, held = replace(trainer, max_steps=300), fix(model, ["global"])
        model = brief.fit(Model.loss, held, problem.rows.conditioning, **settings).parameters
    return problem.result(method, reason, model.condition(problem.data.padded()), trained)


def fit_svgp(problem: Problem, reason: str) -> Fit:
    refuse_known_noise(problem)
    count = problem.n_inducing or 256
    require_memory(40 * count**2, f"SVGP with {count:,} inducing points", "fewer of them")
    kernel, mean, likelihood = problem.start(reach=0.5)
    inducing = InducingPoints.among(problem.data.X, count, seed=problem.seed)
    q = Gaussian.standard(len(inducing.Z.value), likelihood.latents)
    model = SVGP(SparseLayer(kernel, inducing, q, mean), likelihood)
    trainer = Minibatch(rate=0.03, max_steps=problem.max_iter or 3000)
    return train(problem, model, trainer, "svgp", reason)
