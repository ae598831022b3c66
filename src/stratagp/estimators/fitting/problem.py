"""What a method is given, and what it hands back."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import equinox as eqx
import numpy as np

from stratagp.data import Data
from stratagp.estimators.copies import MergedRows
from stratagp.estimators.one_row import OneRow
from stratagp.kernels import Kernel, Matern52
from stratagp.likelihoods import Likelihood
from stratagp.means import Constant, Mean
from stratagp.models import Posterior
from stratagp.numerics.scope import compiled, to_numpy
from stratagp.parameters import log_prior
from stratagp.parts import SCALE_ROWS, Scales, spread
from stratagp.registry import register
from stratagp.training import FitError, Progress, Trained

IN_PIECES = "read in pieces"
_log_prior = compiled(log_prior)


def prior_of(parameters: Any) -> float:
    return float(_log_prior(parameters))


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
    draws: Any = None  # `ParameterDraws`, where the parameters were integrated out

    @functools.cached_property
    def one_row(self) -> OneRow | None:
        return OneRow(self.posterior) if OneRow.serves(self.posterior) else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "one_row"}

    @property
    def counted_rows(self) -> str:
        """Copies are found only among rows that are held together."""
        return f"{self.rows:,} {'' if IN_PIECES in self.reason else 'distinct '}rows"

    @property
    def takes_known_noise(self) -> bool:
        return self.posterior.likelihood.conjugate and self.method in (
            "exact",
            "sparse",
            "vecchia",
            "kalman",
            "hilbert",
            "fourier",
        )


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
    given_scales: Scales | None = None
    described: MergedRows | None = None  # the rows with their inputs' variances after the means
    n_neighbours: int | None = None
    any_kernel: bool = False  # The user gave none, so a method may choose another than `kernel`.
    beyond: Any = None  # `large.AllRows`, where `rows` are only a sample of them
    box: Any = None  # then two rows that span the inputs of all
    dimensions: int | None = None  # of the inputs, where further columns only describe a row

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
        if self.given_scales:
            return self.given_scales
        counted = self.data.take(self.counted)
        return replace(self.likelihood.scales(counted.X, counted.y), columns=self.columns)

    def subset(self, rows: int) -> Data:
        """A random choice of rows; a larger one contains a smaller one."""
        order = np.random.default_rng(self.seed).permutation(len(self.data))
        return self.data.take(np.sort(order[:rows]))

    def on_rows(self, rows: np.ndarray) -> "Problem":
        """With only the marked rows."""
        if rows.all():
            return self
        parts = self.rows.learning.take(rows), self.rows.conditioning.take(rows)
        return replace(self, rows=MergedRows(*parts, np.arange(rows.sum())))

    def start(self, reach: float = 1.0) -> tuple[Any, ...]:
        """Kernel, mean and likelihood with their parameters started from the data."""
        scales = replace(self.scales, reach=reach)
        return tuple(part.initialise(scales) for part in (self.kernel, self.mean, self.likelihood))

    def reaches(self, points: int) -> list[float]:
        """Starting lengthscales, down to a few spacings between this many points."""
        spacings = min(points, len(self.data)) ** (1 / (self.dimensions or self.data.X.shape[1]))
        return [4.0**-rung for rung in range(max(1, int(np.log(spacings) / np.log(4))))]

    def latent_priors(
        self, scales: Scales, kernel: Kernel | None = None
    ) -> list[tuple[Kernel, Mean, int]]:
        """The started kernel and mean of each GP under the likelihood, and how many it serves."""
        further = self.likelihood.further_scales(replace(scales, reach=min(1, 4 * scales.reach)))
        first = (kernel or self.kernel).initialise(scales), self.mean.initialise(scales)
        others = [(Matern52().initialise(each), Constant().initialise(each), 1) for each in further]
        return [(*first, self.likelihood.latents - len(further)), *others]

    def refuse_known_noise(self) -> None:
        if self.data.noise.any():
            raise ValueError(
                "noise_variance needs GPRegressor with Gaussian noise and a method made for it, "
                "such as 'exact'; elsewhere give noisier rows a smaller sample_weight"
            )

    def relevance(self, kernel: Kernel) -> np.ndarray:
        return kernel.relevance(spread(self.scales.X))

    def require_gaussian(self, method: str) -> None:
        if not self.likelihood.conjugate:
            raise ValueError(f"method={method!r} needs the Gaussian likelihood; use method='auto'")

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
            objective = -trained.loss - prior_of(trained.parameters)
        posterior = to_numpy(posterior)
        if not all(np.isfinite(process.coefficients).all() for process in posterior.processes):
            raise FitError
        relevance = posterior.relevance(spread(self.scales.X))
        outcome = float(objective), trained.steps, trained.status
        return Fit(method, reason, posterior, *outcome, len(self.data), relevance)


def distinct(starts: list[Any]) -> list[Any]:
    """Where a kernel brings its own lengthscales, the starts of all reaches are the same."""
    return [
        start
        for at, start in enumerate(starts)
        if not any(eqx.tree_equal(start, earlier) for earlier in starts[:at])
    ]
