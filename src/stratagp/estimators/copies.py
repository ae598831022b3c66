"""Copied rows and row weights, which are one thing: a weight of 3 is three copies."""

from dataclasses import dataclass

import numpy as np

from stratagp.data import Data
from stratagp.likelihoods import Likelihood
from stratagp.likelihoods.classes import Categorical

_FEW_VALUES = 32


@dataclass(frozen=True)
class MergedRows:
    """The distinct rows in a fixed order, so that a fit does not depend on the order given.

    Exact copies agree perfectly, which a likelihood reads as proof that there is no noise. So
    they pull the prediction with their full weight, but count once while parameters are learned.
    """

    learning: Data
    conditioning: Data
    origin: np.ndarray  # for each given row its distinct row, or -1 if it was left out

    @property
    def differ(self) -> bool:
        return not np.array_equal(self.learning.weights, self.conditioning.weights)


def _starts(table: np.ndarray) -> np.ndarray:
    """Marks each row that differs from the one before it."""
    return np.concatenate([[True], (table[1:] != table[:-1]).any(axis=1)])


def merge_rows(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    noise: np.ndarray,
    likelihood: Likelihood | None = None,
) -> MergedRows:
    """Drop rows without a target or a weight, and add up the weights of equal rows.

    Under a discrete likelihood equal rows are evidence like any other.
    """
    kept = np.flatnonzero((weights > 0) & ~np.isnan(y))
    order = kept[np.argsort(X[kept, 0], kind="stable")]
    if not np.all(np.diff(X[order, 0])):
        order = kept[np.lexsort([noise[kept], y[kept], *X[kept].T[::-1]])]
    new_input = _starts(X[order])
    new_row = new_input | _starts(np.column_stack([y, noise])[order])
    origin = np.full(len(X), -1)
    origin[order] = np.cumsum(new_row) - 1
    total = np.add.reduceat(weights[order], np.flatnonzero(new_row))

    first = order[new_row]
    rows, whole = (X[first], y[first]), np.all((total % 1 == 0) & (total < 2**53))
    if likelihood is not None and likelihood.discrete:
        learning = total = total if whole else total / weights[kept].mean()
        # Where equal inputs never disagree, a heavy row would reward a kernel that memorises it.
        if np.array_equal(new_input, new_row):
            kinds = y[first].astype(int) if isinstance(likelihood, Categorical) else 0 * first
            heaviest = np.max(np.bincount(kinds, total) / np.bincount(kinds).clip(1))
            learning = np.minimum(total / heaviest, 1)
        found = (Data.of(*rows, each, noise[first]) for each in (learning, total))
        return MergedRows(next(found), next(found), origin)

    # Rows with one input form a group, in which different targets are true replicates. A target
    # with few values ties by chance too, so there only a factor common to the group is copying.
    groups, group = np.flatnonzero(new_input[new_row]), np.cumsum(new_input[new_row]) - 1
    discrete = len(np.unique(y[kept])) <= min(_FEW_VALUES, len(total) - 1)
    if discrete and whole:
        copies = np.gcd.reduceat(total.astype(np.int64), groups)
    else:
        copies = np.maximum.reduceat(total, groups)
    usual = np.quantile(copies, 0.5, method="higher")
    learning = Data.of(*rows, total / np.maximum(copies, usual)[group], noise[first])
    return MergedRows(learning, Data.of(*rows, total / usual, noise[first]), origin)
