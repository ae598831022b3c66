"""Several correlated targets in one Gaussian process."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stratagp.estimators.encoding import Encoder
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.stacked import StackedRegressor, stack_rows
from stratagp.kernels import Coregional, Kernel, Matern52
from stratagp.likelihoods import Gaussian, Likelihood, Warped
from stratagp.models.shallow.cokriging import Levels, PerOutput
from stratagp.registry import register
from stratagp.training import Progress

_WARP_COST = 6.0  # nats that each target's warp must gain


def _worth_warping(problem: Problem) -> bool:
    """Whether a target is skewed, and none has ties, on which a warp would pile up density."""
    targets = problem.scales.by_output()
    skews = [np.mean(((own.y - own.location) / own.variance**0.5) ** 3) for own in targets]
    tied = any(np.unique(own.y, return_counts=True)[1].max() > len(own.y) / 10 for own in targets)
    return np.abs(skews).max() > 0.75 and not tied and not problem.data.noise.any()


@register
class Cokriging(StackedRegressor):
    """Gaussian process regression in which each target borrows from the others.

    Any target may be NaN in any row, so one that is scarce gains from one that is plentiful.

    Args:
        kernel: One kernel for the intrinsic model, or a list for the linear model of
            coregionalisation, in which each kernel has its own covariance between the targets.
        rank: Of the shared part of that covariance. Default: one less than the targets, up to 4.
        likelihood: "gaussian", "warped", or such a `Likelihood`; each target gets its own. "auto"
            tries a warp where a target is skewed, and keeps it if the evidence is clearly higher.
        method: "exact", "sparse", or "auto" to choose by the number of values.
        n_inducing: Inducing points of the sparse method, for all targets together.
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds subsets and inducing points.
    """

    def __init__(
        self,
        kernel: Kernel | Sequence[Kernel] | None = None,
        *,
        rank: int | None = None,
        likelihood: str | Likelihood = "auto",
        method: str = "auto",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.rank = rank
        self.likelihood = likelihood
        self.method = method
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def _part(self, name: str) -> Any:
        if name == "kernel" and isinstance(self.kernel, list | tuple) and self.kernel:
            return next((k for k in self.kernel if not isinstance(k, Kernel)), self.kernel[0])
        if name == "likelihood" and self.likelihood == "auto":
            return Gaussian()
        return super()._part(name)

    def _check_settings(self) -> None:
        super()._check_settings()
        if not self._part("likelihood").conjugate:
            raise ValueError(
                f"likelihood must be 'auto', 'gaussian' or 'warped', not {self.likelihood!r}"
            )

    def _fit_targets(
        self,
        encoder: Encoder,
        codes: np.ndarray,
        likelihood: Likelihood,
        seed: int,
        progress: Progress,
        *columns: np.ndarray,
        errors: np.ndarray | None = None,
        **more: Any,
    ) -> tuple[Fit, ...]:
        rows, count = stack_rows(encoder.inputs(codes), *columns), columns[0].shape[1]
        bases: Any = (
            self.kernel if isinstance(self.kernel, list | tuple) else [self.kernel or Matern52()]
        )
        kernel = functools.reduce(operator.add, (Coregional(k, rank=self.rank) for k in bases))
        parts, limits = (kernel, Levels(), PerOutput(likelihood)), (self.n_inducing, self.max_iter)
        problem = Problem(rows, *parts, encoder.positions, *limits, seed, progress)
        fit = self._fit_target(problem)
        if self.likelihood == "auto" and _worth_warping(problem) and not progress.interrupted:
            # Without the step for positive targets, a shift still changes nothing but the units.
            warped = self._fit_target(
                replace(problem, likelihood=PerOutput(Warped(positive=False)))
            )
            fit = warped if warped.objective > fit.objective + _WARP_COST * count else fit
        return self._joined(fit, rows)

    @property
    def correlation_(self) -> pd.DataFrame:
        """The prior correlation between the targets' functions at one place, without noise."""
        process, count = self.joint_.posterior.process, len(self.target_names_)
        place = np.tile(process.inducing.Z[:, :-1].mean(axis=0), (count, 1))
        covariance = np.asarray(process.kernel.gram(np.column_stack([place, np.arange(count)])))
        std = np.sqrt(np.diag(covariance))
        return pd.DataFrame(covariance / np.outer(std, std), self.target_names_, self.target_names_)
