"""A Gaussian mixture over the inputs, learned from rows with gaps, which says what may fill one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from stratagp.numerics.quadrature import normal_points
from stratagp.registry import register

MAX_WIDTH = 64
_ROWS, _WORK = 2000, 4e6  # the rows used, and the ceiling on rows × components × width²
_FLOOR = 1e-3  # on a component's variances, as a share of the data's


@register
@dataclass(frozen=True)
class InputDensity:
    centre: np.ndarray
    unit: np.ndarray
    log_weights: np.ndarray
    means: np.ndarray  # in units, as are the covariances
    covariances: np.ndarray

    @property
    def numbers_a_row(self) -> int:
        return self.covariances.size

    def _given(self, X: np.ndarray) -> tuple[np.ndarray, ...]:
        """ln π p(known cells) and the means for each row; covariances for each pattern of gaps."""
        patterns, pattern = np.unique(~np.isnan(X), axis=0, return_inverse=True)
        both, C = (patterns[:, :, None] & patterns[:, None])[:, None], self.covariances
        own = np.where(both, C, np.eye(X.shape[1]))
        precision = np.linalg.inv(own) * both
        offsets = np.nan_to_num(
            ((X - self.centre) / self.unit).clip(-1e6, 1e6)[:, None] - self.means
        )
        solved = (precision[pattern] @ offsets[..., None])[..., 0]
        squares = np.sum(offsets * solved, axis=2) + np.linalg.slogdet(own)[1][pattern]
        means = self.means + (solved.swapaxes(0, 1) @ C).swapaxes(0, 1)
        return self.log_weights - squares / 2, means, C - C @ precision @ C, pattern

    def _improved(self, X: np.ndarray) -> "InputDensity":
        """A step of EM. A few rows' worth of the average covariance steadies small components."""
        log_joint, means, covariances, pattern = self._given(X)
        shares = softmax(log_joint, axis=1) + 1e-12
        counts, by_pattern = shares.sum(axis=0), np.zeros(covariances.shape[:2])
        centres = np.einsum("nk,nkd->kd", shares, means) / counts[:, None]
        offsets = (means - centres).swapaxes(0, 1)
        np.add.at(by_pattern, pattern, shares)
        scatter = (offsets.mT * shares.T[:, None]) @ offsets + np.einsum(
            "pk,pkde->kde", by_pattern, covariances
        )
        usual = np.diag(np.diag(scatter.sum(axis=0))) / len(X)
        found = (scatter + usual) / (counts[:, None, None] + 1) + _FLOOR * np.eye(X.shape[1])
        return InputDensity(self.centre, self.unit, np.log(counts / len(X)), centres, found)

    @staticmethod
    def learn(X: np.ndarray) -> "InputDensity":
        """The size is doubled while that helps on rows that are held out."""
        # Sorted and without copies, so that neither the order of the rows nor their weights matter.
        X = np.unique(np.where(np.isnan(X), np.inf, X), axis=0)
        X = np.where(np.isinf(X), np.nan, X)
        centre, unit = np.nanmean(X, axis=0), np.nanstd(X, axis=0)
        unit = np.where(unit > 1e-14 * np.abs(centre), unit, 1e-8 * np.abs(centre) + 1e-100)
        X = np.random.default_rng(0).permutation(X)[:_ROWS]
        width, held_out = X.shape[1], len(X) // 5
        best = InputDensity(centre, unit, np.zeros(1), np.zeros((1, width)), np.eye(width)[None])
        trial, score, failures = best, -np.inf, 0
        while failures < 2 and len(X) * trial.numbers_a_row <= max(_WORK, len(X) * width**2):
            for _ in range(20):
                trial = trial._improved(X[held_out:])
            found = logsumexp(trial._given(X[: max(held_out, 1)])[0], axis=1).mean()
            best, score, failures = (
                (trial, found, 0) if found > score + 0.02 else (best, score, failures + 1)
            )
            if len(trial.means) >= min(32, len(X) / 20):
                break
            trial = trial._split()
        for _ in range(10):
            best = best._improved(X)
        return best

    def _split(self) -> "InputDensity":
        """Each component as two, along its longest axis."""
        values, vectors = np.linalg.eigh(self.covariances)
        step = 0.8 * np.sqrt(values[:, -1:]) * vectors[:, :, -1]
        narrower = self.covariances - step[:, :, None] * step[:, None]
        parts = (
            np.tile(self.log_weights - np.log(2), 2),
            np.vstack([self.means - step, self.means + step]),
        )
        return InputDensity(self.centre, self.unit, *parts, np.vstack([narrower, narrower]))

    def moments(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each cell given the rest of its row."""
        log_joint, means, covariances, pattern = self._given(X)
        shares = softmax(log_joint, axis=1)[..., None]
        mean = np.sum(shares * means, axis=1)
        own = np.diagonal(covariances, axis1=2, axis2=3)[pattern].clip(0)
        variance = np.sum(shares * (own + (means - mean[:, None]) ** 2), axis=1)
        gaps = np.isnan(X)
        return np.where(gaps, self.centre + self.unit * mean, X), gaps * self.unit**2 * variance

    def draws(self, X: np.ndarray, count: int) -> np.ndarray:
        """(rows, count, columns): evenly spread completions, by random numbers that rows share."""
        log_joint, means, covariances, pattern = self._given(X)
        ends, levels = softmax(log_joint, axis=1).cumsum(axis=1), (np.arange(count) + 0.5) / count
        chosen = np.sum(ends[:, None, :-1] < levels[:, None], axis=2)
        roots = np.linalg.cholesky(covariances + 1e-9 * np.eye(X.shape[1]))[
            pattern[:, None], chosen
        ]
        noise = np.random.default_rng(0).permutation(normal_points(count, X.shape[1]))[..., None]
        found = np.take_along_axis(means, chosen[..., None], axis=1) + (roots @ noise)[..., 0]
        return np.where(np.isnan(X)[:, None], self.centre + self.unit * found, X[:, None])
