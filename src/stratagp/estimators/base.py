"""What all estimators share: nested settings, the table encoder, and their saved form."""

import numbers
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.arguments import as_table
from stratagp.estimators.codec import FORMAT_VERSION, decode, encode, migrated
from stratagp.estimators.encoding import Encoder
from stratagp.numerics.scope import precision
from stratagp.parts import Part
from stratagp.registry import is_built_in, saved_name
from stratagp.training import Progress

# Settings that are counts, wherever they occur.
_HIGHEST = {
    "n_inducing": 10_000,
    "n_neighbours": 1000,
    "max_iter": 10**9,
    "depth": 20,
    "width": 1000,
    "rank": 100,
    "n_components": 1000,
}


def check_count(name: str, value: Any, highest: int, *, optional: bool = True) -> None:
    if value is None and optional:
        return
    if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= highest:
        raise ValueError(f"{name} must be a whole number from 1 to {highest:,}, not {value!r}")


def check_positive(name: str, value: Any) -> None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 < float(value) < np.inf):
        raise ValueError(f"{name} must be a number above 0, not {value!r}")


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")


class Estimator(BaseEstimator):
    choices: ClassVar[dict[str, Sequence[str]]] = {}  # of the settings that are names
    encoder_: Encoder

    def _check_settings(self) -> None:
        for name, value in self.get_params(deep=False).items():
            if name in self.choices:
                check_choice(name, value, self.choices[name])
            elif name in _HIGHEST and not self._is_automatic(name):
                check_count(name, value, _HIGHEST[name], optional=name != "depth")

    def _is_automatic(self, name: str) -> bool:
        """Whether a count was left for the fit to choose, by a word in place of a number."""
        return False

    def _seed(self) -> int:
        return int(check_random_state(getattr(self, "random_state", 0)).randint(2**31))

    @contextmanager
    def _training(self) -> Iterator[tuple[int, Progress]]:
        """The scope of a fit, which gets a seed and a progress display."""
        with precision(), Progress() as progress:
            yield self._seed(), progress
        if progress.interrupted:
            warnings.warn("Fitting was interrupted; the best state so far is kept.", stacklevel=5)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _part(self, name: str) -> Any:
        """The kernel, mean or likelihood that a setting stands for."""
        return getattr(self, name)

    def set_params(self, **settings: Any) -> Self:
        """As in scikit-learn. Parts are immutable, so `kernel__lengthscale` replaces the kernel."""
        super().set_params(**{path: value for path, value in settings.items() if "__" not in path})
        for path, value in settings.items():
            name, nested, rest = path.partition("__")
            if nested:
                part = self._part(name) if name in self.get_params(deep=False) else None
                if not isinstance(part, Part):
                    raise ValueError(f"Invalid parameter {path!r} for estimator {self!r}")
                setattr(self, name, part.with_params(**{rest: value}))
        return self

    @property
    def n_features_in_(self) -> int:
        return len(self.encoder_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.encoder_.named:
            raise AttributeError("the training data had no column names")
        return np.array([column.name for column in self.encoder_.columns], object)

    def _table_for(self, X: Any, y: Any) -> Any:
        """The inputs as a table, once it is clear that y has a row for each of theirs."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        table, rows = as_table(X), (y.shape if hasattr(y, "shape") else np.asarray(y).shape)[:1]
        if rows != (len(table),):
            raise ValueError(f"X has {len(table)} rows, but y has {sum(rows)}")
        return table

    def _codes(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.encoder_.codes(X, type(self).__name__)

    def outside_range(self, X: Any) -> np.ndarray:
        """Marks the rows with a value beyond its column's training range, or an unseen category."""
        codes = self._codes(X)
        return np.any(self.encoder_.outside(codes), axis=1)

    def saved_fields(self) -> dict[str, Any]:
        """Settings and results by name."""
        results = {name: value for name, value in vars(self).items() if name.endswith("_")}
        return self.get_params(deep=False) | results

    def __getstate__(self) -> dict[str, Any]:
        arrays: dict[str, np.ndarray] = {}
        fields = {name: encode(v, arrays, name, pickling=True) for name, v in vars(self).items()}
        return {"version": FORMAT_VERSION, "fields": fields, "arrays": arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state["version"]) > FORMAT_VERSION:
            raise ValueError("this model was pickled by a newer stratagp; upgrade stratagp")
        owner = next(cls for cls in type(self).__mro__ if is_built_in(cls))
        for name, structure in migrated(saved_name(owner), state["fields"], version).items():
            self.__dict__[name] = decode(structure, state["arrays"], version, pickling=True)
