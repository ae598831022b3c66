"""Regression with a deep Gaussian process."""

from dataclasses import replace
from typing import Any

from stratagp.estimators.fitting.deep import Architecture, fit_doubly_stochastic
from stratagp.estimators.fitting.methods import fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.fitting.variational import refuse_known_noise
from stratagp.estimators.regressor import Regressor, check_count
from stratagp.kernels import Kernel
from stratagp.likelihoods import Likelihood
from stratagp.means import Mean
from stratagp.registry import register

_FEWEST_ROWS = 50  # With fewer, no lead in the bound is worth trusting.


def needed_lead(rows: int) -> float:
    """Nats a row by which the deep bound must lead; on few rows bounds foretell scores poorly."""
    return 5 / rows**0.5 - 0.04


@register
class DeepGPRegressor(Regressor):
    """Deep Gaussian process regression on raw data, by doubly stochastic variational inference.

    Args:
        depth: Layers, the output layer included.
        width: Columns of each hidden layer. Default: those of the input, up to 30.
        kernel: Of the first layer, in the units of the data. Default, and for later layers:
            Matérn 5/2 with a lengthscale for each input, or 1/2 in a hidden layer of 1 or 2 inputs.
        mean: Of the output layer. Default: a learned constant.
        likelihood: "gaussian", "student_t", or a `Likelihood`.
        n_inducing: Inducing points of each layer. Default: 128, or 64 for one input.
        input_skip: Let every layer see the inputs too.
        fallback: Also fit what `GPRegressor` would, and keep that where depth does not help.
        max_iter: A ceiling on the training steps, taken in rounds of 100.
        random_state: Seeds inducing points and minibatches.
    """

    def __init__(
        self,
        depth: int = 2,
        *,
        width: int | None = None,
        kernel: Kernel | None = None,
        mean: Mean | None = None,
        likelihood: str | Likelihood = "gaussian",
        n_inducing: int | None = None,
        input_skip: bool = False,
        fallback: bool = True,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.depth = depth
        self.width = width
        self.kernel = kernel
        self.mean = mean
        self.likelihood = likelihood
        self.n_inducing = n_inducing
        self.input_skip = input_skip
        self.fallback = fallback
        self.max_iter = max_iter
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("depth", self.depth, 20, optional=False)
        check_count("width", self.width, 1000)

    def _fit_target(self, problem: Problem) -> Fit:
        refuse_known_noise(problem)
        plan = Architecture(self.depth, self.width, bool(self.input_skip), self.kernel)
        rows = len(problem.data)
        if not self.fallback:
            return fit_doubly_stochastic(problem, plan)
        shallow = fit_shallow(problem)
        if rows < _FEWEST_ROWS or problem.progress.interrupted:
            why = "interrupted" if problem.progress.interrupted else f"under {_FEWEST_ROWS} rows"
            return replace(shallow, reason=f"one layer was kept: {why}")
        deep = fit_doubly_stochastic(problem, plan)
        lead = (deep.objective - shallow.objective) / problem.data.weights.sum()
        if lead >= needed_lead(rows):
            return replace(deep, reason=f"{deep.reason}; bound {lead:+.3f} a row against one layer")
        needed = f"bound {lead:+.3f} a row against it, where {needed_lead(rows):+.3f} is needed"
        status = "interrupted" if problem.progress.interrupted else shallow.status
        return replace(shallow, reason=f"one layer was kept: the deep GP's {needed}", status=status)
