"""Fitting SVGP, and the training that it shares with the deep GP."""

from dataclasses import replace
from typing import Any

from stratagp.estimators.fitting.problem import Fit, Problem, require_memory
from stratagp.kernels import Kernel
from stratagp.layers import InducingPoints, SparseLayer, side_by_side
from stratagp.models import SVGP, Model
from stratagp.parameters import Gaussian, fix
from stratagp.parts import Scales
from stratagp.training import Minibatch


def output_layer(
    problem: Problem, scales: Scales, inducing: InducingPoints, kernel: Kernel | None = None
) -> Any:
    """The layer that feeds the likelihood, at its prior."""
    size = len(inducing.Z.value)
    # Many classes share one covariance, which makes a step cost little more than for one.
    return side_by_side(
        [
            SparseLayer(
                kernel, inducing, Gaussian.standard(size, outputs, shared=outputs > 4), mean
            )
            for kernel, mean, outputs in problem.latent_priors(scales, kernel)
        ]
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
    problem.refuse_known_noise()
    count = problem.n_inducing or 256
    require_memory(40 * count**2, f"SVGP with {count:,} inducing points", "fewer of them")
    inducing = InducingPoints.among(problem.data.X, count, seed=problem.seed)
    layer = output_layer(problem, replace(problem.scales, reach=0.5), inducing)
    model = SVGP(layer, problem.likelihood.initialise(problem.scales))
    trainer = Minibatch(rate=0.03, max_steps=problem.max_iter or 3000)
    return train(problem, model, trainer, "svgp", reason)
