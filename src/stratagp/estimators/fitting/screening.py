"""A kernel for Student's t noise, learned from the rows that are not gross outliers.

Under heavy tails the bound prefers a smooth function that writes real peaks off as outliers. The
exact GP's evidence has no such way out, so its kernel predicts better.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from stratagp.estimators.copies import MergedRows
from stratagp.estimators.fitting.exact import fit_exact
from stratagp.estimators.fitting.problem import Problem
from stratagp.likelihoods import Gaussian
from stratagp.numerics.scope import to_numpy

SCREENED_ROWS = 2048  # With more rows the bound's preference hardly shows.


def _within(problem: Problem, posterior: Any, noise: Any, widths: float) -> np.ndarray:
    data = problem.data.padded()
    mean, variance = to_numpy(posterior.marginals(data.X))
    return ((data.y - mean) ** 2 < widths**2 * (variance + noise))[: len(problem.data), 0]


def screened_kernel(problem: Problem, robust: Any) -> Any:
    """Leave out the rows that the `robust` posterior rejects, until no more can be let back in."""
    kept = _within(problem, robust, robust.likelihood.scale**2, 6)
    for _ in range(3):
        data = problem.data.take(kept)
        rows = MergedRows(data, data, np.arange(len(data)))
        exact: Any = fit_exact(replace(problem, rows=rows, likelihood=Gaussian()), "").posterior
        back = ~kept & _within(problem, exact, exact.likelihood.variance, 5)
        if not back.any():
            break
        kept |= back
    return exact.kernel
