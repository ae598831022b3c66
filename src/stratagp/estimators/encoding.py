"""From the user's table to a model's inputs, in two steps.

A table becomes *codes*, one number a cell: the value, days since 1970, or a category's position.
Codes become *inputs* a chunk at a time, with a column for each category and none missing.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stratagp.estimators.arguments import as_table, column_names
from stratagp.estimators.density import MAX_WIDTH, InputDensity
from stratagp.numerics.chunks import map_rows
from stratagp.registry import register
from stratagp.tables import cells
from stratagp.tables.names import find_columns, listed

MAX_CATEGORIES = 100  # of one column; rarer ones count as missing
MAX_INPUTS = 2000
FILLS = 16  # values that stand in for a missing one
DRAWS = 32  # the same, where they are drawn given the rest of the row
UNSEEN = -1.0  # the code of a category that training did not learn

# Whole numbers under a name of the first sort are labels; under the second only if none repeats.
_ID_NAME = re.compile(
    r"(?i)(^|[\W_])(id|uid|uuid|guid)$|^id[\W_]|^(row|sample|case|user|patient|subject|customer|order|item|record|product)id$"
)
_COUNTER_NAME = re.compile(
    r"(?i)(^|[\W_])(key|idx|no|nr|#)\.?$|^unnamed: \d+$|^(index|row|record|serial|obs)$"
    r"|^(row|record|serial|sample|case|order|run)[\W_]?(num|number|index)$"
)
_ADVICE = ", or declare the column categorical"


def _series(table: Any, position: int) -> pd.Series:
    if isinstance(table, np.ndarray):
        return pd.Series(table[:, position], name=position, copy=False)
    return table.iloc[:, position]


@register
@dataclass(frozen=True)
class Column:
    """What training learned about one column of the user's table."""

    name: str
    kind: str  # a `cells.Kind`, or "identifier" or "empty" for a column that is not used
    levels: tuple[str, ...] = ()
    unit: str = ""
    decimal: str = "."
    day_first: bool | None = None
    low: float = 0.0
    high: float = 0.0
    typical: Any = None  # the mean of its inputs, which replaces a missing value
    fills: Any = None  # evenly spaced quantiles of its codes
    missing: int = 0  # training rows without a value
    flagged: bool = False  # whether one more input marks such rows

    @property
    def used(self) -> bool:
        return self.kind not in ("identifier", "empty")

    @property
    def width(self) -> int:
        return (len(self.levels) or 1) + self.flagged if self.used else 0

    @property
    def typical_code(self) -> float:
        """The median, or the most common category."""
        return float(np.argmax(self.typical) if self.levels else self.fills[FILLS // 2])

    @staticmethod
    def learn(
        series: pd.Series, name: str, rows: np.ndarray, flags: bool
    ) -> tuple["Column", np.ndarray]:
        """Describe a column by its training `rows`, and give the codes of all rows."""
        column = _classify(series, name, rows)
        if not column.used:
            return column, np.zeros(len(series))
        column, codes = column._read(series)
        known = codes[rows][~column.unknown(codes[rows])]
        if not len(known):
            return Column(name, "empty"), np.zeros(len(series))
        counts = np.bincount(known.astype(int)) if column.levels else None
        return replace(
            column,
            low=float(known.min()),
            high=float(known.max()),
            typical=known.mean(keepdims=True) if counts is None else counts / len(known),
            fills=np.quantile(known, (np.arange(FILLS) + 0.5) / FILLS, method="nearest"),
            missing=int(rows.sum()) - len(known),
            flagged=flags and bool(len(known) < rows.sum()),
        ), codes

    def _read(self, series: pd.Series) -> tuple["Column", np.ndarray]:
        """The codes, and this column with the conventions that the cells showed."""
        if self.kind == "number":
            advice = _ADVICE * (self.fills is None)
            values, unit, mark = cells.numbers(series, advice=advice, usual_mark=self.decimal)
            if unit and self.unit and unit != self.unit:
                cells.refuse(series, ~np.isnan(values), f"is not in {self.unit!r}, as before")
            return replace(self, unit=unit, decimal=mark), values
        if self.kind == "date":
            values, day_first = cells.days(series, self.day_first)
            return replace(self, day_first=day_first), values
        if self.kind == "boolean":
            return self, cells.truths(series)
        labels = cells.labels(series)
        exact = {level: float(code) for code, level in enumerate(self.levels)} | {"": np.nan}
        lower = [level.lower() for level in self.levels]
        loose = {level: float(code) for code, level in enumerate(lower) if lower.count(level) == 1}
        codes = {each: exact.get(each, loose.get(each.lower(), UNSEEN)) for each in labels.unique()}
        return self, labels.map(codes).to_numpy(float)

    def codes(self, series: pd.Series) -> np.ndarray:
        return self._read(series)[1]

    def unknown(self, codes: np.ndarray) -> np.ndarray:
        return np.isnan(codes) | self.unseen(codes)

    def unseen(self, codes: np.ndarray) -> np.ndarray:
        return (codes == UNSEEN) & bool(self.levels)

    def numbers(self, codes: np.ndarray) -> np.ndarray:
        """The value, or one column for each category, with NaN where it is unknown."""
        values = codes[:, None] == np.arange(len(self.levels)) if self.levels else codes[:, None]
        return np.where(self.unknown(codes)[:, None], np.nan, values)


def _classify(series: pd.Series, name: str, rows: np.ndarray) -> Column:
    """The kind of a column and, for categories, its levels."""
    kind, words = cells.kind_of(series), re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    is_id, is_counter = _ID_NAME.search(words), _COUNTER_NAME.search(words)
    if (
        kind == "number"
        and (is_id or is_counter)
        and (values := _whole_numbers(series)) is not None
    ):
        if values.is_unique:
            return Column(name, "identifier")
        kind = "category" if is_id else kind
    if kind != "category":
        return Column(name, kind)
    labels = cells.labels(series)[rows]
    counts = labels[labels != ""].value_counts().sort_index()
    if len(counts) > 1 and (counts.max() == 1 or len(counts) > max(20, counts.sum() / 2)):
        return Column(name, "identifier")
    return Column(name, kind, tuple(sorted(counts.nlargest(MAX_CATEGORIES).index)))


def _whole_numbers(series: pd.Series) -> pd.Series | None:
    values = pd.to_numeric(series, errors="coerce").dropna().astype(float)
    return values if len(values) > 2 and (values % 1 == 0).all() else None


@register
@dataclass(frozen=True)
class Encoder:
    columns: tuple[Column, ...]
    named: bool
    density: InputDensity | None = None

    @staticmethod
    def learn(table: Any, rows: np.ndarray, flags: bool) -> tuple["Encoder", np.ndarray]:
        """An encoder for the training `rows` of a table, and the codes of all its rows."""
        names, width = column_names(table), table.shape[1]
        if names and (twice := sorted({name for name in names if names.count(name) > 1})):
            raise ValueError(f"more than one column is named {listed(twice)}")
        _check_width(width)
        learned = [
            Column.learn(_series(table, at), names[at] if names else f"x{at}", rows, flags)
            for at in range(width)
        ]
        encoder = Encoder(tuple(column for column, _ in learned), names is not None)
        if not encoder.used:
            kinds = listed(f"{column.name} ({column.kind})" for column in encoder.columns)
            raise ValueError(f"there is no input column to learn from{': ' * bool(kinds)}{kinds}")
        _check_width(sum(column.width for column in encoder.columns))
        return encoder, np.column_stack([codes for column, codes in learned if column.used])

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.used]

    @property
    def positions(self) -> dict[int | str, tuple[int, ...]]:
        """Where each used column lies among the inputs, by its name and by its index."""
        found: dict[int | str, tuple[int, ...]] = {}
        end = 0
        for index, column in enumerate(self.columns):
            if column.used:
                start, end = end, end + column.width
                found[index] = found[column.name] = tuple(range(start, end))
        return found

    def places(self, table: Any, owner: str) -> list[int]:
        """Where the used columns lie in a table: by name in a frame, otherwise by position."""
        if self.named and (names := column_names(table)):
            return list(find_columns([column.name for column in self.used], names))
        if table.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting "
                f"{len(self.columns)} features as input"
            )
        return [index for index, column in enumerate(self.columns) if column.used]

    def codes(self, X: Any, owner: str) -> np.ndarray:
        """Codes of new rows."""
        table, used = as_table(X), self.used
        where = self.places(table, owner)
        plain = isinstance(table, np.ndarray) and all(column.kind == "number" for column in used)
        if plain and not ((table > 1e100) | (table < -1e100)).any():
            return table[:, where]
        codes = np.empty((len(table), len(used)))
        for index, (column, at) in enumerate(zip(used, where, strict=True)):
            codes[:, index] = column.codes(_series(table, at))
        return codes

    def reading_on(self, table: Any) -> "Encoder":
        """For the chunks after this one, which must keep to the units that it has shown."""
        where = dict(zip(map(id, self.used), self.places(table, "the model"), strict=True))

        def told(column: Column) -> Column:
            if column.kind != "number" or column.unit:
                return column
            return replace(column, unit=cells.unit_of(_series(table, where[id(column)])))

        return replace(self, columns=tuple(map(told, self.columns)))

    def errors(
        self, given: Any, codes: np.ndarray, what: str = "input_variance"
    ) -> np.ndarray | None:
        """Known variances, or widths, as (rows, used columns), or None if there are none.

        They are a number, one a column, one a cell, or any of those for some columns by name.
        """
        if given is None:
            return None
        found, names = np.zeros(codes.shape), [column.name for column in self.used]
        numeric = np.array([column.kind in ("number", "date") for column in self.used])
        try:
            if hasattr(given, "keys") and all(isinstance(key, str) for key in dict(given)):
                for name, values in dict(given).items():
                    found[:, find_columns([name], names)[0]] = values
            else:
                values = np.asarray(given, float)
                full = values.reshape(-1, len(self.columns)) if values.ndim == 1 else values
                full = np.broadcast_to(full, (len(codes), len(self.columns)))
                found[:] = full[:, [c.used for c in self.columns]] * (numeric | (values.ndim > 0))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{what} does not match the inputs: {error}") from error
        found[self.unknown(codes)] = 0
        if not np.all(np.isfinite(found) & (found >= 0)) or found[:, ~numeric].any():
            raise ValueError(f"{what} must be finite, not negative, and 0 for labels")
        return found if found.any() else None

    def knowing(self, codes: np.ndarray) -> "Encoder":
        """With a density learned from these training rows, if they have gaps and it can help."""
        numbers = self.with_gaps(codes)
        useful = len(codes) >= 30 and len(self.used) > 1 and numbers.shape[1] <= MAX_WIDTH
        return (
            replace(self, density=InputDensity.learn(numbers))
            if useful and np.isnan(numbers).any()
            else self
        )

    def _by_column(self, numbers: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([len(column.levels) or 1 for column in self.used])
        return np.split(numbers, ends[:-1], axis=-1)

    def with_gaps(self, codes: np.ndarray) -> np.ndarray:
        """Inputs with NaN for unknown cells and no flags, for models that integrate gaps out."""
        if not any(column.levels for column in self.used):
            return codes
        return np.hstack(list(map(Column.numbers, self.used, codes.T)))

    def moments(self, codes: np.ndarray, variance: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each input, where each known cell has this `variance`."""
        means, unknown = self.with_gaps(codes).copy(), self.unknown(codes)
        variances, rows = np.zeros(means.shape), unknown.any(axis=1)
        if self.density and rows.any():
            size = self.density.numbers_a_row
            means[rows], variances[rows] = map_rows(
                self.density.moments, means[rows], numbers_a_row=size
            )
        found = []
        given = np.broadcast_to(variance, codes.shape).T[..., None]
        each = (
            self.used,
            self._by_column(means),
            self._by_column(variances),
            unknown.T[..., None],
            given,
        )
        for column, mean, own, gap, known in zip(*each, strict=True):
            if not self.density:
                usual = (
                    column.typical * (1 - column.typical) if column.levels else column.fills.var()
                )
                mean, own = np.where(gap, column.typical, mean), usual
            found += [(mean, np.where(gap, own, known))] + [(gap, 0 * known)] * column.flagged
        return np.hstack([each[0] for each in found]), np.hstack([each[1] for each in found])

    def inputs(self, codes: np.ndarray) -> np.ndarray:
        plain = not any(column.levels or column.flagged for column in self.used)
        return codes if plain and not np.isnan(codes).any() else self.moments(codes)[0]

    def unknown(self, codes: np.ndarray) -> np.ndarray:
        """Cells that are missing or hold an unseen category."""
        return np.isnan(codes) | self.unseen(codes)

    def unseen(self, codes: np.ndarray) -> np.ndarray:
        return (codes == UNSEEN) & np.array([bool(column.levels) for column in self.used])

    def outside(self, codes: np.ndarray) -> np.ndarray:
        """Cells beyond the training range of their column, unseen categories included."""
        low, high = np.transpose([(column.low, column.high) for column in self.used])
        return (codes < low) | (codes > high)

    def covering(self, codes: np.ndarray) -> "Encoder":
        """With the training ranges stretched over further rows."""
        known = iter(np.where(self.unknown(codes), np.nan, codes).T)

        def stretched(column: Column) -> Column:
            values = np.append(next(known), (column.low, column.high))
            return replace(column, low=float(np.nanmin(values)), high=float(np.nanmax(values)))

        return replace(self, columns=tuple(stretched(c) if c.used else c for c in self.columns))

    def completions(self, codes: np.ndarray) -> np.ndarray:
        """(rows, draws, columns): each row with its unknown cells set to plausible values."""
        if self.density:
            drawn = self._by_column(self.density.draws(self.with_gaps(codes), DRAWS))
            pairs = zip(self.used, drawn, strict=True)
            fills = np.dstack([each.argmax(axis=2) if c.levels else each for c, each in pairs])
        else:
            shuffle = np.random.default_rng(0).permutation
            fills = np.column_stack([shuffle(column.fills) for column in self.used])
        return np.where(self.unknown(codes)[:, None], fills, codes[:, None])


def _check_width(width: int) -> None:
    if width > MAX_INPUTS:
        raise ValueError(
            f"{width} inputs, counting one for each category, are more than the limit of "
            f"{MAX_INPUTS}; select columns or reduce them by PCA first"
        )
