"""The base of estimators that model a row's targets together, as a mixture of Gaussians."""

import copy
import functools
from typing import Any

import numpy as np
from sklearn.utils import Tags, check_random_state

from stratagp.estimators.arguments import read_targets
from stratagp.estimators.base import Estimator, check_count
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.supervised import usable_rows
from stratagp.likelihoods import Gaussian
from stratagp.numerics.chunks import map_rows
from stratagp.predictive import Marginals, Predictive


class JointEstimator(Estimator):
    """A subclass supplies `_components` and `_log_prob`, and counts its components."""

    components_: int
    target_names_: tuple[str, ...]
    target_shape_: tuple[int, ...]

    def _components(self, codes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Log weights, means and covariances, each with rows and components as its first axes."""
        raise NotImplementedError

    def _log_prob(self, codes: np.ndarray, Y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _read(self, X: Any, y: Any) -> tuple[Encoder, np.ndarray, np.ndarray, tuple[Any, Any]]:
        """The encoder, codes and targets, and the targets' names and shape."""
        self._check_settings()
        table, (values, names) = self._table_for(X, y), read_targets(y)
        Y = values.reshape(len(values), -1)
        encoder, codes = Encoder.learn(table, usable_rows(Y, np.ones(Y.shape), names), False)
        return encoder, codes, Y, (names, values.shape[1:])

    def _read_new(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        codes = self._codes(self._table_for(X, y))
        Y = read_targets(y, self.target_names_)[0].reshape(len(codes), -1)
        if Y.shape[1] != len(self.target_names_):
            raise ValueError(f"y has {Y.shape[1]} targets, not {len(self.target_names_)}")
        return codes, Y

    def _in_chunks(self, function: Any, *arrays: np.ndarray) -> Any:
        size = self.components_ * len(self.target_names_) ** 2
        return map_rows(function, *arrays, numbers_a_row=size)

    def predict_dist(self, X: Any) -> Predictive:
        """The distribution of each target at each row, which is a mixture."""
        return self.predict_codes(self._codes(X))

    def predict_codes(self, codes: np.ndarray) -> Predictive:
        """`predict_dist` for rows that `encoder_` has already read."""
        # A copy, so that a later fit leaves this prediction as it is.
        mixture = functools.partial(_one_target, copy.copy(self), codes)
        outputs = [
            Marginals([Gaussian(0.0)], functools.partial(mixture, at), self.components_)
            for at in range(len(self.target_names_))
        ]
        return Predictive(outputs, (len(codes), *self.target_shape_), self.target_names_)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean, and on request the standard deviation of a new observation."""
        dist = self.predict_dist(X)
        return (dist.mean, dist.std) if return_std else dist.mean

    def covariance(self, X: Any) -> np.ndarray:
        """(rows, targets, targets): the covariance between the targets at each row."""

        def chunk(codes: np.ndarray) -> np.ndarray:
            log_weights, means, covariances = self._components(codes)
            weights = np.exp(log_weights)
            offsets = means - np.einsum("nk,nkd->nd", weights, means)[:, None]
            total = covariances + offsets[..., None] * offsets[..., None, :]
            return np.einsum("nk,nkde->nde", weights, total)

        codes = self._codes(X)
        return self._in_chunks(chunk, codes)

    def correlation(self, X: Any) -> np.ndarray:
        """`covariance`, scaled to ones on the diagonal."""
        covariance = self.covariance(X)
        std = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        return covariance / (std[:, :, None] * std[:, None, :])

    def log_prob(self, X: Any, y: Any) -> np.ndarray:
        """The log density of each row's targets together. NaN targets are integrated out."""
        codes, Y = self._read_new(X, y)
        return self._in_chunks(self._log_prob, codes, Y)

    def sample(self, X: Any, n_samples: int = 1, *, random_state: Any = 0) -> np.ndarray:
        """(samples, rows), with a last axis for several targets. Rows are drawn independently."""
        check_count("n_samples", n_samples, 10**6, optional=False)
        codes, rng = self._codes(X), check_random_state(random_state)

        def chunk(codes: np.ndarray) -> np.ndarray:
            log_weights, means, covariances = self._components(codes)
            luck = rng.gumbel(size=(len(codes), n_samples, log_weights.shape[1]))
            chosen = np.arange(len(codes))[:, None], np.argmax(log_weights[:, None] + luck, axis=2)
            noise = rng.normal(size=(len(codes), n_samples, means.shape[2], 1))
            return means[chosen] + (np.linalg.cholesky(covariances)[chosen] @ noise)[..., 0]

        draws = self._in_chunks(chunk, codes).swapaxes(0, 1)
        return draws.reshape(n_samples, len(codes), *self.target_shape_)


def _one_target(model: JointEstimator, codes: np.ndarray, at: int, rows: np.ndarray) -> Any:
    def chunk(codes: np.ndarray) -> tuple[np.ndarray, ...]:
        log_weights, means, covariances = model._components(codes)
        return means[..., [at]], covariances[..., at, [at]], log_weights

    return model._in_chunks(chunk, codes[rows])
