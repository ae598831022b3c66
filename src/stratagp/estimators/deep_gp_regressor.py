"""Regression with a deep Gaussian process."""

from typing import Any, ClassVar

from stratagp.estimators.fitting.deep import INFERENCES, Architecture, fit_deep
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.regressor import Regressor
from stratagp.kernels import Kernel
from stratagp.likelihoods import Likelihood
from stratagp.means import Mean
from stratagp.registry import register


@register
class DeepGPRegressor(Regressor):
    """Deep Gaussian process regression on raw data.

    Args:
        depth: Layers, the output layer included.
        inference: "doubly_stochastic", or "mean_field" for Damianou and Lawrence's bound.
        width: Columns of each hidden layer. Default: those of the input, up to 30 (mean-field: 16).
        kernel: Of the first layer, in the units of the data. Default, and for later layers:
            Matérn 5/2 with a lengthscale for each input, or 1/2 in a hidden layer of 1 or 2 inputs.
        mean: Of the output layer. Default: a learned constant.
        likelihood: A name in `likelihoods.BY_NAME`, such as "student_t", or a `Likelihood`.
        n_inducing: Inducing points of each layer. Default: 128, or 64 for one input.
        input_skip: Let every layer see the inputs too.
        fallback: Also fit what `GPRegressor` would, and keep that where depth does not help.
        max_iter: A ceiling on the training steps, taken in rounds of 100.
        random_state: Seeds inducing points and minibatches.
    """

    choices: ClassVar = {"inference": tuple(INFERENCES)}

    def __init__(
        self,
        depth: int = 2,
        *,
        inference: str = "doubly_stochastic",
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
        self.inference = inference
        self.width = width
        self.kernel = kernel
        self.mean = mean
        self.likelihood = likelihood
        self.n_inducing = n_inducing
        self.input_skip = input_skip
        self.fallback = fallback
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit_target(self, problem: Problem) -> Fit:
        return fit_deep(problem, Architecture.of(self), self.fallback)
