"""A Gaussian mixture over inputs and outputs together, conditioned on any of its columns."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import log_softmax, logsumexp

from stratagp.registry import register


@register
@dataclass(frozen=True)
class JointMixture:
    """In NumPy: there is nothing to differentiate, and each size would be compiled anew."""

    log_weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, columns)
    covariances: np.ndarray  # (components, columns, columns)

    def _given(self, rows: np.ndarray, known: np.ndarray, wanted: slice) -> list[np.ndarray]:
        """For each component ln π p(known cells), and the wanted columns' means and covariance."""
        results = []
        for log_weight, mean, C in zip(self.log_weights, self.means, self.covariances, strict=True):
            root = np.linalg.cholesky(C[np.ix_(known, known)])
            white = solve_triangular(root, (rows[:, known] - mean[known]).T, lower=True)
            gain = solve_triangular(root, C[known, wanted], lower=True)
            log_peak = log_weight - np.sum(np.log(np.sqrt(2 * np.pi) * np.diag(root)))
            log_joint = log_peak - np.sum(white**2, axis=0) / 2
            results.append(
                (log_joint, mean[wanted] + white.T @ gain, C[wanted, wanted] - gain.T @ gain)
            )
        return [
            np.stack(each, axis)
            for each, axis in zip(zip(*results, strict=True), (1, 1, 0), strict=True)
        ]

    def _by_pattern(self, rows: np.ndarray, wanted: slice) -> tuple[np.ndarray, ...]:
        """`_given` for each row, with its NaN cells integrated out."""
        patterns, pattern = np.unique(~np.isnan(rows), axis=0, return_inverse=True)
        log_joint = np.empty((len(rows), len(self.means)))
        means, covariances = np.empty((len(rows), *self.means[:, wanted].shape)), []
        for at, known in enumerate(patterns):
            chosen = pattern == at
            found = self._given(rows[chosen], np.flatnonzero(known), wanted)
            log_joint[chosen], means[chosen] = found[:2]
            covariances.append(found[2])
        return log_joint, means, np.array(covariances)[pattern]

    def condition(self, X: np.ndarray) -> tuple[np.ndarray, ...]:
        """The later columns given the first: log weights, means and covariances for each row."""
        log_joint, means, covariances = self._by_pattern(X, slice(X.shape[1], None))
        return log_softmax(log_joint, axis=1), means, covariances

    def log_prob(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """ln p(y | x) of each row's outputs together."""
        both, inputs = (self._by_pattern(rows, slice(0))[0] for rows in (np.hstack([X, Y]), X))
        return logsumexp(both, axis=1) - logsumexp(inputs, axis=1)
