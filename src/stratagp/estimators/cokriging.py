"""Several correlated targets in one Gaussian process."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from stratagp.data import output_of
from stratagp.estimators.copies import merge_rows
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.fitting.methods import fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.regressor import Regressor
from stratagp.kernels import Coregional, Kernel, Matern52
from stratagp.likelihoods import Gaussian, Likelihood, Warped
from stratagp.models import ShallowPosterior
from stratagp.models.shallow.cokriging import Levels, OutputPosterior, PerOutput
from stratagp.registry import register
from stratagp.training import Progress

MAX_TARGETS = 100
_WARP_COST = 6.0  # nats that each target's warp must gain


def _worth_warping(problem: Problem) -> bool:
    """Whether a target is skewed, and none has ties, on which a warp would pile up density."""
    targets = problem.scales.by_output()
    skews = [np.mean(((own.y - own.location) / own.variance**0.5) ** 3) for own in targets]
    tied = any(np.unique(own.y, return_counts=True)[1].max() > len(own.y) / 10 for own in targets)
    return np.abs(skews).max() > 0.75 and not tied and not problem.data.noise.any()


@register
class Cokriging(Regressor):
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

    choices: ClassVar = {"method": ("auto", "exact", "sparse")}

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

    def _fit_target(self, problem: Problem) -> Fit:
        return fit_shallow(problem, self.method)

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
        Y, weights, noise = columns
        if Y.shape[1] > MAX_TARGETS:
            raise ValueError(f"{Y.shape[1]} targets are more than the limit of {MAX_TARGETS}")
        row, output = np.nonzero(~np.isnan(Y))
        X = np.column_stack([encoder.inputs(codes)[row], output])
        rows = merge_rows(X, Y[row, output], weights[row, output], noise[row, output])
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
            fit = warped if warped.objective > fit.objective + _WARP_COST * Y.shape[1] else fit
        joint = ShallowPosterior(fit.posterior.likelihood, fit.posterior.processes[0])
        self.counts_ = np.bincount(output_of(rows.learning.X))
        return (replace(fit, posterior=joint, origin=None, relevance=fit.relevance[:-1]),)

    @property
    def fits_(self) -> tuple[Fit, ...]:
        """A view of the one model for each target."""
        fit, posterior = self.joint_, self.joint_.posterior
        return tuple(
            replace(
                fit,
                posterior=OutputPosterior(
                    posterior.likelihood.of(at), posterior.process, at, len(self.counts_)
                ),
                rows=int(rows),
            )
            for at, rows in enumerate(self.counts_)
        )

    @fits_.setter
    def fits_(self, fits: Any) -> None:
        self.joint_: Any = fits[0]

    def _keys(self, n_samples: int, random_state: Any) -> Any:
        keys = super()._keys(n_samples, random_state)
        return keys[np.zeros(len(keys), int)]

    @property
    def correlation_(self) -> pd.DataFrame:
        """The prior correlation between the targets' functions at one place, without noise."""
        process, count = self.joint_.posterior.process, len(self.target_names_)
        place = np.tile(process.inducing.Z[:, :-1].mean(axis=0), (count, 1))
        covariance = np.asarray(process.kernel.gram(np.column_stack([place, np.arange(count)])))
        std = np.sqrt(np.diag(covariance))
        return pd.DataFrame(covariance / np.outer(std, std), self.target_names_, self.target_names_)
