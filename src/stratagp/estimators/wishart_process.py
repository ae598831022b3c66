"""A covariance matrix that varies with time or any other input."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stratagp import means
from stratagp.data import Data
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.joint import JointEstimator
from stratagp.estimators.summary import unused_columns
from stratagp.kernels import Kernel, Matern12
from stratagp.layers import InducingPoints, SparseLayer
from stratagp.models import Model
from stratagp.models.shallow.wishart import DRAWS, WishartGP, WishartNoise
from stratagp.numerics.chunks import pad_rows, padded_size
from stratagp.numerics.scope import to_numpy
from stratagp.parameters import Gaussian, Parameter, unwrap
from stratagp.parts import SCALE_ROWS, Scales, positive, spread
from stratagp.registry import register
from stratagp.training import Minibatch

MAX_TARGETS = 30
MAX_FORECAST_ROWS = 5000


class Forecast(NamedTuple):
    covariance: np.ndarray  # (rows, targets, targets)
    log_prob: np.ndarray  # of each row's targets together


def _start_noise(Y: np.ndarray) -> WishartNoise:
    """Near the covariance of all rows, shrunk a little so that few or equal columns will do."""
    level, unit = np.transpose([(y[~np.isnan(y)].mean(), spread(y[~np.isnan(y)])) for y in Y.T])
    standard = np.nan_to_num((Y - level) / unit)
    sums = standard.T @ standard + np.eye(len(unit))
    correlation = sums / np.sqrt(np.outer(np.diag(sums), np.diag(sums)))
    root = unit[:, None] * np.linalg.cholesky(correlation)
    own = unit / np.sqrt(np.diag(np.linalg.inv(correlation)))  # what the others leave of each
    floor = positive(own**2 / 20, lowest=1e-3)
    return WishartNoise(Parameter(level, unit=own / 10), Parameter(root, unit=own[:, None]), floor)


@register
class WishartProcess(JointEstimator):
    """Targets with a constant mean and the covariance Σ(x) = A F(x) F(x)ᵀ Aᵀ + Λ.

    The entries of F are independent GPs. Give it returns or residuals, not levels.

    Args:
        kernel: Of F's entries, with inputs in the units of the data. Default: Matérn 1/2.
        rank: F's columns, the degrees of freedom. Default: the number of targets.
        n_inducing: Inducing points. Default: 128.
        max_iter: A ceiling on the training steps, taken in rounds of 100.
        random_state: Seeds inducing points and minibatches.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        rank: int | None = None,
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.rank = rank
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def _part(self, name: str) -> Any:
        return Matern12() if name == "kernel" and self.kernel is None else super()._part(name)

    def _build(self, encoder: Encoder, X: np.ndarray, Y: np.ndarray, seed: int) -> WishartGP:
        size, every = Y.shape[1], 1 + len(X) // SCALE_ROWS
        rank, sizes = self.rank or size, np.nansum(((Y - np.nanmean(Y, 0)) ** 2), axis=1)
        scales = Scales.of(X[::every], sizes[::every])
        scales = replace(scales, variance=0.2 / rank, reach=0.25, columns=encoder.positions)
        inducing = unwrap(InducingPoints.among(X, self.n_inducing or 128, seed=seed))
        q = Gaussian.standard(len(inducing.Z), size * rank, shared=True)
        # F starts near the identity. Around zero, each sign would be as good and neither learned.
        mean = means.Constant(Parameter(0.87 * np.eye(size, rank).ravel(), unit=0.3))
        kernel = self._part("kernel").initialise(scales)
        return WishartGP(SparseLayer(kernel, inducing, q, mean), _start_noise(Y))

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from inputs, such as a column of times, and targets that may be NaN anywhere."""
        if not isinstance(self._part("kernel"), Kernel):
            raise ValueError(f"kernel must be a kernel such as Matern12(), not {self.kernel!r}")
        encoder, codes, Y, kept = self._read(X, y)
        if Y.shape[1] > MAX_TARGETS:
            raise ValueError(f"{Y.shape[1]} targets are more than the limit of {MAX_TARGETS}")
        X = encoder.inputs(codes)
        order = np.lexsort([*np.nan_to_num(Y).T, *X.T])
        order = order[~np.isnan(Y[order]).all(axis=1)]
        trainer = Minibatch(256, 0.02, 0.05, tolerance=0.005, max_steps=self.max_iter or 2000)
        with self._training() as (seed, progress):
            model, data = (
                self._build(encoder, X[order], Y[order], seed),
                Data.of(X[order], Y[order]),
            )
            trained = trainer.fit(Model.loss, model, data, seed=seed, progress=progress)
            self.posterior_ = to_numpy(trained.parameters.condition())
        self.components_, self.rows_, self.n_iter_ = DRAWS, len(order), trained.steps
        self.encoder_, self.target_names_, self.target_shape_ = encoder, *kept
        return self

    @property
    def kernel_(self) -> Kernel:
        return self.posterior_.process.kernel

    def _components(self, codes: np.ndarray) -> tuple[np.ndarray, ...]:
        covariances = np.asarray(self.posterior_.covariances(self.encoder_.inputs(codes)))
        level = np.broadcast_to(self.posterior_.noise.level, covariances.shape[:3])
        return np.full(level.shape[:2], -np.log(DRAWS)), level, covariances

    def _log_prob(self, codes: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return self.posterior_.log_prob(self.encoder_.inputs(codes), Y)

    def covariance_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The central interval of each entry of Σ(x), as two arrays shaped like `covariance`."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
        ends, codes = ((1 - level) / 2, (1 + level) / 2), self._codes(X)
        return self._in_chunks(lambda c: tuple(np.quantile(self._components(c)[2], ends, 1)), codes)

    def forecast(self, X: Any, y: Any) -> Forecast:
        """Each new row's covariance and log density, given training and the new rows before it.

        A row of NaN teaches nothing, so such rows at the end give forecasts several steps ahead.
        """
        codes, Y = self._read_new(X, y)
        if len(Y) > MAX_FORECAST_ROWS:
            raise ValueError(f"{len(Y):,} rows are beyond the limit of {MAX_FORECAST_ROWS:,}")
        padded = (pad_rows(each, padded_size(len(Y))) for each in (self.encoder_.inputs(codes), Y))
        return Forecast(*(np.asarray(each)[: len(Y)] for each in self.posterior_.filter(*padded)))

    def score(self, X: Any, y: Any) -> float:
        """The mean of `log_prob`."""
        return float(self.log_prob(X, y).mean())

    def summary(self) -> str:
        """What was fitted, in words."""
        check_is_fitted(self)
        targets = ", ".join(map(repr, self.target_names_))
        title = f"WishartProcess for {targets}, from {self.rows_:,} rows"
        lines = [title, f"  Training:   {self.n_iter_:,} steps", f"  Kernel:     {self.kernel_!r}"]
        return "\n".join(lines + unused_columns(self.encoder_))
