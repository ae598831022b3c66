"""Manifold relevance determination (Damianou, Ek, Titsias and Lawrence, 2012)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.base import check_choice
from stratagp.estimators.latent.alignment import MAX_ROWS, align
from stratagp.estimators.latent.base import LatentEstimator
from stratagp.kernels import Kernel
from stratagp.layers.rules import Rule
from stratagp.numerics.scope import precision
from stratagp.registry import register


def _as_views(views: Any, count: int | None = None) -> Sequence[Any]:
    if not isinstance(views, list | tuple) or any(np.ndim(v) != 2 for v in views if v is not None):
        raise ValueError("give the views as a list of tables, such as [images, poses]")
    if count is None and (not 1 <= len(views) <= 20 or any(view is None for view in views)):
        raise ValueError("fit takes from 1 to 20 views; mark the rows that a view lacks with NaN")
    if count is not None and len(views) != count:
        raise ValueError(
            f"the model has {count} views, not {len(views)}; give None for a missing one"
        )
    return views


@register
class MRD(LatentEstimator):
    """One latent space behind several views of the same rows, split into shared and private parts.

    Args:
        depth: Latent layers. The top one is common, and those under it belong to one view each.
        dynamics: The kernel over time, for a `fit` that is given `time` or `sequence`.

    The other settings are those of `GPLVM`. Methods take a list with a table for each view.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        depth: int = 1,
        dynamics: Kernel | None = None,
        kernel: Kernel | None = None,
        rule: str | Rule = "auto",
        scale: str = "auto",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.depth = depth
        self.dynamics = dynamics
        self.kernel = kernel
        self.rule = rule
        self.scale = scale
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, time: Any = None, sequence: Any = None) -> Self:
        """Learn from views with NaN anywhere. With times or sequences, the rows are frames."""
        moves = any(each is not None for each in (time, sequence, self.dynamics))
        self._learn(_as_views(X), self.depth, when=(time, sequence) if moves else None)
        return self

    def fit_transform(self, X: Any, y: Any = None, **when: Any) -> Any:
        return self.fit(X, **when).embedding_

    def _rows(self, views: Any, *when: Any) -> np.ndarray:
        check_is_fitted(self)
        if not self.timeline_ and any(each is not None for each in when):
            raise ValueError("this model was fitted without time or sequence, so it takes neither")
        return self._read(_as_views(views, len(self.views_)))

    def transform(
        self, X: Any, return_std: bool = False, *, time: Any = None, sequence: Any = None
    ) -> Any:
        """Latent means from the views that are not None, and on request standard deviations."""
        return self._shown(
            self._infer(self._rows(X, time, sequence), (time, sequence))[0], return_std
        )

    def predict(
        self, X: Any, return_std: bool = False, *, time: Any = None, sequence: Any = None
    ) -> Any:
        """Every view, with those that are None predicted and the others' gaps filled.

        With `return_std`, a second list holds each cell's standard deviation, 0 where it was given.
        """
        cells = self._complete(self._rows(X, time, sequence), (time, sequence))
        found = [
            view.tables(own) if table is None else view.filled(table, own)
            for view, table, own in zip(self.views_, X, cells, strict=True)
        ]
        return _split(found, return_std)

    def inverse_transform(self, X: Any, return_std: bool = False, *, std: Any = None) -> Any:
        """Every view at each latent position."""
        return _split(self._generate(self._given(X, std)), return_std)

    def align(
        self, first: Any, second: Any, *, method: str = "optimal", views: tuple[int, int] = (0, 1)
    ) -> np.ndarray:
        """For each row of `first`, the row of `second` that belongs to it, or −1 if none is left.

        Args:
            method: "optimal" finds the most probable pairing of all rows. "greedy" takes the surest
                pairs first, and learns from them before it goes on.
            views: Which views the two tables are.
        """
        check_is_fitted(self)
        check_choice("method", method, ("optimal", "greedy"))
        every = range(len(self.views_))
        if self.timeline_ or len(set(views) & set(every)) != 2 or len(views) != 2:
            raise ValueError("align needs two different views of a model without time or sequence")
        pairs = zip((first, second), views, strict=True)
        rows = [
            self._read([table if view == at else None for view in every]) for table, at in pairs
        ]
        if (most := max(map(len, rows))) > MAX_ROWS:
            raise ValueError(f"{most:,} rows are over the limit of {MAX_ROWS:,} for align")
        with precision():
            return align(self.fit_, rows[0], rows[1], method)

    def sample(self, n_samples: int = 1, *, random_state: Any = 0) -> list[Any]:
        """New rows of every view, from the prior."""
        return self._sample(n_samples, 0, random_state)

    @property
    def relevance_(self) -> np.ndarray:
        """(views, dimensions)."""
        return np.array([view[0] for view in self.fit_.relevance])[:, self._order()]

    @property
    def active_(self) -> np.ndarray:
        """(views, dimensions): whether the view uses the dimension."""
        return np.array([self.fit_.active(v, 0) for v in range(len(self.views_))])[:, self._order()]

    @property
    def shared_(self) -> np.ndarray:
        """The dimensions that two views or more use."""
        return np.flatnonzero(self.active_.sum(axis=0) > 1)

    @property
    def private_(self) -> list[np.ndarray]:
        """For each view, the dimensions that it alone uses."""
        return [np.flatnonzero(own & (self.active_.sum(axis=0) == 1)) for own in self.active_]

    def summary(self) -> str:
        text, private = super().summary(), [each.tolist() for each in self.private_]
        return f"{text}\n  Shared dimensions: {self.shared_.tolist()}; private: {private}"


def _split(found: list[tuple[Any, Any]], return_std: bool) -> Any:
    means, stds = map(list, zip(*found, strict=True))
    return (means, stds) if return_std else means
