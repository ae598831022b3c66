"""Building and fitting the doubly stochastic deep GP."""

from dataclasses import dataclass, replace

import numpy as np

from stratagp import means
from stratagp.estimators.fitting.problem import Fit, Problem, require_memory
from stratagp.estimators.fitting.variational import train
from stratagp.kernels import Kernel, Matern12, Matern52
from stratagp.layers import InducingPoints, SparseLayer
from stratagp.models import DeepGP
from stratagp.parameters import Gaussian, Parameter
from stratagp.parts import spread
from stratagp.training import Minibatch

MAX_WIDTH = 30
_REACH = 0.4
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
    kernel, inducing = kernel or Matern52(), InducingPoints.among(inputs, count, seed=problem.seed)
    q = Gaussian.standard(len(inducing.Z.value), problem.likelihood.latents)
    layers.append(
        SparseLayer(kernel.initialise(scales), inducing, q, problem.mean.initialise(scales))
    )
    return DeepGP(tuple(layers), problem.likelihood.initialise(scales), plan.input_skip)


def fit_doubly_stochastic(problem: Problem, plan: Architecture) -> Fit:
    model = build_deep(problem, plan)
    rows, count = len(problem.data), len(model.layers[0].q.mean.value)
    batch_size = 1024 if rows > 20_000 else 512
    # The ceiling is a fixed amount of arithmetic, so cheap steps may be many.
    steps = int(np.clip(5e10 / (count**2 * (min(rows, batch_size) + 4 * count)), 1000, 5000))
    trainer = Minibatch(batch_size, rate=0.03, max_steps=problem.max_iter or steps)
    reason = f"{plan.depth} layers, {count} inducing points each"
    return train(problem, model, trainer, "doubly_stochastic", reason)
