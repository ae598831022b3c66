"""The base of regressors whose targets are rows of one Gaussian process."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from stratagp.data import output_of
from stratagp.estimators.copies import MergedRows, merge_rows
from stratagp.estimators.fitting.methods import fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.regressor import Regressor
from stratagp.models import ShallowPosterior
from stratagp.models.shallow.cokriging import OutputPosterior

MAX_TARGETS = 100


def stack_rows(inputs: np.ndarray, *columns: np.ndarray) -> MergedRows:
    """A row for each observed target, from targets, weights and known noise as (rows, targets)."""
    if (count := columns[0].shape[1]) > MAX_TARGETS:
        raise ValueError(f"{count} targets are more than the limit of {MAX_TARGETS}")
    row, output = np.nonzero(~np.isnan(columns[0]))
    y, weights, noise = (each[row, output] for each in columns)
    return merge_rows(np.column_stack([inputs[row], output]), y, weights, noise)


class StackedRegressor(Regressor):
    choices: ClassVar[dict[str, Sequence[str]]] = {"method": ("auto", "exact", "sparse")}
    method: str

    def _fit_target(self, problem: Problem) -> Fit:
        return fit_shallow(problem, self.method)

    def _joined(self, fit: Fit, rows: MergedRows) -> tuple[Fit, ...]:
        joint = ShallowPosterior(fit.posterior.likelihood, fit.posterior.processes[0])
        self.counts_ = np.bincount(output_of(rows.learning.X))
        return (replace(fit, posterior=joint, origin=None, relevance=fit.relevance[:-1]),)

    def _view(self, *fields: Any) -> OutputPosterior:
        return OutputPosterior(*fields)

    @property
    def fits_(self) -> tuple[Fit, ...]:
        """A view of the one model for each target."""
        fit, posterior, count = self.joint_, self.joint_.posterior, len(self.counts_)
        return tuple(
            replace(
                fit,
                posterior=self._view(posterior.likelihood.of(at), posterior.process, at, count),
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
