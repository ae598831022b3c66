"""Classification that learns from unlabelled rows too (after Damianou and Lawrence, 2015)."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.base import Estimator
from stratagp.estimators.classifier import ClassPredictions, read_labels, sorted_classes
from stratagp.estimators.gp_classifier import GPClassifier
from stratagp.estimators.latent.gplvm import GPLVM
from stratagp.kernels import Matern52
from stratagp.predictive import ClassPredictive
from stratagp.registry import register


def _without_markers(labels: pd.Series) -> pd.Series:
    """scikit-learn marks an unlabelled row by −1, which beside one other class is a class too."""
    numbers = pd.to_numeric(labels.astype(object), errors="coerce")
    if numbers.min() != -1 or labels.nunique() <= 2:
        return labels
    kind = "Int64" if pd.api.types.is_numeric_dtype(labels) else object
    return labels.astype(kind).mask(numbers == -1)


@register
class SemiSupervisedClassifier(ClassPredictions, ClassifierMixin, Estimator):
    """A `GPLVM` of all rows, and a `GPClassifier` on the latent values of the labelled ones.

    Args:
        n_components: Latent dimensions, as in `GPLVM`.
        n_inducing: Inducing points of the latent model.
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds both models.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from all rows. An unlabelled one has NaN or None in y, or −1."""
        table, labels = self._table_for(X, y), _without_markers(read_labels(y))
        sorted_classes(labels)  # Refuses unusable labels before the long part.
        latent = GPLVM(**self.get_params()).fit(table)
        # Measured in the latent model's lengthscales, a few labels need learn only one more.
        kernel, shared = (
            Matern52(ard=False),
            {"max_iter": self.max_iter, "random_state": self.random_state},
        )
        self.classifier_ = GPClassifier(kernel, **shared).fit(
            latent.embedding_ * latent.relevance_, labels
        )
        self.latent_, self.encoder_, self.classes_ = (
            latent,
            latent.encoder_,
            self.classifier_.classes_,
        )
        return self

    @property
    def target_names_(self) -> tuple[str, ...]:
        return self.classifier_.target_names_

    @property
    def n_iter_(self) -> int:
        return self.latent_.n_iter_

    def predict_dist(self, X: Any) -> ClassPredictive:
        """The distribution of each row's class, averaged over where the row may lie."""
        self._codes(X)
        mean, std = self.latent_.transform(X, return_std=True)
        mean, std = (self.latent_.relevance_ * np.asarray(each) for each in (mean, std))
        return self.classifier_.predict_codes(mean, std**2)

    def summary(self) -> str:
        check_is_fitted(self)
        return f"{type(self).__name__}\n\n{self.latent_.summary()}\n\n{self.classifier_.summary()}"
