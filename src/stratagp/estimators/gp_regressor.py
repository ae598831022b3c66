"""Regression with one Gaussian process."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stratagp.data import Data
from stratagp.estimators.fitting.hyperparameters import (
    INTEGRATORS,
    check_hyperparameters,
    settle_hyperparameters,
)
from stratagp.estimators.fitting.methods import METHODS, choose_method, fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.fitting.vecchia import fit_vecchia
from stratagp.estimators.in_pieces import fit_in_pieces
from stratagp.estimators.pieces import is_in_pieces, shards_of, stamp_of
from stratagp.estimators.prediction import additive_parts, doubt, latent_mixture, noiseless
from stratagp.estimators.regressor import Regressor
from stratagp.kernels import RBF, Kernel
from stratagp.likelihoods import Gaussian, Likelihood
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
        likelihood: A name in `likelihoods.BY_NAME`, such as "student_t", or a `Likelihood`.
        method: "exact", "sparse", "vecchia", "kalman", "hilbert", "fourier", "variational", "ep",
            "svgp", "semi_described", or "auto" to choose by the data and the other settings.
        hyperparameters: Chosen by "evidence" or by "loo" (leave-one-out), or integrated out by
            "grid", "laplace", "metropolis", "nuts" or "smc".
        n_inducing: Inducing points or basis functions. Default: from the number of rows.
        n_neighbours: Of a row, under "vecchia". Default: 20 in training and 64 in prediction.
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds subsets, inducing points and minibatches.
    """

    choices: ClassVar = {
        "method": ("auto", *METHODS),
        "hyperparameters": ("evidence", "loo", *INTEGRATORS),
    }

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        mean: Mean | None = None,
        likelihood: str | Likelihood = "gaussian",
        method: str = "auto",
        hyperparameters: str = "evidence",
        n_inducing: int | None = None,
        n_neighbours: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.mean = mean
        self.likelihood = likelihood
        self.method = method
        self.hyperparameters = hyperparameters
        self.n_inducing = n_inducing
        self.n_neighbours = n_neighbours
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        noise_variance: Any = None,
        *,
        input_variance: Any = None,
        client: Any = None,
    ) -> Self:
        """Learn from an array or a raw data frame, as every regressor does, or from pieces.

        X may be a `scan_table`, or a Dask array or frame. Then y, the weights and the known noise
        are names of its columns, or Dask collections with the same partitions.

        Args:
            input_variance: Known error of the inputs, in their squared units: a number, one for
                each column or cell, or a mapping from column names to those.
            client: A `distributed.Client`, whose workers hold the pieces and add them up.
        """
        if is_in_pieces(X):
            if input_variance is not None or y is None:
                raise ValueError("a table in pieces needs a target, and takes no input_variance")
            beside = y, sample_weight, noise_variance
            fit_in_pieces(self, shards_of(X, beside, client), stamp_of(X, *beside))
            return self
        if client is not None:
            raise ValueError("with a client, X must be a Dask array or frame, or a scan_table")
        return self._fit(X, y, sample_weight, noise_variance, input_variance)

    def _describes_inputs(self, errors: np.ndarray | None) -> bool:
        automatic = self.method == "auto" and self.hyperparameters == "evidence"
        return self.method == "semi_described" or (automatic and errors is not None)

    def _fit_target(self, problem: Problem) -> Fit:
        asked = "vecchia" if self.method == "auto" and self.n_neighbours else self.method
        method = choose_method(problem, asked)[0]
        check_hyperparameters(self.hyperparameters, method)
        if method == "semi_described" and self.kernel is None:
            problem = replace(problem, kernel=RBF())  # It has the closed form.
        if method == "vecchia":
            return fit_vecchia(problem, "as asked", loo=self.hyperparameters == "loo")
        return fit_shallow(problem, asked, local=self.hyperparameters == "evidence")

    def _fit_again(self, problem: Problem, method: str) -> Fit:
        if method == "vecchia":
            return fit_vecchia(problem, "", loo=self.hyperparameters == "loo")
        return super()._fit_again(problem, method)

    def _finish(self, problem: Problem, fit: Fit) -> Fit:
        return settle_hyperparameters(problem, fit, self.hyperparameters)

    def _draws(self, read: Callable[[Any], pd.DataFrame]) -> Any:
        if self.fits_[0].draws is None:
            raise AttributeError("the parameters were not integrated out; see `hyperparameters`")
        return self._each(lambda fit: read(fit.draws))

    @property
    def draws_(self) -> Any:
        """Equally probable values of the parameters, as a frame with a column for each."""
        return self._draws(lambda draws: pd.DataFrame(draws.values, columns=draws.names))

    @property
    def diagnostics_(self) -> Any:
        """Each parameter's mean and std, and from a sampler its R-hat and effective sample size."""

        def table(draws: Any) -> pd.DataFrame:
            moments = {"mean": draws.values.mean(axis=0), "std": draws.values.std(axis=0)}
            return pd.DataFrame(
                moments | {"r_hat": draws.r_hat, "ess": draws.effective}, draws.names
            )

        return self._draws(table)

    def decompose(self, X: Any) -> dict[str, Predictive]:
        """The latent function's parts: the prior "mean", and each term of a sum of kernels.

        Their means add up to the latent mean. Under a link or a warp they are on its scale.
        """
        codes, parts = self._codes(X), [additive_parts(fit.posterior) for fit in self.fits_]

        def part(name: str) -> Predictive:
            pairs = zip(self.fits_, parts, strict=True)
            fits = (replace(fit, posterior=own[name]) for fit, own in pairs)
            outputs = (self._marginals(fit, codes, np.zeros(len(codes))) for fit in fits)
            plain = [replace(each, likelihoods=[Gaussian(0.0)]) for each in outputs]
            return self._predictive(plain, len(codes))

        return {name: part(name) for name in parts[0]}

    def _remember_rows(self, codes: np.ndarray) -> None:
        exact = all(isinstance(fit.posterior, ExactPosterior) for fit in self.fits_)
        self.codes_ = codes if exact else None

    def _exact(self, action: str) -> np.ndarray:
        check_is_fitted(self)
        if self.codes_ is None:
            raise ValueError(
                f"{action} needs method='exact' and one value for each parameter, "
                f"but this fit is {self.fits_[0].method!r} ({self.fits_[0].reason})"
            )
        return self.codes_

    def leave_one_out(self, *, latent: bool = False) -> Predictive:
        """Each training row predicted from the others, with parameters as fitted (exact GP only).

        A row's exact copies among those given to `fit` are left out with it.
        """
        codes = self._exact("leave_one_out")

        def marginals(fit: Fit) -> Marginals:
            assert isinstance(fit.posterior, ExactPosterior) and fit.origin is not None
            means, variances = latent_mixture(fit.posterior, self.encoder_, codes)
            mean, variance = to_numpy(fit.posterior.leave_one_out())
            used = fit.origin >= 0
            means[used, 0] = mean[fit.origin[used]]
            known = 0.0 if latent else fit.posterior.data.noise
            variances[used, 0] = np.maximum(variance + known, 1e-300)[fit.origin[used]]
            found = Marginals.held(fit.posterior.likelihoods, means, variances)
            return noiseless(found) if latent else found

        return self._predictive([marginals(fit) for fit in self.fits_], len(codes))

    def update(self, X: Any, y: Any, noise_variance: Any = None) -> Self:
        """Add rows without learning the parameters again (exact GP only)."""
        old = self._exact("update")
        codes, Y, _, noise = self._read_more(X, y, None, noise_variance)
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
