"""What all estimators share: nested settings, the table encoder, and their saved form."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.codec import FORMAT_VERSION, decode, encode
from stratagp.estimators.encoding import Encoder
from stratagp.parts import Part


class Estimator(BaseEstimator):
    encoder_: Encoder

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
        if state["version"] > FORMAT_VERSION:
            raise ValueError("this model was pickled by a newer stratagp; upgrade stratagp")
        for name, structure in state["fields"].items():
            self.__dict__[name] = decode(structure, state["arrays"], pickling=True)
