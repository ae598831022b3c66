"""The base of all regressors: numeric targets, and every kind of prediction."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from stratagp import queries
from stratagp.estimators.arguments import read_targets
from stratagp.estimators.base import check_count
from stratagp.estimators.encoding import MAX_CATEGORIES
from stratagp.estimators.fitting.problem import Fit
from stratagp.estimators.pieces import is_in_pieces, lazily
from stratagp.estimators.prediction import corrections, noiseless
from stratagp.estimators.sampling import draw, evaluate_paths, latent_covariance
from stratagp.estimators.supervised import Supervised, check_targets, per_target
from stratagp.likelihoods import Likelihood
from stratagp.models import Posterior
from stratagp.numerics.scope import precision
from stratagp.predictive import Marginals, Predictive
from stratagp.tables import Scan

MAX_JOINT_ROWS = 10_000


class Regressor(RegressorMixin, Supervised):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_rows(
        self, X: Any, y: Any, sample_weight: Any, noise_variance: Any, order: Sequence[str] = ()
    ) -> tuple[Any, ...]:
        """The table; targets, weights and known noise as (rows, targets); y's names and shape."""
        table, (values, names) = self._table_for(X, y), read_targets(y, order)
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
        return self._fit(X, y, sample_weight, noise_variance)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        noise_variance: Any,
        input_variance: Any = None,
        **more: Any,
    ) -> Self:
        self._check_settings()
        table, Y, weights, noise, names, shape = self._read_rows(
            X, y, sample_weight, noise_variance
        )
        self._refuse_noise_under_a_link(self._part("likelihood"), noise)
        self._learn(
            table, Y, weights, noise, names, self._part("likelihood"), input_variance, **more
        )
        self.target_shape_ = shape
        return self

    def _read_more(
        self, X: Any, y: Any, sample_weight: Any, noise_variance: Any
    ) -> tuple[Any, ...]:
        """Codes, targets, weights and known noise of rows that are added to a fitted model."""
        names = self.target_names_
        table, Y, weights, noise, *_ = self._read_rows(X, y, sample_weight, noise_variance, names)
        codes = self._codes(table)
        if Y.shape[1] != len(names):
            raise ValueError(f"y has {Y.shape[1]} targets, but the model has {len(names)}")
        for at, fit in enumerate(self.fits_):
            check_targets(table, Y[:, [at]], [names[at]], fit.posterior.likelihood)
            self._refuse_noise_under_a_link(fit.posterior.likelihood, noise)
        for column, values in zip(self.encoder_.used, codes.T, strict=True):
            if column.unseen(values).any() and len(column.levels) < MAX_CATEGORIES:
                raise ValueError(
                    f"column {column.name!r} has a new category, which needs a new fit"
                )
        return codes, Y, weights, noise

    def _refuse_noise_under_a_link(self, likelihood: Likelihood, noise: np.ndarray) -> None:
        if likelihood.has_link and noise.any():
            raise ValueError(
                f"noise_variance does not apply to the {type(likelihood).__name__} likelihood"
            )

    def _shaped(self, columns: list[np.ndarray]) -> np.ndarray:
        """Results of each target joined along a last axis, which a flat y does without."""
        return np.stack(columns, axis=-1) if self.target_shape_ else columns[0]

    def _predictive(self, outputs: list[Marginals], rows: int) -> Predictive:
        return Predictive(outputs, (rows, *self.target_shape_), self.target_names_)

    def _output(
        self, fit: Fit, codes: np.ndarray, noise: Any, errors: Any, latent: bool
    ) -> Marginals:
        found = self._marginals(fit, codes, noise, errors)
        return noiseless(found) if latent else found

    def predict_dist(
        self,
        X: Any,
        *,
        latent: bool = False,
        noise_variance: Any = None,
        input_variance: Any = None,
    ) -> Predictive:
        """The distribution of a new observation at each row.

        Args:
            latent: Leave the noise out, and describe the underlying function, in the target's
                units: the rate behind a count, or the median of a warped target.
            noise_variance: Known noise of the new rows, as in `fit`.
            input_variance: Known error of their inputs, as in `GPRegressor.fit`.
        """
        codes = self._codes(X)
        return self.predict_codes(
            codes, latent, noise_variance, self.encoder_.errors(input_variance, codes)
        )

    def predict_codes(
        self,
        codes: np.ndarray,
        latent: bool = False,
        noise_variance: Any = None,
        errors: Any = None,
    ) -> Predictive:
        """`predict_dist` for rows that `encoder_` has already read."""
        noise = per_target("noise_variance", noise_variance, (len(codes), len(self.fits_)), 0.0)
        self._refuse_noise_under_a_link(self.fits_[0].posterior.likelihood, noise)
        pairs = zip(self.fits_, noise.T, strict=True)
        outputs = [self._output(fit, codes, known, errors, latent) for fit, known in pairs]
        return self._predictive(outputs, len(codes))

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The predictive mean, and on request the standard deviation or covariance of new rows."""
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        if is_in_pieces(X) and not return_cov:
            both = self._predict_pieces(X)
            return (both[:, 0], both[:, 1]) if return_std else both[:, 0]
        codes = self._codes(X)
        if not return_cov and (found := self._one_row(queries.moments, codes)):
            mean, std = self._shaped(found)[:, None].copy()
            return (mean, std) if return_std else mean
        dist = self.predict_codes(codes)
        if not return_cov:
            return (dist.mean, dist.std) if return_std else dist.mean
        covariance = self.predict_cov(X, latent=True)
        covariance[np.arange(len(dist)), np.arange(len(dist))] = dist.variance
        return dist.mean, covariance

    def _mean_and_std(self, X: Any, encoder: Any = None) -> np.ndarray:
        if not len(X):
            return np.zeros((0, 2, *self.target_shape_))
        dist = self.predict_codes((encoder or self.encoder_).codes(X, type(self).__name__))
        return np.stack([dist.mean, dist.std], axis=1)

    def _predict_pieces(self, X: Any) -> Any:
        check_is_fitted(self)
        if not isinstance(X, Scan):
            return lazily(self._mean_and_std, X, 2, *self.target_shape_)
        parts, encoder = [], self.encoder_
        for chunk in X.expecting(*(column.name for column in encoder.used)):
            parts.append(self._mean_and_std(chunk, encoder))
            encoder = encoder.reading_on(chunk)
        return np.concatenate(parts)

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
        stds = self.predict_dist(X, latent=True).std.reshape(len(inputs), -1).T
        posteriors = (fit.posterior for fit in self.fits_)
        return self._shaped(
            list(map(functools.partial(latent_covariance, inputs), posteriors, added, stds))
        )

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
            draws = map(
                functools.partial(draw, inputs, latent), posteriors, keys, added, range(len(keys))
            )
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
