"""Building and fitting the deep GP."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stratagp import means
from stratagp.estimators.fitting.collapsed import fit_mean_field
from stratagp.estimators.fitting.methods import fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem, require_memory
from stratagp.estimators.fitting.variational import output_layer, train
from stratagp.kernels import Kernel, Matern12, Matern52
from stratagp.layers import InducingPoints, SparseLayer
from stratagp.models import DeepGP
from stratagp.parameters import Gaussian, Parameter
from stratagp.parts import spread
from stratagp.training import Minibatch

MAX_WIDTH = 30
_REACH = 0.4
_FEWEST_ROWS = 50  # With fewer, no lead in the bound is worth trusting.
_ROWS_A_SLOPE = 30  # Slopes have no prior, so each needs this many rows before it is learned.


def hidden_kernel(inputs: int) -> Kernel:
    """In one or two dimensions depth is for jumps, whose place a rough warp leaves open."""
    return Matern12() if inputs <= 2 else Matern52()


@dataclass(frozen=True)
class Architecture:
    depth: int
    width: int | None
    input_skip: bool
    first_kernel: Kernel | None
    inference: str

    @staticmethod
    def of(settings: Any) -> "Architecture":
        return Architecture(
            settings.depth,
            settings.width,
            bool(settings.input_skip),
            settings.kernel,
            getattr(settings, "inference", "doubly_stochastic"),
        )


def build_deep(problem: Problem, plan: Architecture) -> DeepGP:
    """A deep GP that starts near a shallow one: each hidden layer passes its input on.

    The first layer reads the user's units, with the user's kernel, and standardises its output.
    """
    X = inputs = problem.data.X
    width = plan.width or min(X.shape[1], MAX_WIDTH)
    count = problem.n_inducing or min(128, 64 * X.shape[1])
    require_memory(40 * plan.depth * count**2, f"a deep GP with {count:,} inducing points", "fewer")
    scales, kernel, layers = replace(problem.scales, reach=_REACH), plan.first_kernel, []
    for _ in range(plan.depth - 1):
        mean = means.Linear.projection(inputs, width, spread(inputs))
        hidden = (inputs - mean.centre) @ mean.slope
        if len(X) >= _ROWS_A_SLOPE * mean.slope.size:
            mean = replace(mean, slope=Parameter(mean.slope, unit=1 / spread(inputs)[:, None]))
        inducing = InducingPoints.among(inputs, count, seed=problem.seed)
        # One covariance for all columns halves a step's cost. Natural steps are left to the top
        # layer: here one unlucky draw can throw them far off.
        q = Gaussian.standard(len(inducing.Z.value), width, std=0.01, shared=True, natural=False)
        kernel = (kernel or hidden_kernel(inputs.shape[1])).initialise(
            replace(scales, variance=1.0)
        )
        layers.append(SparseLayer(kernel, inducing, q, mean, Parameter(np.full(width, 0.5))))
        inputs = np.hstack([hidden, X]) if plan.input_skip else hidden
        counted = inputs[problem.counted]
        scales, kernel = replace(scales, X=counted, columns=None), None
    inducing = InducingPoints.among(inputs, count, seed=problem.seed)
    layers.append(output_layer(problem, scales, inducing, kernel or Matern52()))
    return DeepGP(tuple(layers), problem.likelihood.initialise(scales), plan.input_skip)


def fit_doubly_stochastic(problem: Problem, plan: Architecture) -> Fit:
    model = build_deep(problem, plan)
    first = getattr(model.layers[0], "layers", model.layers)[0]
    rows, count = len(problem.data), len(first.q.mean.value)
    batch_size = 1024 if rows > 20_000 else 512
    # The ceiling is a fixed amount of arithmetic, so cheap steps may be many.
    steps = int(np.clip(5e10 / (count**2 * (min(rows, batch_size) + 4 * count)), 1000, 5000))
    trainer = Minibatch(batch_size, rate=0.03, max_steps=problem.max_iter or steps)
    reason = f"{plan.depth} layers, {count} inducing points each"
    return train(problem, model, trainer, "doubly_stochastic", reason)


def _fit_mean_field(problem: Problem, plan: Architecture) -> Fit:
    if plan.input_skip or plan.depth < 2:
        raise ValueError("inference='mean_field' needs a depth of 2 or more, and no input_skip")
    first = plan.first_kernel or hidden_kernel(problem.data.X.shape[1])
    return fit_mean_field(problem, plan.depth, plan.width, first)


INFERENCES = {"doubly_stochastic": fit_doubly_stochastic, "mean_field": _fit_mean_field}


def needed_lead(rows: int) -> float:
    """Nats a row by which the deep bound must lead; on few rows bounds foretell scores poorly."""
    return 5 / rows**0.5 - 0.04


def fit_deep(problem: Problem, plan: Architecture, fallback: bool) -> Fit:
    """The deep fit; with `fallback`, the one-layer fit unless depth clearly helps."""
    problem.refuse_known_noise()
    rows = len(problem.data)
    if not fallback:
        return INFERENCES[plan.inference](problem, plan)
    shallow = fit_shallow(problem, local=True)
    if rows < _FEWEST_ROWS or problem.progress.interrupted:
        why = "interrupted" if problem.progress.interrupted else f"under {_FEWEST_ROWS} rows"
        return replace(shallow, reason=f"one layer was kept: {why}")
    deep = INFERENCES[plan.inference](problem, plan)
    lead = (deep.objective - shallow.objective) / problem.data.weights.sum()
    if lead >= needed_lead(rows):
        return replace(deep, reason=f"{deep.reason}; bound {lead:+.3f} a row against one layer")
    needed = f"bound {lead:+.3f} a row against it, where {needed_lead(rows):+.3f} is needed"
    status = "interrupted" if problem.progress.interrupted else shallow.status
    return replace(shallow, reason=f"one layer was kept: the deep GP's {needed}", status=status)
