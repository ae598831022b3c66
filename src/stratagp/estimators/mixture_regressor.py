"""Gaussian mixture regression."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from stratagp.estimators.joint import JointEstimator
from stratagp.estimators.summary import unused_columns
from stratagp.models.shallow.mixture import JointMixture
from stratagp.parts import spread
from stratagp.registry import register
from stratagp.training import Progress

_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_FLOORS = (1e-6, 1e-4, 1e-3, 1e-2)  # on a component's variances, as shares of the data's
_SEARCH_ROWS, _FOLDS = 5000, 4


def _fit_mixture(
    table: np.ndarray, size: int, floor: float, seed: int, tol: float = 1e-3
) -> JointMixture:
    # A mixture needs two rows, and doubling them changes nothing.
    table = table if len(table) > 1 else np.tile(table, (2, 1))
    with warnings.catch_warnings():  # Validation judges a fit that stopped early like any other.
        warnings.simplefilter("ignore", ConvergenceWarning)
        found = GaussianMixture(size, tol=tol, reg_covar=floor, random_state=seed).fit(table)
    return JointMixture(np.log(found.weights_), found.means_, found.covariances_)


def _choose(
    table: np.ndarray, inputs: int, groups: np.ndarray, sizes: Any, seed: int, progress: Progress
) -> tuple[int, float]:
    """The size and floor with the best ln p(y | x) on groups that were held out."""
    rng = np.random.default_rng(seed)
    folds = rng.permutation(groups.max() + 1)[groups] % _FOLDS
    chosen = rng.permutation(len(table))[:_SEARCH_ROWS]
    table, folds, scores = table[chosen], folds[chosen], {}
    fewest = len(table) - np.bincount(folds).max()

    def score(size: int, floor: float) -> float:
        if (size, floor) not in scores:
            total = 0.0
            for fold in np.unique(folds):
                mixture = _fit_mixture(table[folds != fold], size, floor, seed, tol=1e-2)
                total += mixture.log_prob(*np.hsplit(table[folds == fold], [inputs])).sum()
            scores[size, floor] = total
            progress.update(len(scores), -total / len(table))
        return scores[size, floor]

    best = sizes[0], _FLOORS[0]
    if fewest < max(sizes[0], table.shape[1] + 2):
        return sizes[0], _FLOORS[-1]
    try:
        for at, size in enumerate(sizes):
            if at and (size * (table.shape[1] + 1) > fewest or at > sizes.index(best[0]) + 3):
                break
            # The best floor changes slowly with the size, so every other size tries its neighbours.
            near, reach = _FLOORS.index(best[1]), at % 2
            floors = _FLOORS[max(near - reach, 0) : near + reach + 1] if at > 1 else _FLOORS
            best = max([best, *((size, floor) for floor in floors)], key=lambda pair: score(*pair))
    except KeyboardInterrupt:
        progress.interrupted = True
    return best


@register
class GaussianMixtureRegressor(RegressorMixin, JointEstimator):
    """Fits a Gaussian mixture to inputs and targets together, and conditions it on the inputs.

    A prediction can have several modes. It does not widen far from the data.

    Args:
        n_components: Default: by the cross-validated likelihood of the targets, up to 64.
        random_state: Seeds the folds and the mixture's start.
    """

    def __init__(self, n_components: int | None = None, *, random_state: Any = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from the rows that have every target.

        Args:
            groups: A label for each row, such as its demonstration. Validation holds out whole
                groups, without which neighbouring rows of a trajectory make it overconfident.
        """
        encoder, codes, Y, kept = self._read(X, y)
        if groups is not None and np.shape(groups) != (len(Y),):
            raise ValueError(f"groups has shape {np.shape(groups)}, but there are {len(Y)} rows")
        if groups is not None and len(np.unique(np.asarray(groups, str))) < 2:
            raise ValueError("groups must have two labels or more, so that one can be held out")
        complete = ~np.isnan(Y).any(axis=1)
        if complete.sum() < (self.n_components or 1):
            needed = f"and at least {self.n_components or 1} are needed"
            raise ValueError(f"{complete.sum()} rows have every target, {needed}")
        table = np.hstack([encoder.inputs(codes), Y])[complete]
        labels = table if groups is None else np.asarray(groups, str)[complete]
        # Copies of a row stay in one fold, and sorting makes the order of the rows irrelevant.
        order, groups = np.lexsort(table.T), np.unique(labels, axis=0, return_inverse=True)[1]
        fresh = np.append(True, np.diff(table[order], axis=0).any(axis=1))
        # A few copies are an accident, and many are frequencies.
        if fresh.mean() > 0.5 and fresh.sum() >= (self.n_components or 1):
            order = order[fresh]
        centre, unit = table[order].mean(axis=0), spread(table[order])
        standard, sizes = (
            (table[order] - centre) / unit,
            [self.n_components] if self.n_components else _SIZES,
        )
        with self._training() as (seed, progress), threadpool_limits(1):
            inputs = table.shape[1] - Y.shape[1]
            size, floor = _choose(standard, inputs, groups[order], sizes, seed, progress)
            found = _fit_mixture(standard, size, floor, seed)
        covariances = found.covariances * np.outer(unit, unit)
        self.mixture_ = JointMixture(found.log_weights, centre + unit * found.means, covariances)
        self.components_, self.rows_ = size, (int(complete.sum()), len(Y))
        self.encoder_, self.target_names_, self.target_shape_ = encoder, *kept
        return self

    def _components(self, codes: np.ndarray) -> tuple[np.ndarray, ...]:
        return self.mixture_.condition(self.encoder_.with_gaps(codes))

    def _log_prob(self, codes: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return self.mixture_.log_prob(self.encoder_.with_gaps(codes), Y)

    def summary(self) -> str:
        """What was fitted, in words."""
        check_is_fitted(self)
        targets, (used, given) = ", ".join(map(repr, self.target_names_)), self.rows_
        title = f"GaussianMixtureRegressor for {targets}, from {used:,} of {given:,} rows"
        return "\n".join(
            [title, f"  Components: {self.components_}", *unused_columns(self.encoder_)]
        )
