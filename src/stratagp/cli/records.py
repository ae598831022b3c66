"""From a table's rows to records of evenly spaced steps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stratagp.cli.files import note, select
from stratagp.estimators.encoding import Column
from stratagp.tables import cells


@dataclass(frozen=True)
class Layout:
    """The columns, if any, that say which record a row belongs to and when it was taken."""

    record: str | None
    time: str | None

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.record, self.time) if name]

    def records(self, table: pd.DataFrame, outputs: list[str]) -> list[pd.DataFrame]:
        if table.shape[1] == len(outputs):
            table = _with_empty_rows(table)
        elif not self.time and (row := _skipped_row(table)):
            note(f"Row {row} holds no step. If one is missing there, add it or split the record.")
        keys = np.zeros(len(table))
        if self.record:
            column = select(table, [self.record]).iloc[:, 0]
            if ((keys := cells.labels(column).to_numpy()) == "").any():
                cells.refuse(column, keys == "", "names no record")
        times = pd.Series(np.arange(len(table)), table.index)
        if self.time:
            times = _times(select(table, [self.time]).iloc[:, 0])
        records = [
            part.loc[times[part.index].sort_values(kind="stable").index]
            for _, part in table.groupby(keys, sort=False)
        ]
        if self.time:
            _check_spacing([select(each, [self.time]).iloc[:, 0] for each in records], times)
        return records


def _skipped_row(table: pd.DataFrame) -> int | None:
    """The first row between two steps that is not one, unless all steps are spaced like that."""
    jumps = np.diff(table.index)
    return table.index[np.argmax(jumps > jumps.min())] + 1 if len(set(jumps)) > 1 else None


def _with_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Where a table holds outputs only, an empty row may be a step whose outputs are missing."""
    if "notes" not in table.attrs:  # Parquet has no rows that are there for the look.
        return table.reindex(range(1, table.index[-1] + 1))
    if row := _skipped_row(table):
        raise ValueError(f"row {row} is empty: write NaN in it if it is a gap, or else delete it")
    return table


def _times(column: pd.Series) -> pd.Series:
    read = Column(str(column.name), kind := cells.kind_of(column))
    times = read.codes(column) if kind in ("number", "date") else np.full(len(column), np.nan)
    if (text := column.astype("str")).str.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?").all():
        times = pd.to_timedelta(text).dt.total_seconds().to_numpy()
    if np.isnan(times).any():
        cells.refuse(column, np.isnan(times), "is not a time: a number, a date or hh:mm:ss")
    return pd.Series(times, column.index)


def _check_spacing(columns: list[pd.Series], times: pd.Series) -> None:
    steps = [np.diff(times[column.index]) for column in columns]
    usual = np.median(np.concatenate(steps)) if sum(map(len, steps)) else 0
    for column, own in zip(columns, steps, strict=True):
        # Months differ in length, and clocks jitter.
        if (uneven := np.abs(own - usual) >= 0.3 * usual).any():
            fix = "add the missing rows, name a --record column, or leave --time out"
            cells.refuse(column[1:], uneven, f"is not one step after the time before it; {fix}")
