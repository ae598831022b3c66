"""Copied rows and row weights, which are one thing: a weight of 3 is three copies."""

from dataclasses import dataclass

import numpy as np

from stratagp.data import Data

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
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, noise: np.ndarray, *, counts: bool = False
) -> MergedRows:
    """Drop rows without a target or a weight, and add up the weights of equal rows.

    With `counts` the likelihood is discrete, so that equal rows are evidence like any other.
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
    if counts:
        total = total if whole else total / weights[kept].mean()
        # Repeats that never once disagree are copies, which would reward a kernel that memorises.
        copied = whole and np.array_equal(new_input, new_row)
        learning = Data.of(*rows, 1.0 if copied else total, noise[first])
        return MergedRows(learning, Data.of(*rows, total, noise[first]), origin)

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
