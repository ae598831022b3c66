"""The base of all regressors: validation, one fit for each target, and every kind of prediction."""

import abc
import functools
import numbers
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from stratagp import kernels, likelihoods, means
from stratagp.estimators.base import Estimator
from stratagp.estimators.copies import merge_rows
from stratagp.estimators.encoding import Encoder, as_table, read_targets
from stratagp.estimators.fitting.methods import METHODS
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.prediction import corrections, doubt, rows_mixture
from stratagp.estimators.sampling import draw, evaluate_paths
from stratagp.estimators.summary import summarise
from stratagp.models import Posterior
from stratagp.numerics.scope import precision
from stratagp.predictive import Marginals, Predictive
from stratagp.training import Progress

MAX_JOINT_ROWS = 10_000
_NO_NOISE = likelihoods.Gaussian(0.0)


def per_target(name: str, given: Any, shape: tuple[int, int], default: float) -> np.ndarray:
    """Weights or noise variances as (rows, targets), from a number, one a row or one a target."""
    values = np.asarray(default if given is None else given, float)
    if values.shape not in ((), shape[:1], shape):
        raise ValueError(f"{name} has shape {values.shape}, but there are {shape[0]} rows")
    if not np.all(np.isfinite(values) & (values >= 0)):
        raise ValueError(f"{name} must be finite and not negative")
    return np.broadcast_to(values.T, shape[::-1]).T


def check_count(name: str, value: Any, highest: int, *, optional: bool = True) -> None:
    if value is None and optional:
        return
    if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= highest:
        raise ValueError(f"{name} must be a whole number from 1 to {highest:,}, not {value!r}")


class Regressor(RegressorMixin, Estimator, metaclass=abc.ABCMeta):
    """A subclass supplies `_fit_target`. Each target gets its own model and parameters."""

    kernel: kernels.Kernel | None
    mean: means.Mean | None
    likelihood: str | likelihoods.Likelihood
    n_inducing: int | None
    max_iter: int | None
    random_state: Any

    @abc.abstractmethod
    def _fit_target(self, problem: Problem) -> Fit: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _part(self, name: str) -> Any:
        given = getattr(self, name)
        if name == "likelihood" and isinstance(given, str) and given in likelihoods.BY_NAME:
            return likelihoods.BY_NAME[given]()
        if given is None and name in ("kernel", "mean"):
            return kernels.Matern52() if name == "kernel" else means.Constant()
        return given

    def _check_settings(self) -> None:
        for name, base, example in (
            ("kernel", kernels.Kernel, "stratagp.kernels.RBF()"),
            ("mean", means.Mean, "stratagp.means.Linear()"),
            ("likelihood", likelihoods.Likelihood, " or ".join(map(repr, likelihoods.BY_NAME))),
        ):
            if not isinstance(part := self._part(name), base):
                raise ValueError(f"{name} must be a {name} such as {example}, not {part!r}")
        check_count("n_inducing", self.n_inducing, 10_000)
        check_count("max_iter", self.max_iter, 10**9)

    def _read_rows(
        self, X: Any, y: Any, sample_weight: Any, noise_variance: Any, order: Sequence[str] = ()
    ) -> tuple[Any, ...]:
        """The table; targets, weights and known noise as (rows, targets); y's names and shape."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        table, (values, names) = as_table(X), read_targets(y, order)
        if len(values) != len(table):
            raise ValueError(f"X has {len(table)} rows, but y has {len(values)}")
        Y = values.reshape(len(values), -1)
        weights = per_target("sample_weight", sample_weight, Y.shape, 1.0)
        noise = per_target("noise_variance", noise_variance, Y.shape, 0.0)
        return table, Y, weights, noise, names, values.shape[1:]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, noise_variance: Any = None) -> Self:
        """Learn from an array or a raw data frame. Rows whose target is NaN are left out.

        Args:
            y: One target, or several as columns.
            sample_weight: Relative weights; a weight of 3 is the same as three copies of the row.
            noise_variance: Known noise of each row, in squared target units. Noise common to all
                rows is learned on top of it.
        """
        self._check_settings()
        table, Y, weights, noise, names, shape = self._read_rows(
            X, y, sample_weight, noise_variance
        )
        usable = (weights > 0) & ~np.isnan(Y)
        for name, column, rows in zip(names, Y.T, usable.T, strict=True):
            if np.isnan(column).all():
                raise ValueError(f"column {name!r} has no values to learn from: all are NaN")
            if not rows.any():
                raise ValueError(
                    f"sample_weight is zero for every row that has a value of {name!r}"
                )
        # A kernel that the user wrote is about their columns, so it gets no flags for gaps.
        encoder, codes = Encoder.learn(table, usable.any(axis=1), flags=self.kernel is None)
        seed = int(check_random_state(self.random_state).randint(2**31))
        with precision(), Progress() as progress:
            fit = functools.partial(self._fit_column, encoder, codes, seed, progress)
            fits = tuple(map(fit, Y.T, weights.T, noise.T))
        if progress.interrupted:
            warnings.warn("Fitting was interrupted; the best state so far is kept.", stacklevel=2)
        self.encoder_, self.fits_ = encoder, fits
        self.target_names_, self.target_shape_ = names, shape
        self._remember_rows(codes)
        return self

    def _remember_rows(self, codes: np.ndarray) -> None:
        """A hook for estimators that answer questions about their training rows."""

    def _fit_column(
        self,
        encoder: Encoder,
        codes: np.ndarray,
        seed: int,
        progress: Progress,
        y: np.ndarray,
        weights: np.ndarray,
        noise: np.ndarray,
    ) -> Fit:
        inputs = encoder.inputs(codes)
        problem = Problem(
            merge_rows(inputs, y, weights, noise),
            self._part("kernel"),
            self._part("mean"),
            self._part("likelihood"),
            encoder.positions,
            self.n_inducing,
            self.max_iter,
            seed,
            progress,
        )
        fit = self._fit_target(problem)
        if fit.takes_known_noise and encoder.unknown(codes).any() and not progress.interrupted:
            # A row with a missing input says less about its target. Told how much less, a second
            # fit no longer charges that to the noise of the complete rows.
            noise = noise + doubt(fit.posterior, encoder, codes)[:, 0]
            problem = replace(problem, rows=merge_rows(inputs, y, weights, noise))
            fit = METHODS[fit.method](problem, fit.reason)
        return replace(fit, missing_targets=int(np.isnan(y).sum()))

    def _each(self, read: Callable[[Fit], Any]) -> Any:
        """A result of the fit; a list of them when there are several targets."""
        results = [read(fit) for fit in self.fits_]
        return results[0] if len(results) == 1 else results

    @property
    def method_(self) -> Any:
        return self._each(lambda fit: fit.method)

    @property
    def posterior_(self) -> Any:
        """The core posterior, which takes encoded inputs."""
        return self._each(lambda fit: fit.posterior)

    @property
    def kernel_(self) -> Any:
        """The fitted kernel (of the first layer), in the user's units."""
        return self._each(lambda fit: fit.posterior.processes[0].kernel)

    @property
    def likelihood_(self) -> Any:
        return self._each(lambda fit: fit.posterior.likelihood)

    @property
    def objective_(self) -> Any:
        """The log evidence of the distinct rows given to `fit`, or the bound on it."""
        return self._each(lambda fit: fit.objective)

    @property
    def n_iter_(self) -> int:
        return max(fit.steps for fit in self.fits_)

    def summary(self) -> str:
        """What was fitted and what it learned, in words."""
        check_is_fitted(self)
        return summarise(type(self).__name__, self.encoder_, self.target_names_, self.fits_)

    def _shaped(self, columns: list[np.ndarray]) -> np.ndarray:
        """Results of each target joined along a last axis, which a flat y does without."""
        return np.stack(columns, axis=-1) if self.target_shape_ else columns[0]

    def _predictive(
        self, mixtures: list[Callable[..., Any]], rows: int, latent: bool
    ) -> Predictive:
        posteriors = [fit.posterior for fit in self.fits_]
        outputs = [
            Marginals(_NO_NOISE if latent else posterior.likelihood, mixture, posterior.components)
            for posterior, mixture in zip(posteriors, mixtures, strict=True)
        ]
        return Predictive(outputs, (rows, *self.target_shape_), self.target_names_)

    def predict_dist(
        self, X: Any, *, latent: bool = False, noise_variance: Any = None
    ) -> Predictive:
        """The distribution of a new observation at each row.

        Args:
            latent: Leave the noise out, and describe the underlying function.
            noise_variance: Known noise of the new rows, as in `fit`.
        """
        return self.predict_codes(self._codes(X), latent, noise_variance)

    def predict_codes(
        self, codes: np.ndarray, latent: bool = False, noise_variance: Any = None
    ) -> Predictive:
        """`predict_dist` for rows that `encoder_` has already read."""
        noise = per_target("noise_variance", noise_variance, (len(codes), len(self.fits_)), 0.0)
        mixtures: list[Callable[..., Any]] = [
            functools.partial(rows_mixture, fit.posterior, self.encoder_, codes, known)
            for fit, known in zip(self.fits_, noise.T, strict=True)
        ]
        return self._predictive(mixtures, len(codes), latent)

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The predictive mean, and on request the standard deviation or covariance of new rows."""
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        dist = self.predict_dist(X)
        if not return_cov:
            return (dist.mean, dist.std) if return_std else dist.mean
        covariance = self.predict_cov(X, latent=True)
        covariance[np.arange(len(dist)), np.arange(len(dist))] = dist.variance
        return dist.mean, covariance

    def _joint_rows(self, X: Any) -> tuple[np.ndarray, list[Any]]:
        """Inputs, and for each target the mean and variance that unknown cells add to each row."""
        codes = self._codes(X)
        if len(codes) > MAX_JOINT_ROWS:
            raise ValueError(
                f"a joint distribution over {len(codes):,} rows is beyond the limit of "
                f"{MAX_JOINT_ROWS:,}; sample_functions draws at any number of rows"
            )
        added = [corrections(fit.posterior, self.encoder_, codes) for fit in self.fits_]
        return self.encoder_.inputs(codes), added

    def predict_cov(self, X: Any, *, latent: bool = False) -> np.ndarray:
        """Covariance between the rows: (rows, rows), with a last axis for several targets."""
        if not latent:
            return self.predict(X, return_cov=True)[1]
        inputs, added = self._joint_rows(X)
        joint = [np.asarray(fit.posterior.joint(inputs)[1])[0] for fit in self.fits_]
        return self._shaped([C + np.diag(a[1][:, 0]) for C, a in zip(joint, added, strict=True)])

    def _keys(self, n_samples: int, random_state: Any) -> Any:
        """(targets, samples) keys."""
        check_is_fitted(self)
        check_count("n_samples", n_samples, 10**6, optional=False)
        seed = check_random_state(random_state).randint(2**31)
        return jax.random.split(jax.random.key(seed), (len(self.fits_), n_samples))

    def sample(
        self,
        X: Any,
        n_samples: int = 1,
        *,
        latent: bool = False,
        prior: bool = False,
        random_state: Any = 0,
    ) -> np.ndarray:
        """Joint draws at the rows of X: (samples, rows), with a last axis for several targets."""
        with precision():
            (inputs, added), keys = self._joint_rows(X), self._keys(n_samples, random_state)
            posteriors = self._posteriors(prior)
            draws = map(functools.partial(draw, inputs, latent), posteriors, keys, added)
            return self._shaped([np.array(each) for each in draws])

    def sample_functions(
        self, n_samples: int = 1, *, prior: bool = False, random_state: Any = 0
    ) -> Callable[[Any], np.ndarray]:
        """Draws of the latent function, as one callable from any table to (samples, rows).

        It gives the same functions at every call, in time proportional to the rows.
        """
        with precision():
            keys = np.asarray(jax.random.key_data(self._keys(n_samples, random_state)))
        posteriors, encoder, shape = self._posteriors(prior), self.encoder_, self.target_shape_
        return functools.partial(evaluate_paths, posteriors, encoder, keys, shape)

    def _posteriors(self, prior: bool) -> list[Posterior]:
        return [fit.posterior.prior() if prior else fit.posterior for fit in self.fits_]
