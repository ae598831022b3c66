"""What regressors and classifiers share: settings, one fit for each target, and its results."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stratagp import kernels, likelihoods, means
from stratagp.estimators.base import Estimator
from stratagp.estimators.copies import merge_rows
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.fitting.methods import METHODS
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.prediction import doubt, marginals
from stratagp.estimators.summary import summarise
from stratagp.likelihoods import Likelihood
from stratagp.predictive import Marginals
from stratagp.tables import cells
from stratagp.training import Progress

_PARTS = {
    "kernel": (kernels.Kernel, kernels.Matern52, "stratagp.kernels.RBF()"),
    "mean": (means.Mean, means.Constant, "stratagp.means.Linear()"),
    "likelihood": (Likelihood, likelihoods.Gaussian, ", ".join(map(repr, likelihoods.BY_NAME))),
}


def per_target(name: str, given: Any, shape: tuple[int, int], default: float) -> np.ndarray:
    """Weights or noise variances as (rows, targets), from a number, one a row or one a target."""
    values = np.asarray(default if given is None else given, float)
    if values.shape not in ((), shape[:1], shape):
        raise ValueError(f"{name} has shape {values.shape}, but there are {shape[0]} rows")
    if not np.all(np.isfinite(values) & (values >= 0)):
        raise ValueError(f"{name} must be finite and not negative")
    return np.broadcast_to(values.T, shape[::-1]).T


def check_targets(table: Any, Y: np.ndarray, names: Any, likelihood: Likelihood) -> None:
    """Refuse a target that the likelihood cannot produce."""
    for name, y in zip(names, Y.T, strict=True):
        possible, kind = likelihood.admits(y)
        possible = possible | np.isnan(y)
        if not np.all(possible):
            column = pd.Series(y, getattr(table, "index", None), name=name)
            needs = f"which the {type(likelihood).__name__} likelihood needs"
            cells.refuse(column, ~possible, f"is not {kind}, {needs}")


def usable_rows(Y: np.ndarray, weights: np.ndarray, names: Any) -> np.ndarray:
    """Marks the rows that have a target with some weight. Each target must have one."""
    usable = (weights > 0) & ~np.isnan(Y)
    for name, column, rows in zip(names, Y.T, usable.T, strict=True):
        if np.isnan(column).all():
            raise ValueError(f"column {name!r} has no values to learn from: all are NaN")
        if not rows.any():
            raise ValueError(f"sample_weight is zero for every row that has a value of {name!r}")
    return usable.any(axis=1)


class Supervised(Estimator):
    """A subclass supplies `_fit_target`, for a model of each target, or else `_fit_targets`."""

    def _fit_target(self, problem: Problem) -> Fit:
        raise NotImplementedError

    def _fit_again(self, problem: Problem, method: str) -> Fit:
        return METHODS[method](problem, "")

    def _finish(self, problem: Problem, fit: Fit) -> Fit:
        """A hook for what follows the search for parameters."""
        return fit

    def _describes_inputs(self, errors: np.ndarray | None) -> bool:
        """Whether the method takes each input's variance as well as its mean."""
        return False

    def _part(self, name: str) -> Any:
        given = getattr(self, name, None)
        if name == "likelihood" and isinstance(given, str) and given in likelihoods.BY_NAME:
            return likelihoods.BY_NAME[given]()
        return _PARTS[name][1]() if given is None and name in _PARTS else given

    def _check_settings(self) -> None:
        super()._check_settings()
        for name, (base, _, example) in _PARTS.items():
            if not isinstance(part := self._part(name), base):
                raise ValueError(f"{name} must be a {name} such as {example}, not {part!r}")

    def _learn(
        self,
        table: Any,
        Y: np.ndarray,
        weights: np.ndarray,
        noise: np.ndarray,
        names: tuple[str, ...],
        likelihood: Likelihood,
        input_variance: Any = None,
        **more: Any,
    ) -> None:
        check_targets(table, np.where(weights > 0, Y, np.nan), names, likelihood)
        # A kernel that the user wrote is about their columns, so it gets no flags for gaps.
        flags, usable = getattr(self, "kernel", None) is None, usable_rows(Y, weights, names)
        encoder, codes = Encoder.learn(table, usable, flags)
        encoder, errors = encoder.knowing(codes[usable]), encoder.errors(input_variance, codes)
        with self._training() as (seed, progress):
            fits = self._fit_targets(
                encoder, codes, likelihood, seed, progress, Y, weights, noise, errors=errors, **more
            )
        self.encoder_, self.fits_, self.target_names_ = encoder, fits, names
        self._remember_rows(codes)

    def _remember_rows(self, codes: np.ndarray) -> None:
        """A hook for estimators that answer questions about their training rows."""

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
        inputs = encoder.inputs(codes)
        parts = self._part("kernel"), self._part("mean"), likelihood
        limits = getattr(self, "n_inducing", None), getattr(self, "max_iter", None)

        def fit(y: np.ndarray, weights: np.ndarray, noise: np.ndarray) -> Fit:
            merged = functools.partial(merge_rows, inputs, y, weights, likelihood=likelihood)
            problem = Problem(merged(noise), *parts, encoder.positions, *limits, seed, progress)
            problem = replace(
                problem,
                n_neighbours=getattr(self, "n_neighbours", None),
                any_kernel=getattr(self, "kernel", None) is None,
            )
            if errors is not None and not likelihood.conjugate:
                raise ValueError("input_variance needs Gaussian or warped noise")
            if self._describes_inputs(errors):
                moments = np.hstack(encoder.moments(codes, 0.0 if errors is None else errors))
                problem = replace(problem, described=merge_rows(moments, y, weights, noise))
            fit, uncertain = (
                self._fit_target(problem, **more),
                errors is not None or encoder.unknown(codes).any(),
            )
            if fit.takes_known_noise and uncertain and not progress.interrupted:
                # A row with a missing input says less about its target. Told how much less, a
                # second fit no longer charges that to the noise of the complete rows.
                noise = noise + doubt(fit.posterior, encoder, codes, errors)[:, 0]
                problem = replace(problem, rows=merged(noise))
                fit = replace(self._fit_again(problem, fit.method), reason=fit.reason)
            return replace(self._finish(problem, fit), missing_targets=int(np.isnan(y).sum()))

        return tuple(map(fit, *(each.T for each in columns)))

    def _marginals(
        self, fit: Fit, codes: np.ndarray, noise: np.ndarray, errors: Any = None
    ) -> Marginals:
        return marginals(fit.posterior, self.encoder_, codes, noise, errors)

    def _one_row(self, query: Any, codes: np.ndarray) -> list[np.ndarray]:
        """Each target's answer by the short way, or none if that does not serve these rows."""
        if len(codes) > 1 or self.encoder_.unknown(codes).any():
            return []
        calls, x = [fit.one_row for fit in self.fits_], self.encoder_.inputs(codes)
        return [call(query, x) for call in calls if call and all(calls)]

    def _each(self, read: Callable[[Any], Any]) -> Any:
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
        return self._each(lambda fit: fit.posterior.kernel)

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
