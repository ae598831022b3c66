"""When each row was recorded, and in which sequence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stratagp.kernels import Kernel
from stratagp.layers import Normals
from stratagp.layers.coupled import JITTER
from stratagp.numerics.chunks import pad_rows, padded_size
from stratagp.registry import register
from stratagp.tables import cells

PIECE = 256  # frames that are coupled in training, at a cost of their cube
_WINDOW = 768  # frames that inform a prediction


def read_times(time: Any) -> np.ndarray:
    column = pd.Series(np.ravel(time) if np.ndim(time) != 1 else time, name="time")
    values = (cells.days if cells.kind_of(column) == "date" else cells.numbers)(column)[0]
    if np.isnan(values).any():
        raise ValueError(f"time has {np.isnan(values).sum():,} missing values")
    return values


@register
@dataclass(frozen=True)
class Timeline:
    time: np.ndarray
    sequence: np.ndarray  # each row's position in `labels`
    labels: tuple[str, ...]

    @staticmethod
    def of(rows: int, time: Any, sequence: Any) -> "Timeline":
        """By default there is one sequence, and a sequence's rows are at times 0, 1, 2, ..."""
        for name, given in (("time", time), ("sequence", sequence)):
            if given is not None and np.size(given) != rows:
                raise ValueError(
                    f"{name} has {np.size(given):,} values, but there are {rows:,} rows"
                )
        named = pd.Series(np.zeros(rows, int) if sequence is None else np.ravel(sequence))
        if named.isna().any():
            raise ValueError(f"sequence has {named.isna().sum():,} missing values")
        index, labels = pd.factorize(cells.labels(named))
        counted = named.groupby(index).cumcount().to_numpy(float)
        return Timeline(counted if time is None else read_times(time), index, tuple(labels))

    def take(self, rows: np.ndarray) -> "Timeline":
        return Timeline(self.time[rows], self.sequence[rows], self.labels)

    def sequences(self) -> list[np.ndarray]:
        """The rows of each sequence, in order of time."""
        order = np.lexsort([self.time, self.sequence])
        return np.split(order, 1 + np.flatnonzero(np.diff(self.sequence[order])))

    def pieces(self) -> list[np.ndarray]:
        """The sequences, with long ones cut so that the pieces are of like length."""
        sequences = self.sequences()
        lengths = np.array([len(each) for each in sequences])
        longest = min(PIECE, 1.5 * np.average(lengths, weights=lengths))
        return [
            part for each in sequences for part in np.array_split(each, -(-len(each) // longest))
        ]

    def layout(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Rows piece by piece and padded to one length, which of those are real, and the pieces."""
        pieces = self.pieces()
        size = -(-max(map(len, pieces)) // 8) * 8
        real = np.concatenate([np.arange(size) < len(each) for each in pieces])
        return np.concatenate([pad_rows(each, size) for each in pieces]), real, len(pieces)


def follow(kernel: Kernel, known: np.ndarray, sites: Normals, wanted: np.ndarray) -> Normals:
    """The latent values of one sequence at the `wanted` times, from its sites at the `known` ones."""

    def covariance(A: np.ndarray, B: np.ndarray | None = None) -> np.ndarray:
        padded = [pad_rows(t, padded_size(len(t)))[:, None] for t in (A, B) if t is not None]
        found = kernel.gram(*padded) if B is None else kernel.cross(*padded)
        return np.array(found)[: len(A), : len(A if B is None else B)]

    mean, variance = np.zeros((2, len(wanted), sites.mean.shape[1]))
    for rows in np.array_split(np.argsort(wanted), -(-len(wanted) // PIECE)):
        times = wanted[rows]
        prior = np.diag(covariance(times)) + JITTER
        variance[rows] = prior[:, None]
        if not len(known):
            continue
        near = np.argsort(np.abs(known[:, None] - times).min(axis=1), kind="stable")[:_WINDOW]
        K, cross = covariance(known[near]), covariance(known[near], times)
        K += JITTER * np.eye(len(K))
        # A frame that was recorded keeps its own share of any white noise.
        same = known[near, None] == times
        cross = np.where(same & (same.sum(axis=0) == 1), prior, cross)
        for at, (t, v) in enumerate(zip(sites.mean[near].T, sites.variance[near].T, strict=True)):
            gain = np.linalg.solve(K + np.diag(v), cross)
            mean[rows, at] = t @ gain
            variance[rows, at] -= np.sum(gain * cross, axis=0)
    return Normals(mean, np.maximum(variance, 1e-12))
