"""Which rows are held out: never one of two duplicates, a part of a group, or a series' past."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stratagp.estimators.encoding import Encoder
from stratagp.tables import cells
from stratagp.tables.names import find_columns

FEW_ROWS = 3000  # Up to here every row is held out in turn.
_HELD_ROWS = 4096
_TIME_NAME = re.compile(r"(?i)t|(time|date|year|month|week|day|hour|second)s?([\W_].*)?|timestamp")


def time_column(encoder: Encoder, codes: np.ndarray, time: Any = "auto") -> int | None:
    """The position among the used columns of the one that makes the table a series, if any.

    That is a column of dates or one named like a time, in rising or falling order; or else the
    only input, if it is dates or rises in even steps.
    """
    used, names = encoder.used, [column.name for column in encoder.used]
    if time is None:
        return None
    if time != "auto":
        by_index = isinstance(time, int) and 0 <= time < len(encoder.columns)
        at = find_columns([encoder.columns[time].name if by_index else str(time)], names)[0]
        if used[at].kind not in ("number", "date"):
            raise ValueError(f"the time column {names[at]!r} must hold numbers or dates")
        return at
    for at, column in sorted(enumerate(used), key=lambda pair: pair[1].kind != "date"):
        steps = np.diff(codes[~np.isnan(codes[:, at]), at])
        if column.kind not in ("number", "date") or np.count_nonzero(steps) < 20:
            continue
        ordered, dated = (steps >= 0).all() or (steps <= 0).all(), column.kind == "date"
        even = (steps > 0).all() and np.ptp(np.quantile(steps, [0.1, 0.9])) < 0.2 * np.median(steps)
        timely = dated or (_TIME_NAME.fullmatch(column.name) and (len(used) > 1 or steps.all()))
        if (ordered and timely) or (len(used) == 1 and (dated or even)):
            return at
    return None


def group_numbers(groups: Any, rows: int) -> np.ndarray | None:
    """A number for each label. A row without one is a group by itself."""
    if groups is None:
        return None
    groups = groups.to_pandas() if hasattr(groups, "to_pandas") else groups
    if np.shape(groups) not in ((rows,), (rows, 1)):
        raise ValueError(f"groups has shape {np.shape(groups)}, but there are {rows} rows")
    labels = cells.labels(pd.Series(np.ravel(groups)))
    return np.where(labels == "", rows + np.arange(rows), pd.factorize(labels, sort=True)[0])


def units(X: np.ndarray, rows: Any = (), groups: Any = ()) -> np.ndarray:
    """One number for all rows that are linked by equal inputs, or where `rows` share `groups`."""
    inputs = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(X + 0.0), index=False))[0]
    first = np.concatenate([np.arange(len(X)), rows]).astype(int)
    second = len(X) + np.concatenate([inputs, len(X) + np.asarray(groups)]).astype(int)
    size = second.max() + 1
    links = coo_array((np.ones(len(first)), (first, second)), (size, size))
    return connected_components(links, directed=False)[1][: len(X)]


def places(unit: np.ndarray, time: np.ndarray | None, seed: int) -> np.ndarray:
    """For each row, the share of all rows that come before its unit, by time or by lot."""
    if time is None:
        keys = np.random.default_rng(seed).random(unit.max() + 1)[unit]
    else:
        keys = pd.Series(np.nan_to_num(time, nan=-np.inf)).groupby(unit).transform("max").to_numpy()
    return np.searchsorted(np.sort(keys), keys) / len(keys)


@dataclass(frozen=True)
class Validation:
    """Masks over the rows. Each fold's held rows are predicted from its given ones."""

    learning: np.ndarray  # the rows from which parameters are learned
    given: list[np.ndarray]
    held: list[np.ndarray]
    words: str

    @staticmethod
    def of(place: np.ndarray, in_time: bool, folds: int = 10) -> "Validation":
        rows = len(place)
        if in_time:
            edges = 1 - min(0.3, 3 * _HELD_ROWS / rows) * np.linspace(1, 0, 4)
        elif rows <= FEW_ROWS:
            edges = np.linspace(0, 1, folds + 1)
        else:
            edges = np.array([1 - min(max(0.1, 700 / rows), _HELD_ROWS / rows), 1])
        fold = np.searchsorted(edges, place, "right") - 1
        if np.ptp(fold) == 0:  # One large unit comes last, and is held out whole.
            fold = np.where(place == place.max(), 0, -1 if in_time or rows > FEW_ROWS else 1)
        pairs = [
            (fold < at if in_time else fold != at, fold == at) for at in np.unique(fold[fold >= 0])
        ]
        given, held = ([pair[side] for pair in pairs if pair[0].any()] for side in (0, 1))
        count = f"{sum(map(np.sum, held)):,} rows"
        if in_time:
            words = f"the last {count}, forecast in {len(held)} stretches from the rows before them"
        else:
            words = f"{count} held out" + f" in {len(held)} folds" * (len(held) > 1)
        learning = fold < 0 if given and (fold < 0).any() else np.ones(rows, bool)
        return Validation(learning, given, held, words)

    @property
    def rows(self) -> np.ndarray:
        """The numbers of the held rows, fold by fold."""
        return np.concatenate([np.zeros(0, int), *map(np.flatnonzero, self.held)])

    def coarser(self, count: int) -> "Validation":
        """With neighbouring folds joined, for a model that must be trained anew for each."""
        parts = np.array_split(np.array(self.held), min(count, len(self.held)))
        held = [np.logical_or.reduce(part) for part in parts]
        return Validation(self.learning, [~each for each in held], held, self.words)
