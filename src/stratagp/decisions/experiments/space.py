"""A space of points, and their forms: the user's values, codes, places and a model's inputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stratagp.decisions.experiments.dimensions import Categorical, Dimension, Real, as_dimension
from stratagp.registry import register
from stratagp.tables.names import find_columns

MAX_DIMENSIONS = 200


@register
@dataclass(frozen=True)
class Space:
    dimensions: tuple[Dimension, ...]
    names: tuple[str, ...]
    named: bool

    @staticmethod
    def of(given: Any) -> "Space":
        """From a list of dimensions, a mapping from names to them, or an array of bounds."""
        if isinstance(given, Space):
            return given
        if isinstance(given, np.ndarray) and given.shape[1:] == (2,):
            given = list(map(tuple, given.tolist()))
        named = isinstance(given, Mapping)
        if not (all(isinstance(k, str) for k in given) if named else isinstance(given, Sequence)):
            raise ValueError("a space is a list of dimensions, or a dict from their names to them")
        if not 1 <= len(given) <= MAX_DIMENSIONS:
            raise ValueError(f"a space has from 1 to {MAX_DIMENSIONS} dimensions, not {len(given)}")
        pairs = dict(given) if named else {f"x{at}": each for at, each in enumerate(given)}
        for name, each in pairs.items():
            try:
                pairs[name] = as_dimension(each)
            except ValueError as error:
                raise ValueError(f"dimension {name!r}: {error}") from None
        return Space(tuple(pairs.values()), tuple(pairs), named)

    def __len__(self) -> int:
        return len(self.dimensions)

    @property
    def size(self) -> float:
        """How many points it has."""
        return math.prod(float(each.size) for each in self.dimensions)

    def point(self, codes: Any) -> Any:
        """What a function is given: a dict by name, else an array of reals, else a list."""
        values = [each.value(code) for each, code in zip(self.dimensions, codes, strict=True)]
        if self.named:
            return dict(zip(self.names, values, strict=True))
        return np.array(values) if all(type(each) is Real for each in self.dimensions) else values

    def frame(self, codes: np.ndarray) -> pd.DataFrame:
        columns = zip(self.names, self.dimensions, codes.T, strict=True)
        return pd.DataFrame({name: list(map(each.value, own)) for name, each, own in columns})

    def is_point(self, x: Any) -> bool:
        """Whether this is one point, and not several."""
        if hasattr(x, "columns") or not (isinstance(x, Sequence) or np.ndim(x)):
            return not hasattr(x, "columns")
        if isinstance(x, str) or not len(x):
            return isinstance(x, str)
        first = self.dimensions[0]
        if isinstance(x, pd.Series):
            return len(self) > 1 or len(x) == 1 or x.index.inferred_type == "string"
        if len(self) == 1 and len(x) > 1:
            return isinstance(first, Categorical) and first.holds(x)
        if isinstance(first, Categorical) and first.holds(x[0]):
            return True
        return isinstance(x[0], str) or not hasattr(x[0], "__len__")

    def read(self, x: Any) -> np.ndarray:
        """The codes of one point."""
        if isinstance(x, Mapping) or (isinstance(x, pd.Series) and self.named):
            keys = list(dict(x))
            x = [x[keys[at]] for at in find_columns(self.names, list(map(str, keys)))]
        first = self.dimensions[0]
        bare = (
            len(self) == 1
            and isinstance(first, Categorical)
            and isinstance(x, tuple)
            and first.holds(x)
        )
        x = [x] if bare or isinstance(x, str) or not hasattr(x, "__len__") else list(x)
        if len(x) != len(self):
            raise ValueError(f"a point has {len(self)} values here, not {len(x)}")
        codes = np.empty(len(self))
        for at, (dimension, value) in enumerate(zip(self.dimensions, x, strict=True)):
            try:
                codes[at] = dimension.code(value)
            except ValueError as error:
                raise ValueError(f"dimension {self.names[at]!r}: {error}") from None
        return codes

    def read_many(self, X: Any) -> np.ndarray:
        """The codes of a frame, an array or a list of points."""
        if hasattr(X, "columns"):
            X = X.to_pandas() if hasattr(X, "to_pandas") else X
            labels = list(map(str, X.columns))
            X = X.iloc[:, find_columns(self.names, labels)] if self.named else X
            X = X.to_numpy(None if all(each.kind in "iuf" for each in X.dtypes) else object)
        plain = isinstance(X, np.ndarray) and X.dtype.kind in "iuf" and X.shape[1:] == (len(self),)
        if plain and len(X) and all(isinstance(each, Real) for each in self.dimensions):
            self.read(X.min(axis=0)), self.read(X.max(axis=0))  # These stand for all rows.
            return X.astype(float)
        return np.reshape([self.read(x) for x in X], (-1, len(self)))

    def _each(self, method: str, table: np.ndarray) -> np.ndarray:
        pairs = zip(self.dimensions, table.T, strict=True)
        return np.column_stack([getattr(each, method)(column) for each, column in pairs])

    def places(self, codes: np.ndarray) -> np.ndarray:
        return self._each("places", codes)

    def codes(self, places: np.ndarray) -> np.ndarray:
        """Of the points of the space that these places fall on."""
        return self._each("codes", places)

    def snapped(self, places: np.ndarray) -> np.ndarray:
        places = places.clip(0, 1)
        for at, each in enumerate(self.dimensions):
            if each.size < math.inf:
                places[:, at] = each.places(each.codes(places[:, at]))
        return places

    @property
    def owners(self) -> np.ndarray:
        """The dimension behind each input."""
        widths = [1 if each.ordered else int(each.size) for each in self.dimensions]
        return np.repeat(np.arange(len(self)), widths)

    def inputs(self, places: np.ndarray) -> np.ndarray:
        """Places, with a column for each choice where choices have no order."""
        if all(each.ordered for each in self.dimensions):
            return places
        return np.column_stack(
            [
                own if each.ordered else np.eye(int(each.size))[each.codes(own).astype(int)] / 2
                for each, own in zip(self.dimensions, places.T, strict=True)
            ]
        )

    def everywhere(self) -> np.ndarray:
        """The places of all points of a finite space."""
        steps = np.indices([int(each.size) for each in self.dimensions], float)
        return self.places(self._each("nth", steps.reshape(len(self), -1).T))

    def neighbours(self, place: np.ndarray) -> np.ndarray:
        """The places one step or one choice away, along each finite dimension."""
        found = [place[None]]
        for at, each in enumerate(self.dimensions):
            if each.size < math.inf:
                codes = np.arange(each.size) if isinstance(each, Categorical) else None
                if isinstance(each, Real):
                    steps = (each.codes(place[[at]]) - each.low) / (each.step or 1)
                    codes = each.nth((steps.round() + np.array([-1, 1])).clip(0, each.size - 1))
                assert codes is not None
                found.append(np.tile(place, (len(codes), 1)))
                found[-1][:, at] = each.places(codes)
        return np.vstack(found)
