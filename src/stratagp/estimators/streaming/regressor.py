"""Regression in space and time that takes one reading after another."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.arguments import read_targets
from stratagp.estimators.base import Estimator, check_count, check_positive
from stratagp.estimators.coordinates import as_box, as_numbers, complete, learn_numeric, position_of
from stratagp.estimators.streaming.cells import Cells, check_gaps
from stratagp.estimators.streaming.surface import Surface
from stratagp.likelihoods import Gaussian
from stratagp.numerics.chunks import map_rows
from stratagp.predictive import Marginals, Predictive
from stratagp.registry import register

WARM_UP, _WARM_TIMES, _MOST_HELD = 5000, 8, 200_000
_BLOCK = 256  # readings that wait to enter the sums together


@register
class SpatioTemporalRegressor(RegressorMixin, Estimator):
    """A field whose pattern in time differs from region to region, learned in bounded memory.

    X has a column of times and one to three of coordinates.

    Args:
        time: The name or position of the times. Default: the column of dates, or else the last.
        bounds: (lowest, highest) for each coordinate. Default: around the first 5,000 readings.
        n_splines: Along each coordinate. Default: two for every five places, up to 64 in all.
        step: The resolution in time; dates count in days. Default: the first readings' spacing.
    """

    def __init__(
        self,
        *,
        time: str | int | None = None,
        bounds: Any = None,
        n_splines: int | None = None,
        step: float | None = None,
    ) -> None:
        self.time = time
        self.bounds = bounds
        self.n_splines = n_splines
        self.step = step

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from these readings alone. Rows with a missing value are left out."""
        check_count("n_splines", self.n_splines, 256)
        check_positive("step", self.step)
        encoder, codes = learn_numeric(self._table_for(X, y), "places and times")
        if not 2 <= (width := codes.shape[1]) <= 4:
            raise ValueError(f"X needs times and one to three coordinates, not {width} columns")
        dates = [at for at, column in enumerate(encoder.used) if column.kind == "date"]
        time = [width - 1, *dates][-1] if self.time is None else position_of(encoder, self.time)
        order = np.array([*(at for at in range(width) if at != time), time])
        values, names = read_targets(y)
        rows = self._rows(codes[:, order], values, self._given_box(width - 1))
        if not len(rows):
            raise ValueError("no row has a place, a time and a reading")
        check_gaps(rows[:, -2], None, self.step)
        cells = self._laid_out(rows)
        self.encoder_, self.order_, self.target_names_ = encoder, order, names
        self.cells_: Cells | None = cells if self._is_warm(rows) else None
        self.lasting_ = self._lasting_share(rows) if self.cells_ else 0.0
        self.waiting_, self.count_ = [] if self.cells_ else [rows], len(rows)
        self.span_: tuple[float, float] = float(rows[:, -2].min()), float(rows[:, -2].max())
        self._surface: Surface | None = None
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add readings, in any order. The work is the same however many came before."""
        if not hasattr(self, "encoder_"):
            return self.fit(X, y)
        codes = self.encoder_.codes(self._table_for(X, y), type(self).__name__)[:, self.order_]
        box = self.cells_.splines.box if self.cells_ else self._given_box(codes.shape[1] - 1)
        rows = self._rows(codes, as_numbers(y), box)
        self._check_times(rows[:, -2])
        self.waiting_.append(rows)
        self.count_, self._surface = self.count_ + len(rows), None
        if max(len(self.waiting_), len(rows)) >= _BLOCK or self.count_ % WARM_UP < len(rows):
            self._take_in()
        return self

    def _check_times(self, times: np.ndarray) -> None:
        """A time within the stream's span of what it has covered needs no closer look."""
        low, high = self.span_
        if len(times) and (times.min() < 2 * low - high or times.max() > 2 * high - low):
            held = np.concatenate([times, *(rows[:, -2] for rows in self.waiting_)])
            if self.cells_:
                check_gaps(held, self.span_, self.cells_.step)
            else:
                check_gaps(held, None, self.step)
        self.span_ = float(times.min(initial=low)), float(times.max(initial=high))

    def _given_box(self, width: int) -> np.ndarray | None:
        box = None if self.bounds is None else as_box(self.bounds, width)
        if box is not None and np.any(box[0] == box[1]):
            raise ValueError("bounds must leave some room along every coordinate")
        return box

    def _rows(self, codes: np.ndarray, y: np.ndarray, box: np.ndarray | None) -> np.ndarray:
        if y.size != len(codes):
            raise ValueError(f"y must be one column, but has shape {y.shape}")
        rows = np.column_stack([codes, y])
        rows = rows[~np.isnan(rows).any(axis=1)]
        if box is not None and (outside := (rows[:, :-2] < box[0]) | (rows[:, :-2] > box[1])).any():
            raise ValueError(
                f"the place {rows[outside.any(axis=1).argmax(), :-2]} is outside the model's box, "
                f"{box[0]} to {box[1]}, and no row of this batch was added; set wider `bounds`"
            )
        return rows

    def _is_warm(self, rows: np.ndarray) -> bool:
        """Whether these first readings are enough to choose the splines and the cells of time."""
        varied = len(rows) >= WARM_UP and len(np.unique(rows[:, -2])) >= _WARM_TIMES
        return varied or len(rows) >= _MOST_HELD

    def _laid_out(self, rows: np.ndarray) -> Cells:
        parts = rows[:, :-2], rows[:, -2], rows[:, -1]
        cells = Cells.around(*parts, self._given_box(rows.shape[1] - 2), self.n_splines, self.step)
        cells.add(*parts)
        return cells

    def _lasting_share(self, rows: np.ndarray) -> float:
        """From the earliest readings, since the sums cannot tell fine detail from noise."""
        rows = np.unique(rows[np.argsort(rows[:, -2], kind="stable")[:WARM_UP]], axis=0)
        return Surface(self._laid_out(rows)).lasting_share(rows[:, :-2], rows[:, -2], rows[:, -1])

    def _take_in(self) -> None:
        rows = np.vstack([np.empty((0, len(self.order_) + 1)), *self.waiting_])
        if self.cells_ and len(rows):
            self.cells_.add(rows[:, :-2], rows[:, -2], rows[:, -1])
        elif not self.cells_ and self._is_warm(rows):
            self.cells_, self.lasting_ = self._laid_out(rows), self._lasting_share(rows)
        self.waiting_ = [] if self.cells_ else [rows]

    def _current(self) -> Surface:
        """Solved when first asked for after an update."""
        check_is_fitted(self)
        if (surface := getattr(self, "_surface", None)) is None:
            self._take_in()
            surface = self._surface = Surface(self.cells_ or self._laid_out(self.waiting_[0]))
        return surface

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["fields"].pop("_surface", None)
        return state

    def _ask(self, question: Any, X: Any) -> np.ndarray:
        codes = complete(self.encoder_, self._codes(X))[:, self.order_]
        return map_rows(question, codes[:, :-1], codes[:, -1], size=min(len(codes), 1024))

    def predict_dist(self, X: Any, *, latent: bool = False) -> Predictive:
        """The distribution of a new reading at each row, or with `latent` of the field."""
        surface, share = self._current(), 1.0
        if latent:
            share = self.lasting_ if self.cells_ else self._lasting_share(self.waiting_[0])
        moments = (
            self._ask(each, X)[:, None, None] for each in (surface.mean, surface.variance_at)
        )
        found = Marginals.held([Gaussian(share * surface.noise)], *moments)
        return Predictive([found], (len(X),), self.target_names_)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean, and on request the standard deviation of a new reading."""
        if return_std:
            return (dist := self.predict_dist(X)).mean, dist.std
        return self._ask(self._current().mean, X)

    def summary(self) -> str:
        """What was fitted and what it learned, in words."""
        surface, time = self._current(), self.encoder_.used[self.order_[-1]]
        weights, unit = surface.solution.weights, " days" * (time.kind == "date")
        name, allowed = self.target_names_[0], weights[: surface.cosines].size
        return (
            f"SpatioTemporalRegressor for {name!r}, from {self.count_:,} readings\n"
            f"  Space:      {' × '.join(map(str, surface.splines.counts))} splines\n"
            f"  Time:       {time.name!r} in cells of {surface.step:.4g}{unit}\n"
            f"  Weights:    {np.count_nonzero(weights):,} of {allowed:,} in use\n"
            f"  Noise:      std {surface.noise**0.5:.4g}"
        )
