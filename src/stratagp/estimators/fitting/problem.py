"""What a method is given, and what it hands back."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil

from stratagp.data import Data
from stratagp.estimators.copies import MergedRows
from stratagp.kernels import Kernel
from stratagp.likelihoods import Gaussian, Likelihood
from stratagp.means import Mean
from stratagp.models import Posterior
from stratagp.numerics.scope import compiled, to_numpy
from stratagp.parameters import log_prior
from stratagp.parts import SCALE_ROWS, Scales, spread
from stratagp.registry import register
from stratagp.training import FitError, Progress, Trained

_log_prior = compiled(log_prior)


@register
@dataclass(frozen=True)
class Fit:
    """The fitted model of one target."""

    method: str
    reason: str
    posterior: Posterior
    objective: float
    steps: int
    status: str
    rows: int
    relevance: np.ndarray  # of each input
    origin: np.ndarray | None = None  # see `MergedRows`; the exact GP keeps it
    missing_targets: int = 0

    @property
    def takes_known_noise(self) -> bool:
        return self.method in ("exact", "sparse")


@dataclass(frozen=True)
class Problem:
    """One target's rows and the user's settings, with parts not yet initialised."""

    rows: MergedRows
    kernel: Kernel
    mean: Mean
    likelihood: Likelihood
    columns: Mapping[int | str, tuple[int, ...]] | None
    n_inducing: int | None
    max_iter: int | None
    seed: int
    progress: Progress

    @property
    def data(self) -> Data:
        return self.rows.learning

    @property
    def counted(self) -> np.ndarray:
        """The rows that set the scale of the parameters: a sample of those with some weight."""
        rows = np.flatnonzero(self.data.weights[:, 0] > 1e-3)
        if len(rows) <= SCALE_ROWS:
            return rows
        return np.sort(np.random.default_rng(self.seed).choice(rows, SCALE_ROWS, replace=False))

    @functools.cached_property
    def scales(self) -> Scales:
        counted = self.data.take(self.counted)
        return replace(self.likelihood.scales(counted.X, counted.y), columns=self.columns)

    def subset(self, rows: int) -> Data:
        """A random choice of rows; a larger one contains a smaller one."""
        order = np.random.default_rng(self.seed).permutation(len(self.data))
        return self.data.take(np.sort(order[:rows]))

    def start(self, reach: float = 1.0) -> tuple[Any, ...]:
        """Kernel, mean and likelihood with their parameters started from the data."""
        scales = replace(self.scales, reach=reach)
        return tuple(part.initialise(scales) for part in (self.kernel, self.mean, self.likelihood))

    def relevance(self, kernel: Kernel) -> np.ndarray:
        return kernel.relevance(spread(self.scales.X))

    def require_gaussian(self, method: str) -> None:
        if not isinstance(self.likelihood, Gaussian):
            raise ValueError(f"method={method!r} needs the Gaussian likelihood; use method='svgp'")

    def result(
        self,
        method: str,
        reason: str,
        posterior: Posterior,
        trained: Trained,
        objective: Any = None,
    ) -> Fit:
        """The objective is that of training, less the priors, unless another is given."""
        if objective is None:
            objective = -trained.loss - float(_log_prior(trained.parameters))
        posterior = to_numpy(posterior)
        if not all(np.isfinite(process.coefficients).all() for process in posterior.processes):
            raise FitError
        relevance = self.relevance(posterior.processes[0].kernel)
        outcome = float(objective), trained.steps, trained.status
        return Fit(method, reason, posterior, *outcome, len(self.data), relevance)


def require_memory(numbers: float, job: str, instead: str) -> None:
    """Refuse at once a job whose float64 arrays would not fit."""
    needed, free = 8 * numbers / 1e9, psutil.virtual_memory().available / 1e9
    if needed > free:
        raise MemoryError(f"{job} needs {needed:,.0f} GB and {free:.0f} GB are free; use {instead}")
