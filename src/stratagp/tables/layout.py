"""Finding the table in a grid of text cells, among titles, units, totals and empty rows."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stratagp.tables import cells
from stratagp.tables.names import name_key

HEAD_ROWS = 200  # The header must be among these.
_TOTAL = r"(?i)(grand |sub)?(totals?|sum|average):?"


def _header_scores(grid: pd.DataFrame, expect: Sequence[str]) -> list[tuple[int, int]]:
    """For each early row, how many expected names it holds and how many names of any kind."""
    wanted, head = {name_key(name) for name in expect}, grid.head(HEAD_ROWS).fillna("")
    rows = [[cell for cell in row if cell.strip()] for row in head.to_numpy()]
    widest = max(map(len, rows), default=0)
    matches = [len(wanted.intersection(map(name_key, row))) for row in rows]
    # Without a match, every row that is more than half full ties, and the first of them wins.
    return [
        (count, len(row) if count else 2 * len(row) > widest)
        for count, row in zip(matches, rows, strict=True)
    ]


def header_score(grid: pd.DataFrame, expect: Sequence[str]) -> tuple[int, int]:
    """How well the grid's best row serves as a header; grids without a match rank by size."""
    matches = max(_header_scores(grid, expect), default=(0, 0))[0]
    return matches, 0 if matches else grid.size


def _tidied(grid: pd.DataFrame) -> pd.DataFrame:
    """Trimmed and numbered from 1, without empty rows and comments."""
    grid = grid.set_axis(grid.index + 1).apply(lambda column: column.str.strip())
    filled = (grid != "").sum(axis=1)
    return grid[(filled > 0) & ~(grid.iloc[:, 0].str.match(r"```|#( |$)|sep=") & (filled == 1))]


def split_header(grid: pd.DataFrame, expect: Sequence[str]) -> tuple[pd.Series, pd.DataFrame]:
    """The header, and the rows under it without a row of units."""
    if grid.empty or (grid := _tidied(grid)).empty:
        raise ValueError("the file is empty, or holds only comments")
    scores = _header_scores(grid, expect)
    position = scores.index(max(scores))
    header = grid.iloc[position]
    if not max(scores)[0] and cells.holds_value(header[header != ""]).all():
        raise ValueError(f"row {header.name} holds values; the first row must name the columns")
    table, notes = _named(grid.iloc[position + 1 :], header), []
    if len(table) > 1 and _is_units_row(table):
        notes.append(f"Row {table.index[0]} holds units and was skipped.")
        table = table.iloc[1:]
    sample = pd.Series(table.head(1 + 20_000 // table.shape[1]).to_numpy().ravel(), dtype="str")
    table.attrs = {"notes": notes, "likely_decimal": cells.decimal_mark(sample)}
    return header, table


def further_rows(grid: pd.DataFrame, header: pd.Series) -> pd.DataFrame:
    """A later part of the grid that `split_header` saw the start of."""
    return _named(_tidied(grid), header)


def without_totals(table: pd.DataFrame) -> pd.DataFrame:
    if len(table) > 2 and _is_totals_row(table):
        table.attrs["notes"].append(f"Row {table.index[-1]} holds totals and was skipped.")
        return table.iloc[:-1]
    return table


def extract_table(grid: pd.DataFrame, expect: Sequence[str]) -> pd.DataFrame:
    """The rows under the header, named by it and indexed by their row number in the file."""
    return without_totals(split_header(grid, expect)[1])


def ends_in_a_total(table: pd.DataFrame) -> bool:
    return bool(table.iloc[-1].str.fullmatch(_TOTAL).any())


def _named(body: pd.DataFrame, header: pd.Series) -> pd.DataFrame:
    body = body[(body != header).any(axis=1)]  # Joined files repeat their header.
    named, used = (header != "").to_numpy(), (body != "").to_numpy()
    last = np.flatnonzero(named)[-1]
    if (spilled := used[:, last + 1 :].any(axis=1)).any():
        raise ValueError(
            f"row {body.index[spilled.argmax()]} has more cells than the header in row "
            f"{header.name} has names; is there an unquoted separator inside a value?"
        )
    # Exports of a data frame leave the first column, their row labels, without a name.
    names = [name or (f"column {at + 1}" if at else "index") for at, name in enumerate(header)]
    return body.set_axis(names, axis=1).loc[:, named | used.any(axis=0)]


def _is_units_row(table: pd.DataFrame) -> bool:
    """Words where the rows below have values. A single word may be a stray one in a row of data."""
    first, below = table.iloc[0], table.iloc[1:50]
    if cells.holds_value(first[~first.isin(["1", "1/s", "1/m"])]).any():
        return False
    valued = np.array([cells.holds_value(column).any() for _, column in below.items()])
    blank = first.str.lower().isin(cells.NO_VALUE).to_numpy()
    if ((below == first).any().to_numpy() & ~blank).any():
        return False
    words = first[valued & ~blank & ~cells.holds_value(first).to_numpy()]
    dashes = (first[valued] == "-").sum() if words.size or first.isin(["-", ""]).all() else 0
    return bool(len(words) + dashes > 1 or words.str.fullmatch(r"\[.*\]|\(.*\)").any())


def _is_totals_row(table: pd.DataFrame) -> bool:
    """Labelled as a total, and with numbers that bear it out: the label could be a category."""
    if not ends_in_a_total(table):
        return False
    agrees = []
    for _, column in table.items():
        with contextlib.suppress(ValueError):  # The column holds no numbers.
            values = cells.numbers(column)[0]
            if not np.isnan(values[-1]) and len(above := values[:-1][~np.isnan(values[:-1])]):
                agrees.append(np.isclose(values[-1], [above.sum(), above.mean()], rtol=0.005).any())
    return bool(2 * sum(agrees) >= len(agrees))
