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
_BLOCK = 256  # frames; a prediction reads its own block and the one on either side


def _read_times(time: Any) -> tuple[np.ndarray, bool]:
    column = pd.Series(np.ravel(time) if np.ndim(time) != 1 else time, name="time")
    dated = cells.kind_of(column) == "date"
    values = (cells.days if dated else cells.numbers)(column)[0]
    if np.isnan(values).any():
        raise ValueError(f"time has {np.isnan(values).sum():,} missing values")
    return values, dated


def _name(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


@register
@dataclass(frozen=True)
class Timeline:
    time: np.ndarray
    sequence: np.ndarray  # each row's position in `labels`
    labels: tuple[str, ...]
    dated: bool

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
        index, labels = pd.factorize(named.astype(object).map(_name))
        counted = named.groupby(index).cumcount().to_numpy(float)
        values, dated = (counted, False) if time is None else _read_times(time)
        return Timeline(values, index, tuple(labels), dated)

    def take(self, rows: np.ndarray) -> "Timeline":
        return Timeline(self.time[rows], self.sequence[rows], self.labels, self.dated)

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


def follow(
    kernels: Kernel, known: np.ndarray, sites: Normals, wanted: np.ndarray, same: np.ndarray
) -> Normals:
    """One sequence's latent values at the `wanted` times, from its sites at the `known` ones.

    `same` is each wanted frame's place among the known, or −1: it keeps its own white noise.
    """
    order, found = np.argsort(known, kind="stable"), np.zeros((2, len(wanted), sites.mean.shape[1]))
    places = np.where(
        same < 0, np.searchsorted(known[order], wanted), np.append(order.argsort(), 0)[same]
    )
    blocks = places // _BLOCK * (len(known) > 3 * _BLOCK)
    for block in np.unique(blocks):
        first, own = max(block - 1, 0) * _BLOCK, np.flatnonzero(blocks == block)
        near = order[first : first + 3 * _BLOCK]
        for rows in np.array_split(own, -(-len(own) // _BLOCK)):
            identical = near[:, None] == same[rows]
            found[:, rows] = _regress(
                kernels, known[near], sites.take(near), wanted[rows], identical
            )
    return Normals(found[0], np.maximum(found[1], 1e-12))


def _regress(
    kernels: Kernel, known: np.ndarray, sites: Normals, wanted: np.ndarray, identical: np.ndarray
) -> np.ndarray:
    times = (pad_rows(t, padded_size(len(t)))[:, None] for t in (np.append(known, 0.0), wanted))
    (n, m), moments = identical.shape, []
    each = *to_numpy(_covariances(kernels, *times)), sites.mean.T, sites.variance.T
    for K, cross, prior, t, v in zip(*each, strict=True):
        cross = np.where(identical, prior[:m], cross[:n, :m])
        gain = np.linalg.solve(K[:n, :n] + np.diag(v + JITTER), cross)
        moments.append((t @ gain, prior[:m] - np.sum(gain * cross, axis=0)))
    return np.moveaxis(np.array(moments), 0, 2)
