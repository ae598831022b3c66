"""Tables whose columns are all coordinates: numbers or dates, with no categories."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stratagp.estimators.arguments import as_table
from stratagp.estimators.encoding import Encoder
from stratagp.tables import cells
from stratagp.tables.names import find_columns, name_key


def check_numeric(encoder: Encoder, what: str) -> None:
    for column in encoder.columns:
        if column.kind not in ("number", "date"):
            found = {"empty": "is empty", "identifier": "names rows"}.get(column.kind, "has labels")
            raise ValueError(f"{what} must be numbers or dates, but column {column.name!r} {found}")


def learn_numeric(X: Any, what: str) -> tuple[Encoder, np.ndarray]:
    """An encoder of a table, or of one flat column, and its values with NaN where missing."""
    table = as_table(as_columns(X))
    encoder, codes = Encoder.learn(table, np.ones(len(table), bool), False)
    check_numeric(encoder, what)
    return encoder, codes


def as_columns(X: Any) -> Any:
    """A series or a flat sequence as a table of one column."""
    if hasattr(X, "to_frame"):
        return X.to_frame()
    return X if hasattr(X, "columns") or np.ndim(X) != 1 else np.asarray(X)[:, None]


def as_numbers(values: Any, columns: Sequence[str] | None = None) -> np.ndarray:
    """A sequence or a table as floats, with NaN where missing and dates as days since 1970.

    Cells may be text, as `read_table` gives them. `columns` picks some by name, in any spelling.
    """
    plain = type(values) is np.ndarray and values.dtype == float and values.ndim in (1, 2)
    if plain and values.size and not np.isinf(values).any():
        return values
    table = pd.DataFrame(as_table(as_columns(values)))
    chosen = (
        range(table.shape[1]) if columns is None else find_columns(columns, list(table.columns))
    )
    found = [
        (cells.days if cells.kind_of(column) == "date" else cells.numbers)(column)[0]
        for column in (table.iloc[:, at] for at in chosen)
    ]
    return found[0] if np.ndim(values) == 1 else np.column_stack(found)


def ordered_as(values: Any, names: Any) -> Any:
    """A frame's columns or a series' entries in the order of `names`, if it has just those."""
    own = getattr(values, "columns", values.index if isinstance(values, pd.Series) else ())
    keys, wanted = ([name_key(str(name)) for name in each] for each in (own, names))
    if not keys or sorted(keys) != sorted(wanted) or len(set(keys)) < len(keys):
        return values
    return values[[own[keys.index(key)] for key in wanted]]


def position_of(encoder: Encoder, column: str | int) -> int:
    """Of a column given by its name, in any spelling, or by its position."""
    if isinstance(column, str):
        return find_columns([column], [each.name for each in encoder.columns])[0]
    if column not in range(-len(encoder.columns), len(encoder.columns)):
        raise ValueError(f"there is no column {column!r} among {len(encoder.columns)}")
    return column % len(encoder.columns)


def as_box(bounds: Any, width: int) -> np.ndarray:
    """(2, columns), from a lowest and a highest value for each column."""
    box = np.asarray(bounds, float)
    if box.shape != (width, 2) or not np.isfinite(box).all() or np.any(box[:, 0] > box[:, 1]):
        raise ValueError(f"bounds must be {width} pairs of (lowest, highest), not {bounds!r}")
    return box.T


def complete(encoder: Encoder, codes: np.ndarray) -> np.ndarray:
    """The codes, once it is clear that none is missing."""
    if (gaps := np.isnan(codes)).any():
        row, at = np.argwhere(gaps)[0]
        raise ValueError(f"column {encoder.used[at].name!r} has no value at position {row}")
    return codes
