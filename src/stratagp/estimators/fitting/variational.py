"""Fitting SVGP, and the training that it shares with the deep GP."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx

from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.kernels import Kernel
from stratagp.layers import Convolutional, InducingPoints, SparseLayer, side_by_side
from stratagp.layers.patches import inducing_for
from stratagp.models import SVGP, Model
from stratagp.numerics.memory import require_memory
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


def train(
    problem: Problem,
    model: Model,
    trainer: Minibatch,
    method: str,
    reason: str,
    belief: Callable[[Any], Any] | None = None,
) -> Fit:
    """`belief` finds the last layer's q(u), where that may not take natural steps."""
    problem.progress.stage = f"Fitting the {method.replace('_', ' ')} GP"
    settings: dict[str, Any] = {"seed": problem.seed, "progress": problem.progress}
    trained = trainer.fit(Model.loss, model, problem.data, **settings)
    model = trained.parameters
    if problem.rows.differ:
        # Copies and heavy rows have counted once so far; now they pull q(u) with their full weight.
        brief, held = replace(trainer, max_steps=300), fix(model, ["global"])
        held = eqx.tree_at(belief, held, belief(model)) if belief else held
        model = brief.fit(Model.loss, held, problem.rows.conditioning, **settings).parameters
    return problem.result(method, reason, model.condition(problem.data.padded()), trained)


def fit_svgp(problem: Problem, reason: str) -> Fit:
    problem.refuse_known_noise()
    images = isinstance(problem.kernel, Convolutional)
    count = problem.n_inducing or (512 if images else 256)
    require_memory(40 * count**2, f"SVGP with {count:,} inducing points", "fewer of them")
    scales = replace(problem.scales, reach=0.5)
    inducing = inducing_for(problem.kernel.initialise(scales), problem.data.X, count, problem.seed)
    model = SVGP(
        output_layer(problem, scales, inducing), problem.likelihood.initialise(problem.scales)
    )
    trainer = Minibatch(rate=0.03, max_steps=problem.max_iter or 3000)
    if images:  # Each costs as much as many rows, and small batches need short natural steps.
        trainer = replace(trainer, batch_size=64, natural_rate=0.03)
    return train(problem, model, trainer, "svgp", reason)
