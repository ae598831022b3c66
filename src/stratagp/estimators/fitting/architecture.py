"""The layers that every inference for the deep GP starts from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stratagp import means
from stratagp.estimators.fitting.problem import Problem
from stratagp.estimators.fitting.variational import output_layer
from stratagp.kernels import Kernel, Matern12, Matern52
from stratagp.layers import InducingPoints, LatentInputs, SparseLayer
from stratagp.layers.patches import inducing_for
from stratagp.likelihoods import Likelihood
from stratagp.models import DeepGP
from stratagp.numerics.memory import require_memory
from stratagp.parameters import Gaussian, Parameter
from stratagp.parts import spread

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
    inference: str
    later_kernel: Kernel | None = None
    likelihood: Likelihood | None = None  # in place of the problem's
    latent_inputs: int = 0  # They join the input of the last layer.

    @staticmethod
    def of(settings: Any) -> "Architecture":
        return Architecture(
            settings.depth,
            settings.width,
            bool(settings.input_skip),
            settings.kernel,
            getattr(settings, "inference", "doubly_stochastic"),
        )


def inducing_count(problem: Problem) -> int:
    return problem.n_inducing or min(128, 64 * problem.data.X.shape[1])


def build_deep(problem: Problem, plan: Architecture) -> DeepGP:
    """A deep GP that starts near a shallow one: each hidden layer passes its input on.

    The first layer reads the user's units, with the user's kernel, and standardises its output.
    """
    X = inputs = problem.data.X
    width, count = plan.width or min(X.shape[1], MAX_WIDTH), inducing_count(problem)
    require_memory(40 * plan.depth * count**2, f"a deep GP with {count:,} inducing points", "fewer")
    scales, kernel = replace(problem.scales, reach=_REACH), plan.first_kernel
    layers: list[Any] = []

    def follow(layer: Any, outputs: np.ndarray) -> Any:
        layers.append(layer)
        following = np.hstack([outputs, X]) if plan.input_skip else outputs
        return following, replace(scales, X=following[problem.counted], columns=None)

    for _ in range(plan.depth - 1):
        mean = means.Linear.projection(inputs, width, spread(inputs))
        hidden = (inputs - mean.centre) @ mean.slope
        # A direction in which the inputs hardly vary would start the next lengthscale near zero.
        hidden *= hidden.std(axis=0) > 0.05
        if len(X) >= _ROWS_A_SLOPE * mean.slope.size:
            mean = replace(mean, slope=Parameter(mean.slope, unit=1 / spread(inputs)[:, None]))
        kernel = (kernel or hidden_kernel(inputs.shape[1])).initialise(
            replace(scales, variance=1.0)
        )
        inducing = inducing_for(kernel, inputs, count, problem.seed)
        # One covariance for all columns halves a step's cost. Natural steps are left to the top
        # layer: here one unlucky draw can throw them far off.
        q = Gaussian.standard(len(inducing.Z.value), width, std=0.01, shared=True, natural=False)
        layer = SparseLayer(kernel, inducing, q, mean, Parameter(np.full(width, 0.5)))
        (inputs, scales), kernel = follow(layer, hidden), plan.later_kernel
    if plan.latent_inputs:
        drawn = np.random.default_rng(problem.seed).normal(size=(len(X), plan.latent_inputs))
        inputs, scales = follow(LatentInputs(plan.latent_inputs), np.hstack([inputs, drawn]))
    inducing = InducingPoints.among(inputs, count, seed=problem.seed)
    top = output_layer(problem, scales, inducing, kernel or Matern52())
    return DeepGP((*layers, top), problem.likelihood.initialise(scales), plan.input_skip)
