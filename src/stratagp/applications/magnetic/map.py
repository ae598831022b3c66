"""A map of the ambient magnetic field."""

import math
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from stratagp.applications.magnetic.survey import Survey, stretch_of, survey
from stratagp.applications.magnetic.walker import Walker, corrected
from stratagp.estimators.arguments import as_table, read_targets
from stratagp.estimators.base import Estimator, check_count
from stratagp.estimators.coordinates import as_box, as_numbers, complete, learn_numeric, ordered_as
from stratagp.likelihoods import Gaussian
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import precision, to_numpy, workload
from stratagp.parameters import show
from stratagp.predictive import Marginals, Predictive
from stratagp.registry import register
from stratagp.training.particles import Filtered, particle_filter

_BLOCK = 256  # readings that wait to enter the map together
_GROWTH = 4  # The parameters are learned again when the readings have grown by this factor.
_GRID = 200_000  # the most points at which positioning tabulates the map
_ENOUGH, _STRAY = 200, 3  # Among so many readings, one this many widths away is a mistake.


@register
class MagneticMap(RegressorMixin, Estimator):
    """A curl-free field, from readings in one fixed frame whose axes are those of the positions.

    Positions have two or three columns. Readings have a column for each, and on a plane may have a
    third, across it. Give rows in the order in which they were taken.

    Args:
        bounds: (lowest, highest) for each column of the positions. Default: around the readings.
        n_basis: Basis functions. Default: from the lengthscale, up to 768 on a plane and 2,048 in
            three dimensions.
    """

    def __init__(self, *, bounds: Any = None, n_basis: int | None = None) -> None:
        self.bounds = bounds
        self.n_basis = n_basis

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the map. A reading's components may be NaN; a row with no position is left out."""
        check_count("n_basis", self.n_basis, 4096)
        encoder, positions = learn_numeric(self._table_for(X, y), "positions")
        readings, names = read_targets(y)
        if readings.ndim != 2 or not 2 <= positions.shape[1] <= readings.shape[1] <= 3:
            raise ValueError(
                "a map needs positions with 2 or 3 columns, and readings with 3 or as many: got "
                f"shapes {positions.shape} and {readings.shape}"
            )
        known = ~np.isnan(positions).any(axis=1)
        if (empty := np.isnan(readings[known]).all(axis=0)).any():
            raise ValueError(f"column {names[empty.argmax()]!r} has no values to learn from")
        if known.sum() >= _ENOUGH:
            self._check_near(positions[known], np.quantile(positions[known], [0.01, 0.99], axis=0))
        self._survey(positions[known], readings[known])
        self.encoder_, self.target_names_ = encoder, names
        return self

    def _check_near(self, X: np.ndarray, box: np.ndarray) -> None:
        """One stray position would stretch the basis over empty space, and blur the whole map."""
        reach = _STRAY * np.ptp(box, axis=0).max() or np.inf
        far = np.abs(X - X.clip(*box)).max(axis=1) > reach
        if self.bounds is not None and far.any():
            far &= np.any(X.clip(*as_box(self.bounds, X.shape[1])) != X, axis=1)
        if far.any():
            raise ValueError(
                f"the position {X[far.argmax()]} is far from the rest, {box[0]} to {box[1]}; "
                "leave it out, or give `bounds` that hold it"
            )

    def _survey(self, X: np.ndarray, readings: np.ndarray, room: Any = 0.0) -> None:
        box = np.array([X.min(axis=0), X.max(axis=0)]) + room
        if self.bounds is not None:
            given = as_box(self.bounds, X.shape[1])
            box = np.array([np.minimum(box[0], given[0]), np.maximum(box[1], given[1])])
        axes = 2 if X.shape[1] == 3 and box[0, 2] == box[1, 2] else X.shape[1]
        with self._training() as (_, progress), workload(0):
            self.survey_: Survey = survey(
                X[:, :axes], readings, box[:, :axes], self.n_basis, progress
            )
        self.rows_, self.box_, self.learned_ = [np.hstack([X, readings])], box, len(X)
        self.waiting_: list[np.ndarray] = []
        self.count_ = len(X)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add readings. The map is learned anew when they leave its box, or have grown fourfold."""
        if not hasattr(self, "survey_"):
            return self.fit(X, y)
        positions = self.encoder_.codes(self._table_for(X, y), type(self).__name__)
        rows = np.hstack([positions, self._readings(y)])[~np.isnan(positions).any(axis=1)]
        if self.count_ >= _ENOUGH and len(rows) < _BLOCK:
            latest = (self.waiting_ or self.rows_)[-1][-1, : (width := positions.shape[1])]
            box = np.array([np.minimum(self.box_[0], latest), np.maximum(self.box_[1], latest)])
            self._check_near(rows[:, :width], box)
        self.waiting_ += [rows] * bool(len(rows))
        if sum(map(len, self.waiting_)) >= _BLOCK:
            self._current()
        return self

    def _readings(self, y: Any) -> np.ndarray:
        readings = (
            read_targets(y, self.target_names_)[0] if hasattr(y, "columns") else as_numbers(y)
        )
        if readings.shape[1:] != (count := len(self.target_names_),):
            raise ValueError(f"readings need {count} columns, but have shape {readings.shape}")
        return readings

    def _current(self) -> Survey:
        """The survey, with the waiting readings taken in."""
        check_is_fitted(self)
        if not self.waiting_:
            return self.survey_
        new, width, found = np.vstack(self.waiting_), self.n_features_in_, self.survey_
        X, axes = new[:, :width], found.box.shape[1]
        slack = float(found.posterior.model.lengthscale) / 4 * (np.arange(width) < axes)
        beyond = np.array(
            [X.min(axis=0) < self.box_[0] - slack, X.max(axis=0) > self.box_[1] + slack]
        )
        if beyond.any() or self.count_ + len(new) >= _GROWTH * self.learned_:
            # Room on the side that was left keeps a steady walk from forcing a fit at every step.
            room = beyond * np.ptp(self.box_, axis=0) * np.array([[-0.25], [0.25]])
            rows = np.vstack([*self.rows_, new])
            self._survey(rows[:, :width], rows[:, width:], room)
            return self.survey_
        self.survey_ = found.extended(X[:, :axes], new[:, width:], self.rows_[-1][-1, :axes])
        self.waiting_ = []
        self.rows_.append(new)
        self.count_ += len(new)
        return self.survey_

    def saved_fields(self) -> dict[str, Any]:
        return super().saved_fields() | {"rows_": [self.rows] if "rows_" in vars(self) else []}

    @property
    def rows(self) -> np.ndarray:
        """The positions and then the readings that the map has taken in."""
        return np.vstack(self.rows_)

    def _at(self, X: np.ndarray, question: str) -> np.ndarray:
        posterior, axes = self._current().posterior, self.survey_.box.shape[1]
        if np.any(X[:, axes:] != self.box_[0, axes:]):
            raise ValueError(
                f"every reading was taken at the height {self.box_[0, 2]:g}, so the map holds "
                "only there; give `bounds` for a map of a volume"
            )
        posterior = replace(posterior, covariance=None) if question == "field" else posterior
        with precision():
            ask = getattr(jax.device_put(posterior), question)
        return map_rows(ask, X[:, :axes], size=8 if len(X) <= 8 else 1024)

    def predict_dist(self, X: Any, *, latent: bool = False) -> Predictive:
        """The distribution of each component of a new reading, or with `latent` of the field."""
        X = self._positions(X)
        mean, variance = self._at(X, "field") + self.survey_.level, self._at(X, "variance")
        noise = self.survey_.noise * (not latent)
        each = zip(noise, mean.T[..., None, None], variance.T[..., None, None], strict=True)
        outputs = [Marginals.held([Gaussian(own)], *moments) for own, *moments in each]
        return Predictive(outputs, mean.shape, self.target_names_)

    def _positions(self, X: Any) -> np.ndarray:
        codes = self._codes(X)
        return complete(self.encoder_, codes)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The field at these positions, and on request the standard deviation of a reading."""
        if return_std:
            return (dist := self.predict_dist(X)).mean, dist.std
        return self._at(self._positions(X), "field") + self.survey_.level

    def locate(
        self,
        odometry: Any,
        readings: Any,
        *,
        start: Any = None,
        drift: float = 0.05,
        same_frame: bool = False,
        n_particles: int | None = None,
        random_state: int = 0,
    ) -> Filtered:
        """Each position given the readings so far, by the particle filter.

        Args:
            odometry: Dead-reckoned positions, one for each reading, with any origin. Their axes
                start within about 10° of the map's.
            start: The first position on the map. Default: anywhere in its box.
            drift: The odometry's error over one lengthscale of path, as a share of that.
            same_frame: The readings were rotated with the odometry's heading, and share its error.
            n_particles: Default: 1,000, or 20,000 with no `start`.
        """
        found, track = self._current(), self._positions(as_table(odometry))
        readings, model, axes = self._readings(readings), found.posterior.model, found.box.shape[1]
        if len(readings) != len(track):
            raise ValueError(f"odometry has {len(track)} rows, but readings has {len(readings)}")
        if not 0 < drift < math.inf:
            raise ValueError(f"drift must be above 0, not {drift!r}")
        lengthscale, moved = model.lengthscale, track[:, :axes]
        places = found.box
        if start is not None:
            names = [column.name for column in self.encoder_.columns]
            start = np.ravel(ordered_as(start, names)).astype(float)
            if start.shape != track.shape[1:] or not np.isfinite(start).all():
                raise ValueError(f"start must be {track.shape[1]} numbers, not {start}")
            if np.any(
                np.abs(start[:axes] - start[:axes].clip(*places)) > np.ptp(places, axis=0).max()
            ):
                raise ValueError(f"start is {start}, far off the map: {places[0]} to {places[1]}")
            places = start[:axes] + lengthscale * np.array([[-0.1], [0.1]])
        first = np.hstack([places, [[-0.2, -0.1], [0.2, 0.1]]])
        rates = drift * np.append(np.full(axes, lengthscale), [0.5, 0.1]) / np.sqrt(lengthscale)
        walker = Walker(*self._tabulated(), first, rates, bool(same_frame))
        # The filter takes one reading a stretch of path, and odometry bridges those between.
        path = np.cumsum(np.linalg.norm(np.diff(moved, axis=0, prepend=moved[:1]), axis=1))
        taken = np.diff(path // stretch_of(model.basis), prepend=-1) > 0
        steps, last = np.diff(moved[taken], axis=0, prepend=moved[:1]), np.cumsum(taken) - 1
        inputs = np.hstack([steps, found.weights(np.linalg.norm(steps, axis=1))])
        count = n_particles or (20_000 if start is None else 1000)
        filtered = particle_filter(
            walker, readings[taken], inputs, n_particles=count, random_state=random_state
        )
        mean, std = np.tile(self.box_[0], (len(track), 1)), np.zeros(track.shape)
        states = filtered.mean[last]
        mean[:, :axes] = states[:, :axes] + to_numpy(corrected(states, moved - moved[taken][last]))
        std[:, :axes] = filtered.std[last, :axes]
        return Filtered(mean, std, filtered.log_likelihood, filtered.effective[last])

    def _tabulated(self) -> tuple[Any, Any, Any, Any]:
        """A reading's mean and std on a grid with eight points a wave; its corner and spacing."""
        model = self.survey_.posterior.model
        counts = 4 * model.basis.orders.max(axis=0)
        counts = (counts * min(1, (_GRID / counts.prod()) ** (1 / len(counts)))).astype(int) + 2
        spacing = model.basis.length / (counts - 1)
        X = model.basis.low + np.indices(counts).reshape(len(counts), -1).T * spacing
        mean, std = self._at(X, "field"), np.sqrt(self._at(X, "variance") + self.survey_.noise)
        mean, std = (each.T.reshape(-1, *counts) for each in (mean + self.survey_.level, std))
        return mean, std, model.basis.low, spacing

    def summary(self) -> str:
        """What was fitted and what it learned, in words."""
        found = self._current()
        model, names = found.posterior.model, self.target_names_
        noise = (f"{name} {each:.3g}" for name, each in zip(names, found.noise**0.5, strict=True))
        lines = [
            f"MagneticMap from {self.count_:,} readings",
            f"  Basis:      {len(model.basis.orders):,} functions",
            f"  Field:      std {model.variance**0.5:.3g}, lengthscale {model.lengthscale:.3g}, "
            f"smoothness {model.smoothness:.2g}",
            f"  Errors:     std {', '.join(noise)}",
            f"  Offsets:    {show(model.wander / (1 + model.wander))} of their variance, "
            f"lasting {show(model.memory)} of path",
        ]
        if model.has_normal:
            lines.append(f"  Coupling:   {np.tanh(model.coupling):+.2f} across the plane")
        return "\n".join(lines)
