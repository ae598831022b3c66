"""The base of all classifiers: any labels in, probabilities out."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from stratagp import queries
from stratagp.estimators.encoding import MAX_CATEGORIES
from stratagp.estimators.supervised import Supervised, per_target
from stratagp.likelihoods import Bernoulli, Softmax
from stratagp.predictive import ClassPredictive
from stratagp.tables import cells
from stratagp.tables.labels import classes_of, find_labels


def read_labels(y: Any) -> pd.Series:
    y = y.to_pandas() if hasattr(y, "to_pandas") else y
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if not isinstance(y, pd.Series):
        y = pd.Series(column_or_1d(y, warn=True))
    y = y.infer_objects().rename(y.name if isinstance(y.name, str) else "y")
    if pd.api.types.is_float_dtype(y) and (bad := y.notna() & ~(y % 1 == 0)).any():
        cells.refuse(y, bad, "is continuous, not a class label; use a regressor")
    return y


def sorted_classes(labels: pd.Series) -> np.ndarray:
    classes = classes_of(labels)
    if not 2 <= len(classes) <= MAX_CATEGORIES:
        raise ValueError(
            f"column {labels.name!r} has {len(classes):,} class{'es' * (len(classes) != 1)}, "
            f"and a classifier takes from 2 to {MAX_CATEGORIES}"
        )
    return classes


class ClassPredictions:
    """What follows from a classifier's `predict_dist`."""

    classes_: np.ndarray
    predict_dist: Any

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probability of each of `classes_`."""
        return self.predict_dist(X).probabilities

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the rows that have a label, which is read as `fit` reads it."""
        dist = self.predict_dist(X)
        positions = dist.positions(y)
        weights = per_target("sample_weight", sample_weight, (len(dist), 1), 1.0)[:, 0]
        right = dist.probabilities.argmax(axis=1) == positions
        return float(np.average(right, weights=weights * ~np.isnan(positions)))


class Classifier(ClassPredictions, ClassifierMixin, Supervised):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from an array or a raw data frame. Rows without a label are left out.

        Args:
            y: Labels: text, whole numbers or booleans.
            sample_weight: Whole numbers count as copies of the row; other weights are relative.
        """
        self._check_settings()
        table = self._table_for(X, y)
        labels = read_labels(y)
        weights = per_target("sample_weight", sample_weight, (len(table), 1), 1.0)
        if not weights.any():
            raise ValueError("sample_weight is zero for every row")
        classes = sorted_classes(labels)
        Y = find_labels(labels, classes)[:, None]
        likelihood = Bernoulli() if len(classes) == 2 else Softmax(len(classes))
        self._learn(table, Y, weights, np.zeros(Y.shape), (labels.name,), likelihood)
        self.classes_ = classes
        return self

    def predict_dist(self, X: Any) -> ClassPredictive:
        """The distribution of each row's class."""
        return self.predict_codes(self._codes(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probability of each of `classes_`."""
        found = self._one_row(queries.probabilities, codes := self._codes(X))
        return np.array(found) if found else self.predict_codes(codes).probabilities

    def predict_codes(self, codes: np.ndarray, errors: Any = None) -> ClassPredictive:
        """`predict_dist` for rows that `encoder_` has already read."""
        output = self._marginals(self.fits_[0], codes, np.zeros(len(codes)), errors)
        return ClassPredictive(output, len(codes), self.target_names_[0], self.classes_)

    def summary(self) -> str:
        check_is_fitted(self)
        return f"{super().summary()}\n\nClasses: {', '.join(map(str, self.classes_))}"
