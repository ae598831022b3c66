"""Predicted values as cells of the user's own table, in the types and spellings that it has."""

import datetime
import decimal
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stratagp.estimators.encoding import Column


def labels_of(column: Column, cells: pd.Series, codes: np.ndarray) -> tuple[Any, ...]:
    """The first spelling of each category, or of false and true. Other columns have none."""
    usual = column.levels or (False, True) * (column.kind == "boolean")

    def spelling(code: int) -> Any:
        first = cells[codes == code].head(1).tolist() or [usual[code]]
        return first[0] if isinstance(first[0], bool | int | float | str) else usual[code]

    return tuple(map(spelling, range(len(usual))))


def _is_whole(column: Column) -> bool:
    return bool(np.all(np.append(column.fills, [column.low, column.high]) % 1 == 0))


def values_of(column: Column, labels: tuple[Any, ...], numbers: np.ndarray) -> np.ndarray:
    """Labels, dates or numbers, from the encoder's numbers."""
    if labels:
        chosen = numbers.argmax(axis=1) if column.levels else (numbers[:, 0] > 0.5).astype(int)
        return np.array(labels, object)[chosen]
    if column.kind == "date":
        days = numbers[:, 0].clip(-7e5, 2.9e6)  # the years 53 to 9909
        return np.round(86_400 * (days.round() if _is_whole(column) else days)).astype("M8[s]")
    return numbers[:, 0]


def _as_text(value: float, examples: list[str], column: Column) -> str:
    """To a thousandth of the column's range, unless it holds whole numbers; with its unit."""
    places = 3 - int(np.floor(np.log10(column.high - column.low or abs(value) or 1)))
    whole = _is_whole(column) and not any(column.decimal in each for each in examples)
    digits = str(_whole(value, column)) if whole else f"{value:.{max(places, 1)}f}"
    digits = digits.replace(".", column.decimal)
    for example in examples:
        if column.unit and example.endswith(column.unit):
            return digits + re.sub(r".*\d", "", example.removesuffix(column.unit)) + column.unit
    return f"{column.unit}{digits}" if examples else f"{digits} {column.unit}".strip()


def _whole(value: float, column: Column) -> int:
    """Within the training range, which the column's type is known to hold."""
    return round(min(max(value, column.low), column.high))


def _as_cell(value: Any, examples: list[Any], column: Column) -> Any:
    """A value in the type of the column's given cells."""
    match column.kind, next(iter(examples), None):
        case "date", str():
            return str(value.date() if _is_whole(column) else value)
        case "date", datetime.datetime(tzinfo=zone):
            return value.tz_localize("UTC").tz_convert(zone) if zone else value
        case "date", datetime.date():
            return value.date()
        case "number", str():
            return _as_text(value, [each for each in examples if isinstance(each, str)], column)
        case "number", datetime.timedelta():
            return datetime.timedelta(seconds=round(86_400 * value))
        case "number", decimal.Decimal() as example:
            return round(decimal.Decimal(value), -int(example.as_tuple().exponent))
        case "number", int() if _is_whole(column):
            return _whole(value, column)
    return value


class Fill(NamedTuple):
    """The values for one column's gaps."""

    at: int
    rows: np.ndarray
    values: list[Any]
    column: Column

    def into(self, cells: list[Any]) -> list[Any]:
        examples = [cells[row] for row in np.flatnonzero(~self.rows)[:20]]
        for row, value in zip(np.flatnonzero(self.rows), self.values, strict=True):
            cells[row] = _as_cell(value, examples, self.column)
        return cells


def _pandas_column(given: pd.Series, fill: Fill) -> pd.Series:
    cells = pd.Series(fill.into(given.tolist()), given.index, object)
    if isinstance(given.dtype, pd.CategoricalDtype):
        added = cells[~cells.isin(given.cat.categories)].unique()
        return cells.astype((given.cat.add_categories(added) if len(added) else given).dtype)
    return cells.infer_objects() if fill.rows.all() else cells.astype(given.dtype)


def with_fills(table: Any, fills: list[Fill]) -> Any:
    """A copy of the table in which no other cell has been converted."""
    if isinstance(table, pd.DataFrame):
        table = table.copy()
        for fill in fills:
            table.isetitem(fill.at, _pandas_column(table.iloc[:, fill.at], fill))
    elif hasattr(table, "with_columns"):
        table = table.clone()
        for fill in fills:
            given = table.to_series(fill.at)
            kind = None if fill.rows.all() else given.dtype
            table = table.with_columns(type(given)(given.name, fill.into(given.to_list()), kind))
    else:
        table = np.array(table)
        table = table.astype(object) if fills and table.dtype.kind != "f" else table
        for fill in fills:
            table[:, fill.at] = fill.into(table[:, fill.at].tolist())
    return table


def like(table: Any, numbers: np.ndarray) -> Any:
    """A number for each cell, as the same kind of table."""
    if isinstance(table, pd.DataFrame):
        return pd.DataFrame(numbers, table.index, table.columns)
    if hasattr(table, "with_columns"):
        return type(table)(dict(zip(table.columns, numbers.T, strict=True)))
    return numbers
