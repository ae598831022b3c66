"""From a table to tracks, and from tracks to the windows that a density scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from stratagp.estimators.arguments import as_table
from stratagp.estimators.coordinates import as_columns, learn_numeric
from stratagp.estimators.encoding import Encoder
from stratagp.kernels.derived import EARTH_RADIUS
from stratagp.registry import register
from stratagp.tables import cells
from stratagp.tables.names import find_columns, listed, name_key

MAX_COLUMNS, MAX_NUMBERS = 100, 2**28
_GAP = 5  # steps without a row, at which a track breaks
_USUAL = {
    "track": ("trajectory", "trajectoryid", "track", "trackid", "trip", "tripid", "sequence", "id"),
    "time": ("time", "timestamp", "datetime", "t", "date"),
    "longitude": ("lon", "longitude", "lng", "long"),
    "latitude": ("lat", "latitude"),
}


def _frame(X: Any) -> pd.DataFrame:
    return pd.DataFrame(as_table(as_columns(X))).rename(columns=str)


def _column(table: pd.DataFrame, role: str, given: Any = None) -> str | None:
    """The name of the column that is given for a role, or that has a usual name for it."""
    names = list(table.columns)
    if given is not None:
        return names[find_columns([str(given)], names)[0]]
    found = [name for usual in _USUAL[role] for name in names if name_key(name) == usual]
    found = found or [n for n in names if role == "time" and cells.kind_of(table[n]) == "date"]
    return found[0] if found else None


class Piece(NamedTuple):
    """A stretch of one track with no long gap."""

    rows: np.ndarray  # of the table, in order of time
    row_times: np.ndarray
    times: np.ndarray
    values: np.ndarray


@register
@dataclass(frozen=True)
class Layout:
    """Which columns say what."""

    track: str | None
    encoder: Encoder  # of the values and then, if there is one, the time
    timed: bool
    geographic: bool

    @staticmethod
    def of(X: Any, track: Any, time: Any, columns: Any) -> "Layout":
        table = _frame(X)
        track, time = _column(table, "track", track), _column(table, "time", time)
        place = [_column(table, role) for role in ("longitude", "latitude")]
        if columns is None:
            others = [name for name in table.columns if name not in (track, time)]
            numeric = [name for name in others if cells.kind_of(table[name]) == "number"]
            found = (
                Encoder.learn(table[numeric], np.ones(len(table), bool), False)[0].used
                if numeric
                else []
            )
            columns = place if all(place) else [column.name for column in found]
        names = [_column(table, "value", name) for name in columns]
        if not 1 <= len(names) <= MAX_COLUMNS:
            raise ValueError(
                f"a detector needs 1 to {MAX_COLUMNS} columns of numbers besides the track and the "
                f"time, and found {len(names)} among {listed(table.columns)}"
            )
        names = place if (geographic := set(names) == set(place)) else names
        encoder = learn_numeric(table[names + [time] * (time is not None)], "values and times")[0]
        return Layout(track, encoder, time is not None, geographic)

    def read(self, X: Any) -> tuple[pd.Index, np.ndarray, np.ndarray, np.ndarray]:
        """The tracks' names; and for each row its track's number, its time and its values."""
        table, numbers, names = _frame(X), None, pd.Index([0])
        codes = self.encoder.codes(table, "AnomalyDetector")
        if self.track is not None:
            column = table[_column(table, "track", self.track)]
            if (unnamed := column.isna() | (column.astype(str).str.strip() == "")).any():
                cells.refuse(column, unnamed, "names no track")
            numbers, names = pd.factorize(column)
        numbers = np.zeros(len(table), int) if numbers is None else numbers
        if self.geographic and np.any(np.abs(codes[:, :2]) > (360, 90)):
            raise ValueError("longitude and latitude must be in degrees")
        times = codes[:, -1] if self.timed else pd.Series(numbers).groupby(numbers).cumcount()
        return (
            names.rename(self.track),
            numbers,
            np.asarray(times, float),
            codes[:, : codes.shape[1] - self.timed],
        )

    def moves(self, values: np.ndarray) -> np.ndarray:
        """From each point to the next; on the Earth, east and north in kilometres."""
        moves = np.diff(values, axis=0)
        if self.geographic:
            moves[:, 0] *= np.cos(np.radians(values[:-1, 1] + moves[:, 1] / 2))
            return EARTH_RADIUS * np.radians(moves)
        return moves


def each_track(numbers: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    """The rows of each track that have a time, in order of time."""
    order = np.lexsort([times, numbers])
    order = order[~np.isnan(times[order])]
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []


def usual_step(tracks: list[np.ndarray], times: np.ndarray) -> float:
    gaps = np.concatenate([np.zeros(0), *(np.diff(times[rows]) for rows in tracks)])
    if not gaps.any():
        raise ValueError("no track has rows at two different times")
    return float(np.median(gaps[gaps > 0]))


def pieces(
    rows: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    step: float,
    resample: bool,
    moving: bool,
    wraps: bool,
) -> Iterator[Piece]:
    """One track, cut at long gaps. Missing values, and those at even times, are interpolated."""
    filled = np.flatnonzero(~np.isnan(values[rows]).all(axis=1))
    for part in np.split(filled, np.flatnonzero(np.diff(times[rows[filled]]) > _GAP * step) + 1):
        own = rows[part[0] : part[-1] + 1] if len(part) else part
        given, known = times[own], ~np.isnan(values[own])
        if not known.any(axis=0).all():
            continue
        at = (
            given[0] + step * np.arange(int((given[-1] - given[0]) / step + 1e-3) + 1)
            if resample
            else given
        )
        columns, near = values[own].T, at[:, None]
        if wraps:
            columns[0, known[:, 0]] = np.unwrap(columns[0, known[:, 0]], period=360)
        if moving:  # The mean over a step, since a point alone would miss the rows in between.
            count = 2 * math.ceil(len(given) / len(at))
            width = np.minimum(2 * np.minimum(near - given[0], given[-1] - near), step)
            near = near + width * ((np.arange(count) + 0.5) / count - 0.5)
        each = zip(columns, known.T, strict=True)
        found = np.column_stack([np.interp(near, given[k], c[k]).mean(axis=1) for c, k in each])
        yield Piece(own, given, at, found if resample else np.where(known, columns.T, found))


def runs(values: np.ndarray, length: int) -> np.ndarray:
    """Every run of this many consecutive rows, each as one row."""
    found = sliding_window_view(values, length, axis=0)
    return found.swapaxes(1, 2).reshape(len(found), length * values.shape[1])
