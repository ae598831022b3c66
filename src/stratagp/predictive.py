"""The result of a prediction: one distribution for each row and output."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from stratagp import queries
from stratagp.likelihoods import Likelihood
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import outermost_jit, precision
from stratagp.parameters import unwrap
from stratagp.tables.labels import find_labels

_HELD_NUMBERS = 2**22  # A mixture with more means than this is recomputed chunk by chunk.


@dataclass(frozen=True)
class Marginals:
    """One output: a likelihood over a mixture of Gaussian latent values."""

    likelihoods: Sequence[Likelihood]  # one for all components, or one for each
    # From row numbers to means and variances, each of shape (rows, components, latents), and,
    # unless they are equal, the components' log weights as (rows, components).
    mixture: Callable[[np.ndarray], tuple[np.ndarray, ...]]
    components: int = 1

    @staticmethod
    def held(likelihoods: Sequence[Likelihood], *arrays: np.ndarray) -> "Marginals":
        return Marginals(likelihoods, functools.partial(_take, arrays), arrays[0].shape[1])

    def ask(self, query: Callable[..., Array], values: np.ndarray) -> np.ndarray:
        """A query of every row, given its value. The mixture is fetched a slab at a time."""
        stacked = jax.tree.map(lambda *each: np.stack(each), *unwrap(self.likelihoods))
        size = self.components * stacked.numbers_a_row
        brief = len(values) * size * (100 if query is queries.crps else 1) < 10**6
        on_rows = outermost_jit(queries.on_rows, 0, brief=brief)

        def chunk(values: np.ndarray, *mixture: np.ndarray) -> Array:
            equal = np.full(mixture[0].shape[:2], -np.log(self.components))
            return on_rows(query, queries.Row(stacked, *[*mixture, equal][:3]), values)

        with precision():
            slabs = (
                map_rows(chunk, values[rows], *self.mixture(rows), numbers_a_row=size)
                for rows in self.slabs(len(values))
            )
            return np.concatenate(list(slabs))

    def repeated(self, count: int) -> "Marginals":
        return replace(self, mixture=lambda rows: self.mixture(rows // count))

    def slabs(self, rows: int) -> list[np.ndarray]:
        size = int(np.clip(2**19 // (self.components * self.likelihoods[0].latents), 512, 2**15))
        return np.split(np.arange(rows), range(size, rows, size))


def _take(arrays: Sequence[np.ndarray], rows: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(array[rows] for array in arrays)


class Predictive:
    """Predictive distributions in the target's units. Every result is a NumPy array of `shape`."""

    def __init__(
        self, outputs: Sequence[Marginals], shape: tuple[int, ...], names: Sequence[str] = ()
    ) -> None:
        self.shape, self.names = shape, list(names)
        self.marginals = [self._held_if_small(output) for output in outputs]

    def _held_if_small(self, output: Marginals) -> Marginals:
        if len(self) * output.components * output.likelihoods[0].latents > _HELD_NUMBERS:
            return output
        with precision():
            slabs = zip(*map(output.mixture, output.slabs(len(self))), strict=True)
        return Marginals.held(output.likelihoods, *map(np.concatenate, slabs))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Predictive(shape={self.shape})"

    def repeated(self, count: int) -> "Predictive":
        """With each row `count` times in succession."""
        outputs = [each.repeated(count) for each in self.marginals]
        return Predictive(outputs, (len(self) * count, *self.shape[1:]), self.names)

    def _ask(self, query: Callable[..., Array], argument: Any = 0.0) -> np.ndarray:
        columns = self.aligned(argument).reshape(len(self), -1).T
        pairs = zip(self.marginals, columns, strict=True)
        answers = np.stack([output.ask(query, values) for output, values in pairs], axis=1)
        return answers.reshape(*self.shape, *answers.shape[2:])

    def aligned(self, values: Any) -> np.ndarray:
        """`values` in this prediction's shape: a number, or one for each row and output."""
        if set(getattr(values, "columns", [None])) == set(self.names):
            values = values[self.names]
        values = np.asarray(values, float)
        if values.ndim == 0:
            return np.broadcast_to(values, self.shape)
        if len(values) != len(self) or values.size != np.prod(self.shape):
            raise ValueError(f"expected a number or shape {self.shape}, got shape {values.shape}")
        return values.reshape(self.shape)

    @functools.cached_property
    def _mean_and_std(self) -> np.ndarray:
        return np.moveaxis(self._ask(queries.moments), -1, 0).copy()

    @property
    def mean(self) -> np.ndarray:
        return self._mean_and_std[0].copy()

    @property
    def std(self) -> np.ndarray:
        return self._mean_and_std[1].copy()

    @property
    def variance(self) -> np.ndarray:
        return self.std**2

    def log_prob(self, y: Any) -> np.ndarray:
        """Log density of each target, or its log probability if it is a count or a class."""
        return self._ask(queries.log_prob, y)

    def cdf(self, y: Any) -> np.ndarray:
        """Probability of a value at or below each target."""
        return self._ask(queries.cdf, y)

    def crps(self, y: Any) -> np.ndarray:
        """Continuous ranked probability score of each target, in its units; lower is better."""
        return self._ask(queries.crps, y)

    def quantile(self, p: Any) -> np.ndarray:
        """The value that the target stays under with probability p."""
        if not np.all((np.asarray(p) >= 0) & (np.asarray(p) <= 1)):
            raise ValueError(f"a quantile needs a probability between 0 and 1, not {p}")
        return self._ask(queries.quantile, p)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The central interval that holds the target with probability `level`."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)


class ClassPredictive(Predictive):
    """A distribution over `classes`. `log_prob` takes labels; the rest deals in their positions."""

    def __init__(self, output: Marginals, rows: int, name: str, classes: np.ndarray) -> None:
        super().__init__([output], (rows,), [name])
        self.classes = classes

    @functools.cached_property
    def _probabilities(self) -> np.ndarray:
        return self._ask(queries.probabilities)

    @property
    def probabilities(self) -> np.ndarray:
        """(rows, classes)."""
        return self._probabilities.copy()

    def positions(self, labels: Any) -> np.ndarray:
        """The position of each label among `classes`: −1 if it is none of them, NaN if missing."""
        return self.aligned(find_labels(labels, self.classes))

    def log_prob(self, y: Any) -> np.ndarray:
        return super().log_prob(self.positions(y))
