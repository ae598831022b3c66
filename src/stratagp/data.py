"""The rows that a model is fitted to."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from stratagp.numerics.chunks import pad_rows, padded_size
from stratagp.registry import register


@register
class Data(eqx.Module):
    """Inputs, targets and weights. Build it with `Data.of`.

    A weight is the power of a row's likelihood, so padding and missing targets are both weight
    zero. Outputs with the same weights and known noise share a pattern, and so a factorisation.
    """

    X: Any  # (rows, inputs)
    y: Any  # (rows, outputs)
    weights: Any  # (rows, patterns)
    noise: Any  # (rows, patterns): known noise variance, on top of the likelihood's
    pattern: tuple[int, ...] = eqx.field(static=True)  # of each output

    @staticmethod
    def of(X: Any, y: Any, weights: Any = 1.0, noise: Any = 0.0) -> "Data":
        """`y` may hold NaN. `weights` and `noise` are a number, one a row, or one a target."""
        X, y = np.asarray(X, float), np.asarray(y, float)
        if X.ndim != 2 or len(X) != len(y):
            raise ValueError(f"X needs two dimensions and y's rows: got {X.shape} and {y.shape}")
        y = y.reshape(len(X), -1)
        missing = np.isnan(y)
        weights, noise = (
            np.broadcast_to(np.asarray(each, float).T, y.T.shape).T for each in (weights, noise)
        )
        weights = np.where(missing, 0.0, weights)
        # A missing target is stood in for by the mean, which keeps every term finite.
        y = np.where(missing, np.nansum(y, axis=0) / np.maximum((~missing).sum(axis=0), 1), y)
        seen: dict[bytes, int] = {}
        pattern = tuple(
            seen.setdefault(w.tobytes() + v.tobytes(), len(seen))
            for w, v in zip(weights.T, noise.T, strict=True)
        )
        first = [pattern.index(each) for each in range(len(seen))]
        return Data(X, y, weights[:, first], noise[:, first], pattern)

    def __len__(self) -> int:
        return len(self.X)

    def by_output(self, by_pattern: Any) -> Any:
        """From (rows, patterns) to (rows, outputs)."""
        plain = self.pattern == tuple(range(len(self.pattern)))
        return by_pattern if plain else by_pattern[:, np.asarray(self.pattern)]

    @property
    def output_weights(self) -> Any:
        return self.by_output(self.weights)

    def take(self, rows: Any) -> "Data":
        return jax.tree.map(lambda column: column[rows], self)

    def outputs(self, start: int, stop: int) -> "Data":
        """With these targets only."""
        own = self.pattern[start:stop]
        if own == self.pattern:
            return self
        kept = list(dict.fromkeys(own))
        weights, noise = (each[:, np.asarray(kept)] for each in (self.weights, self.noise))
        return Data(self.X, self.y[:, start:stop], weights, noise, tuple(map(kept.index, own)))

    def padded(self, size: int | None = None) -> "Data":
        """With rows of weight zero added, by default up to one of a few standard sizes."""
        size = size or padded_size(len(self))
        padded = jax.tree.map(lambda column: pad_rows(column, size), self)
        return replace(padded, weights=(padded.weights.T * (np.arange(size) < len(self))).T)

    def chunks(self, size: int) -> "Data":
        """Equal chunks of at most `size` rows along a new first axis, for `jax.lax.scan`."""
        count = -(-len(self) // size)
        extra = -len(self) % count

        def split(column: Any, mode: str) -> Any:
            ends = [(0, extra), *[(0, 0)] * (column.ndim - 1)]
            column = jnp.pad(column, ends, mode) if extra else column
            return column.reshape(count, -1, *column.shape[1:])

        chunks = jax.tree.map(lambda column: split(column, "edge"), self)
        return replace(chunks, weights=split(self.weights, "constant"))


def output_of(X: Any) -> Any:
    """Where several outputs are stacked as rows, the last column says which one each row is."""
    return X[:, -1].round().astype(int)
