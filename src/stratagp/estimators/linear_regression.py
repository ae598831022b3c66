"""Bayesian linear regression that can take its rows in batches."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stratagp.data import Data
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.fitting.problem import Fit
from stratagp.estimators.regressor import Regressor
from stratagp.layers import BasisRegression
from stratagp.likelihoods import Gaussian, Likelihood
from stratagp.models.shallow.basis import BasisPosterior, PlaneBasis
from stratagp.numerics.chunks import chunk_size
from stratagp.numerics.scope import precision, to_numpy
from stratagp.parameters import Gaussian as Weights
from stratagp.parameters import log_prior, unwrap
from stratagp.parts import positive
from stratagp.registry import register
from stratagp.training import Progress, descend
from stratagp.training.quasi_newton import loss_and_gradient

_VAGUE = 1e4  # the intercept's prior variance, in variances of the target


@register
@dataclass(frozen=True)
class Seen:
    """All that is kept of one target's rows, measured from the first so that offsets cancel."""

    sums: BasisRegression
    origin: np.ndarray  # the first row's inputs and then its target
    rows: int = 0
    missing: int = 0

    def add(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> "Seen":
        data, sums = Data.of(X, y, weights), self.sums
        size = chunk_size(len(data), X.shape[1])
        for start in range(0, len(data), size):
            part = data.take(slice(start, start + size)).padded(size)
            features = np.column_stack([np.ones(size), part.X - self.origin[:-1]])
            sums = sums.add(features, part.y[:, 0] - self.origin[-1], part.weights[:, 0])
        rows, missing = np.count_nonzero(data.weights), np.isnan(y).sum()
        return Seen(to_numpy(sums), self.origin, self.rows + int(rows), self.missing + int(missing))

    def standardised(self) -> tuple[BasisRegression, np.ndarray, np.ndarray]:
        """The sums with every column centred and scaled, and those means and spreads."""
        factor, count = self.sums.factor.copy(), float(self.sums.count)
        means = self.origin + factor[0, 1:] / factor[0, 0]
        factor[0, 1:] = 0
        spreads = np.linalg.norm(factor[:, 1:], axis=0) / count**0.5
        constant = spreads <= 1e-15 * np.abs(means)
        spreads = np.where(constant, np.where(means == 0, 1.0, np.abs(means)), spreads)
        factor[:, 1:] *= ~constant / spreads
        # Weights that average under 1 are relative.
        total = max(count, self.rows)
        return BasisRegression(factor * (total / count) ** 0.5, np.array(total)), means, spreads


def _loss(scales: Any, sums: BasisRegression, _: None) -> Any:
    slope_variance, noise = unwrap(scales)
    first = np.arange(len(sums.factor) - 1) == 0
    return -sums.log_evidence(_VAGUE * first + slope_variance * ~first, noise) - log_prior(scales)


def _conclude(seen: Seen) -> Fit:
    """The slopes' common prior variance and the noise by evidence, and the weights given those."""
    sums, means, spreads = seen.standardised()
    start = positive(1 / (len(means) - 1), highest=1e9), positive(0.1, lowest=1e-11)
    evaluate = functools.partial(loss_and_gradient, _loss, parameters=start, data=sums)
    trained = descend(lambda steps: evaluate(steps=steps), start, float(sums.count), tolerance=1e-8)
    slope_variance, noise = unwrap(trained.parameters)
    variances = np.append(_VAGUE, np.full(len(means) - 1, slope_variance))
    found, level = to_numpy(sums.weights(variances, noise)), means[-1] * np.eye(len(means), 1)
    posterior = BasisPosterior(
        Gaussian(noise * spreads[-1] ** 2),
        PlaneBasis(means[:-1], spreads[:-1]),
        Weights(level + spreads[-1] * found.mean, spreads[-1] * found.root),
        Weights(level, spreads[-1] * np.diag(np.sqrt(variances))[None]),
    )
    evidence = float(sums.log_evidence(variances, noise)) - sums.count * np.log(spreads[-1])
    outcome = float(evidence), trained.steps, trained.status, seen.rows, np.abs(found.mean[1:, 0])
    return Fit("linear", "a plane in the inputs", posterior, *outcome, None, seen.missing)


@register
class BayesianLinearRegression(Regressor):
    """A plane with Gaussian weights. The noise and the slopes' prior come from the evidence.

    Its memory does not grow with the rows, and `partial_fit` gives what `fit` would on them all.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Learn from these rows alone. A weight is a number of copies; NaN targets are left out."""
        return super().fit(X, y, sample_weight)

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
        X, (Y, weights, _) = encoder.inputs(codes), columns
        first = np.argmax(~np.isnan(Y) & (weights > 0), axis=0)
        empty = BasisRegression.empty(X.shape[1] + 1)
        seen = [Seen(empty, np.append(X[row], y[row])) for row, y in zip(first, Y.T, strict=True)]
        return self._absorb(seen, X, Y, weights)

    def _absorb(self, seen: Any, X: np.ndarray, Y: np.ndarray, weights: Any) -> tuple[Fit, ...]:
        seen = tuple(each.add(X, y, w) for each, y, w in zip(seen, Y.T, weights.T, strict=True))
        fits, self.seen_ = tuple(map(_conclude, seen)), seen
        return fits

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The first batch fixes the categories and what fills a missing input."""
        if not hasattr(self, "fits_"):
            return self.fit(X, y, sample_weight)
        codes, Y, weights, _ = self._read_more(X, y, sample_weight, None)
        with precision():
            self.fits_ = self._absorb(self.seen_, self.encoder_.inputs(codes), Y, weights)
        self.encoder_ = self.encoder_.covering(codes)
        return self

    @property
    def coef_(self) -> np.ndarray:
        """The slope along each encoded input, with a first axis for several targets."""
        return np.array(
            self._each(lambda f: f.posterior.weights.mean[1:, 0] / f.posterior.basis.unit)
        )

    @property
    def coef_std_(self) -> np.ndarray:
        def std(posterior: Any) -> np.ndarray:
            return np.linalg.norm(posterior.weights.root[0, 1:], axis=1) / posterior.basis.unit

        return np.array(self._each(lambda fit: std(fit.posterior)))

    @property
    def intercept_(self) -> np.ndarray:
        """The prediction where every encoded input is zero."""
        zero = np.zeros((1, self.coef_.shape[-1]))
        return np.array(self._each(lambda fit: fit.posterior.mixture(zero)[0].item()))
