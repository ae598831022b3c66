"""Anomalies in trajectories (Dias et al., 2020) and in series of several variables."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils.validation import check_is_fitted

from stratagp.applications.anomalies import tracks
from stratagp.applications.anomalies.densities import WindowMixture, WindowNeighbours, fit_flow
from stratagp.applications.anomalies.threshold import ExtremeThreshold, check_risk
from stratagp.applications.anomalies.tracks import Layout, Piece
from stratagp.applications.anomalies.windows import (
    Scaling,
    Windows,
    above_usual,
    cut,
    usual_scores,
    without_copies,
)
from stratagp.estimators.base import Estimator, check_count, check_positive
from stratagp.registry import register
from stratagp.training import Progress

FOLDS, FEWEST_WINDOWS, MAX_WIDTH = 3, 60, 1000
_PLAIN = {"mixture": WindowMixture, "lof": WindowNeighbours}


def _folds(windows: Windows, seed: int) -> np.ndarray:
    """Whole tracks where there are enough, since overlapping windows would leak. Else stretches."""
    parts = windows.tracks
    if np.bincount(parts).max() > len(parts) / (2 * FOLDS):
        parts = np.arange(len(parts)) * 3 * FOLDS // len(parts)
    sizes, folds = np.bincount(parts), np.zeros(parts.max() + 1, int)
    totals = np.zeros(FOLDS)
    for part in np.random.default_rng(seed).permutation(len(sizes)):
        folds[part] = totals.argmin()
        totals[folds[part]] += sizes[part]
    return folds[parts]


@register
class AnomalyDetector(Estimator):
    """Learns the density of short windows of ordinary data.

    A new window scores −ln of its density, less what is usual, for a trajectory at its pace.

    Args:
        window: Points in a window of a trajectory, or the rows of a series that foretell the next.
        density: The flows "maf" and "realnvp", a Gaussian "mixture", or "lof".
        aggregate: How a track's windows give its score: "mean", "median", "max", or
            "deviation": how far their mean lies from an ordinary track's, on either side.
        kind: "trajectory", "series", or "auto" for the first given longitude and latitude.
        track: The column that tells tracks apart. Default: one with a name such as "trajectory".
        time: The column of times. Default: one with a name such as "time", or one of dates.
        columns: The values. Default: longitude and latitude, or else all columns of numbers.
        step: Tracks are resampled to it, in the time's units; dates count in days. Default: twice
            the usual step for a trajectory, and no resampling for a series.
        cycle: A period in the same units, such as a week, in which the time of a window matters.
        risk: The chance that an ordinary window raises an alarm.
        random_state: Seeds the folds and the training.
    """

    choices: ClassVar = {
        "density": ("maf", "realnvp", *_PLAIN),
        "aggregate": ("deviation", "mean", "median", "max"),
        "kind": ("auto", "trajectory", "series"),
    }

    def __init__(
        self,
        window: int = 10,
        *,
        density: str = "maf",
        aggregate: str = "deviation",
        kind: str = "auto",
        track: str | int | None = None,
        time: str | int | None = None,
        columns: Sequence[str | int] | None = None,
        step: float | None = None,
        cycle: float | None = None,
        risk: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.window = window
        self.density = density
        self.aggregate = aggregate
        self.kind = kind
        self.track = track
        self.time = time
        self.columns = columns
        self.step = step
        self.cycle = cycle
        self.risk = risk
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("window", self.window, MAX_WIDTH, optional=False)
        check_risk(self.risk)
        check_positive("step", self.step)
        check_positive("cycle", self.cycle)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from ordinary data. `y` may give each row a known class, or leave it missing."""
        self._check_settings()
        layout = Layout.of(X, self.track, self.time, self.columns)
        moving = self.kind == "trajectory" or (self.kind == "auto" and layout.geographic)
        if moving and self.window < 2:
            raise ValueError("a trajectory's window needs 2 points or more")
        _, which, times, values = layout.read(X)
        if self.window * values.shape[1] > MAX_WIDTH:
            raise ValueError(f"window × columns is above the limit of {MAX_WIDTH:,}")
        usual = tracks.usual_step(tracks.each_track(which, times), times)
        # At twice the step, it matters less how often a device happened to record.
        form = layout, moving, float(self.step or usual * (1 + (moving and layout.timed)))
        windows = without_copies(self._cut(X, *form)[0])
        if len(windows.x) < FEWEST_WINDOWS:
            raise ValueError(
                f"the tracks hold {len(windows.x)} windows of {self.window} steps of {form[2]:g}, "
                f"and {FEWEST_WINDOWS} are needed; give more rows, or a shorter window or step"
            )
        classes, labels = self._classes(y, len(which))
        # A class that ends no window cannot be learned.
        present = np.unique((classes := classes[windows.rows])[classes >= 0])
        classes, labels = (
            np.where(classes < 0, -1, np.searchsorted(present, classes)),
            labels[present],
        )
        scaling = Scaling.of(windows)
        x, context = scaling(windows)
        with self._training() as (seed, progress):
            folds, members, scores = _folds(windows, seed), [], np.empty(len(x))
            for fold in range(FOLDS):
                held, progress.stage = folds == fold, f"Learning density {fold + 1} of {FOLDS}"
                members.append(self._member(x, context, classes, held, seed + fold, progress))
                scores[held] = -special.logsumexp(members[-1].score(x[held], context[held]), axis=1)
        self.usual_ = usual_scores(windows.paces, scores)
        scores = above_usual(scores, windows.paces, self.usual_)
        self.tail_ = ExtremeThreshold(self.risk).fit(scores)
        self.usual_mean_ = float(pd.Series(scores).groupby(windows.tracks).mean().median())
        self.layout_, self.moving_, self.step_ = form
        self.scaling_, self.members_, self.classes_ = scaling, tuple(members), labels
        return self

    def _classes(self, y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
        if y is None:
            return np.full(rows, -1), np.array([], object)
        if self.density in _PLAIN:
            raise ValueError("known classes need a flow: density='maf' or 'realnvp'")
        if np.shape(y) != (rows,):
            raise ValueError(f"X has {rows} rows, but y has shape {np.shape(y)}")
        classes, labels = pd.factorize(
            pd.Series(np.asarray(y, object)).replace("", None), sort=True
        )
        if len(labels) > 100:
            raise ValueError(f"{len(labels)} classes are more than the limit of 100")
        return classes, np.asarray(labels, object)

    def _member(
        self,
        x: np.ndarray,
        context: np.ndarray,
        classes: np.ndarray,
        held: np.ndarray,
        seed: int,
        progress: Progress,
    ) -> Any:
        if self.density in _PLAIN:
            return _PLAIN[self.density].of(x[~held], seed)  # type: ignore[attr-defined]
        return fit_flow(self.density == "realnvp", x, context, classes, held, seed, progress)

    def _cut(
        self, X: Any, layout: Layout, moving: bool, step: float
    ) -> tuple[Windows, list[Piece], pd.Index, int]:
        """The windows, the pieces that they come from, the tracks' names, and the rows."""
        names, which, times, values = layout.read(X)
        resample = moving or self.step is not None
        each = tracks.each_track(which, times)
        points = sum(
            np.diff(times[rows]).clip(max=5 * step).sum() / step if resample else len(rows)
            for rows in each
        )
        if points * self.window * values.shape[1] > tracks.MAX_NUMBERS:
            raise ValueError(
                f"steps × window × columns is above the limit of {tracks.MAX_NUMBERS:,}; give "
                "fewer tracks at a time, or a longer step"
            )
        pieces = [
            piece
            for rows in each
            for piece in tracks.pieces(
                rows, times, values, step, resample, moving, layout.geographic
            )
            if len(piece.times) > self.window - moving
        ]
        if not pieces:
            raise ValueError(f"no track is as long as a window: {self.window} steps of {step:g}")
        parts = [cut(p, which[p.rows[0]], layout, self.window, moving, self.cycle) for p in pieces]
        return Windows(*map(np.concatenate, zip(*parts, strict=True))), pieces, names, len(which)

    def _judged(self, X: Any) -> tuple[np.ndarray, np.ndarray, Windows, list[Piece], pd.Index, int]:
        """Each window's score and its probability of each class, and then what `_cut` gives."""
        check_is_fitted(self)
        found = self._cut(X, self.layout_, self.moving_, self.step_)
        inputs = self.scaling_(found[0])
        joint = np.array([member.score(*inputs) for member in self.members_])
        scores = -special.logsumexp(joint, axis=2).mean(axis=0)
        scores = above_usual(scores, found[0].paces, self.usual_)
        return scores, special.softmax(joint, axis=2).mean(axis=0), *found

    def _by_row(self, values: np.ndarray, pieces: list[Piece], rows: int) -> np.ndarray:
        """From windows to rows: of a trajectory, the mean over the windows that hold the row."""
        found, done = np.full((rows, values.shape[1]), np.nan), 0
        for piece in pieces:
            own = values[done : (done := done + len(piece.times) - self.window + self.moving_)]
            if self.moving_:
                sums, ends = (
                    np.vstack([0 * own[0], np.cumsum(own, axis=0)]),
                    np.arange(len(piece.times)) + 1,
                )
                first, last = np.maximum(ends - self.window, 0), np.minimum(ends, len(own))
                own = (sums[last] - sums[first]) / (last - first)[:, None]
            else:
                own = np.pad(own, [(self.window, 0), (0, 0)], constant_values=np.nan)
            nearest = np.rint((piece.row_times - piece.times[0]) / self.step_).astype(int)
            found[piece.rows] = (
                own if piece.times is piece.row_times else own[nearest.clip(max=len(own) - 1)]
            )
        return found

    @property
    def threshold_(self) -> float:
        """The score above which a window is an alarm."""
        return self.tail_.threshold_

    def score_rows(self, X: Any) -> np.ndarray:
        """How odd each row is. It is NaN for a row that no window judges."""
        scores, _, _, pieces, _, rows = self._judged(X)
        return self._by_row(scores[:, None], pieces, rows)[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """Marks the rows whose score is above the threshold."""
        return self.score_rows(X) > self.threshold_

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes), for the `classes_` that `fit` was given."""
        _, chances, _, pieces, _, rows = self._judged(X)
        if not len(self.classes_):
            raise ValueError("fit was given no classes")
        return self._by_row(chances, pieces, rows)

    def _windows(self, X: Any) -> tuple[pd.DataFrame, pd.Index]:
        scores, _, windows, _, names, _ = self._judged(X)
        ends: Any = windows.starts, windows.ends
        if self.layout_.timed and self.layout_.encoder.used[-1].kind == "date":
            ends = [pd.to_datetime(np.rint(each * 864e5), unit="ms") for each in ends]
        columns = {
            "track": names[windows.tracks],
            "start": ends[0],
            "end": ends[1],
            "score": scores,
        }
        return pd.DataFrame(columns | {"alarm": scores > self.threshold_}), names

    def score_windows(self, X: Any) -> pd.DataFrame:
        """A row for each window: its track, its first and last time, its score and its alarm."""
        return self._windows(X)[0]

    def score_tracks(self, X: Any) -> pd.DataFrame:
        """A row for each track: its score, windows and alarms, and the times of its oddest window.

        A track shorter than a window has no windows, and NaN for a score.
        """
        windows, names = self._windows(X)
        groups = windows.groupby("track", sort=False, observed=True)
        counts = groups["alarm"].agg(windows="size", alarms="sum").reindex(names, fill_value=0)
        oddest = windows.loc[groups["score"].idxmax()].set_index("track")
        oddest = oddest[["start", "end", "score"]].rename(columns={"score": "peak"})
        either_side = self.aggregate == "deviation"
        scores = groups["score"].agg("mean" if either_side else self.aggregate).reindex(names)
        scores = (scores - self.usual_mean_).abs() if either_side else scores
        return pd.concat([scores, counts, oddest.reindex(names)], axis=1)

    def summary(self) -> str:
        """What was fitted and what it learned, in words."""
        check_is_fitted(self)
        layout, names = self.layout_, [column.name for column in self.layout_.encoder.used]
        time = f"{names.pop()!r}" if layout.timed else "the order of the rows"
        kind = "trajectory" if self.moving_ else "series"
        return (
            f"AnomalyDetector of a {kind}, from {self.tail_.count_:,} windows\n"
            f"  Values:     {', '.join(names)}\n"
            f"  Tracks:     {'one' if layout.track is None else f'by {layout.track!r}'}\n"
            f"  Time:       {time}, in windows of {self.window} steps of {self.step_:g}\n"
            f"  Density:    {self.density}\n"
            f"  Threshold:  {self.threshold_:.4g} for a risk of {self.risk:g}"
        )
