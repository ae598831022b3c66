"""When each row was recorded, and in which sequence."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array

from stratagp.kernels import Kernel
from stratagp.layers import Normals
from stratagp.layers.coupled import JITTER
from stratagp.numerics.chunks import pad_rows, padded_size
from stratagp.numerics.scope import to_numpy
from stratagp.parameters import formula
from stratagp.registry import register
from stratagp.tables import cells

_WORK = 2e7  # a ceiling on frames × piece², which sets how many frames are coupled in training
_QUERIES, _WINDOW = 256, 768  # times that are predicted at once, and frames that inform them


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
        longest = min(
            max(96, np.sqrt(_WORK / len(self.time))), 1.5 * np.average(lengths, weights=lengths)
        )
        return [
            part for each in sequences for part in np.array_split(each, -(-len(each) // longest))
        ]

    def layout(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Rows piece by piece and padded to one length, which of those are real, and the pieces."""
        pieces = self.pieces()
        size = -(-max(map(len, pieces)) // 8) * 8
        real = np.concatenate([np.arange(size) < len(each) for each in pieces])
        return np.concatenate([pad_rows(each, size) for each in pieces]), real, len(pieces)


@formula
def _covariances(kernels: Kernel, known: Any, wanted: Any) -> tuple[Array, ...]:
    def each(k: Kernel) -> tuple[Array, ...]:
        return k.gram(known), k.cross(known, wanted), k.diagonal(wanted) + JITTER

    return jax.lax.map(each, kernels)


def follow(kernels: Kernel, known: np.ndarray, sites: Normals, wanted: np.ndarray) -> Normals:
    """One sequence's latent values at the `wanted` times, from its sites at the `known` ones."""
    mean, variance = np.zeros((2, len(wanted), sites.mean.shape[1]))
    for rows in np.array_split(np.argsort(wanted), -(-len(wanted) // _QUERIES)):
        near = np.argsort(np.abs(known[:, None] - wanted[rows]).min(axis=1), kind="stable")[
            :_WINDOW
        ]
        times = (np.append(known[near], 0.0), wanted[rows])
        found = to_numpy(
            _covariances(kernels, *(pad_rows(t, padded_size(len(t)))[:, None] for t in times))
        )
        n, m, same = len(near), len(rows), known[near, None] == wanted[rows]
        for at, (K, cross, prior) in enumerate(zip(*found, strict=True)):
            # A frame that was recorded keeps its own share of any white noise.
            cross = np.where(same & (same.sum(axis=0) == 1), prior[:m], cross[:n, :m])
            gain = np.linalg.solve(K[:n, :n] + np.diag(sites.variance[near, at] + JITTER), cross)
            mean[rows, at] = sites.mean[near, at] @ gain
            variance[rows, at] = prior[:m] - np.sum(gain * cross, axis=0)
    return Normals(mean, np.maximum(variance, 1e-12))
