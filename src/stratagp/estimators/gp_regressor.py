"""Regression with one Gaussian process."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stratagp.data import Data
from stratagp.estimators.encoding import MAX_CATEGORIES
from stratagp.estimators.fitting.methods import METHODS, fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.prediction import doubt, latent_mixture
from stratagp.estimators.regressor import Regressor
from stratagp.kernels import Kernel
from stratagp.likelihoods import Likelihood
from stratagp.means import Mean
from stratagp.models import ExactPosterior
from stratagp.numerics.scope import precision, to_numpy
from stratagp.predictive import Marginals, Predictive
from stratagp.registry import register


@register
class GPRegressor(Regressor):
    """Gaussian process regression on raw data.

    Args:
        kernel: In the units of the data. Default: Matérn 5/2 with a lengthscale for each input.
        mean: The prior mean. Default: a learned constant.
        likelihood: "gaussian", "student_t", or a `Likelihood`.
        method: "exact", "sparse", "svgp", or "auto" to choose by size and likelihood.
        n_inducing: Inducing points of the sparse methods. Default: from the number of rows.
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds subsets, inducing points and minibatches.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        mean: Mean | None = None,
        likelihood: str | Likelihood = "gaussian",
        method: str = "auto",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.mean = mean
        self.likelihood = likelihood
        self.method = method
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.method not in ("auto", *METHODS):
            raise ValueError(f"method must be one of {['auto', *METHODS]}, not {self.method!r}")

    def _fit_target(self, problem: Problem) -> Fit:
        if self.method == "auto":
            return fit_shallow(problem)
        return METHODS[self.method](problem, "as asked")

    def _remember_rows(self, codes: np.ndarray) -> None:
        exact = all(fit.method == "exact" for fit in self.fits_)
        self.codes_ = codes if exact else None

    def _exact(self, action: str) -> np.ndarray:
        check_is_fitted(self)
        if self.codes_ is None:
            raise ValueError(f"{action} needs method='exact', but this fit is {self.method_!r}")
        return self.codes_

    def leave_one_out(self, *, latent: bool = False) -> Predictive:
        """Each training row predicted from the others, with parameters as fitted (exact GP only).

        A row's exact copies among those given to `fit` are left out with it.
        """
        codes = self._exact("leave_one_out")

        def mixture(fit: Fit) -> Callable[..., Any]:
            assert isinstance(fit.posterior, ExactPosterior) and fit.origin is not None
            means, variances = latent_mixture(fit.posterior, self.encoder_, codes)
            mean, variance = to_numpy(fit.posterior.leave_one_out())
            used = fit.origin >= 0
            means[used, 0] = mean[fit.origin[used]]
            known = 0.0 if latent else fit.posterior.data.noise
            variances[used, 0] = np.maximum(variance + known, 1e-300)[fit.origin[used]]
            return Marginals.held(fit.posterior.likelihood, means, variances).mixture

        return self._predictive([mixture(fit) for fit in self.fits_], len(codes), latent)

    def update(self, X: Any, y: Any, noise_variance: Any = None) -> Self:
        """Add rows without learning the parameters again (exact GP only)."""
        old = self._exact("update")
        table, Y, _, noise, *_ = self._read_rows(X, y, None, noise_variance, self.target_names_)
        if Y.shape[1] != len(self.fits_):
            raise ValueError(f"y has {Y.shape[1]} targets, but the model has {len(self.fits_)}")
        codes = self._codes(table)
        for column, values in zip(self.encoder_.used, codes.T, strict=True):
            if column.unseen(values).any() and len(column.levels) < MAX_CATEGORIES:
                raise ValueError(
                    f"column {column.name!r} has a new category, which needs a new fit"
                )
        with precision():
            self.fits_ = tuple(
                map(functools.partial(self._extended, codes), self.fits_, Y.T, noise.T)
            )
        self.codes_, self.encoder_ = np.vstack([old, codes]), self.encoder_.covering(codes)
        return self

    def _extended(self, codes: np.ndarray, fit: Fit, y: np.ndarray, noise: np.ndarray) -> Fit:
        assert isinstance(fit.posterior, ExactPosterior) and fit.origin is not None
        noise = noise + doubt(fit.posterior, self.encoder_, codes)[:, 0]
        new = Data.of(self.encoder_.inputs(codes), y, noise=noise).padded()
        present = ~np.isnan(y)
        origin = np.where(present, fit.rows + np.cumsum(present) - 1, -1)
        return replace(
            fit,
            posterior=to_numpy(fit.posterior.extend(new)).compact(),
            rows=fit.rows + int(present.sum()),
            origin=np.concatenate([fit.origin, origin]),
            missing_targets=fit.missing_targets + int((~present).sum()),
        )
