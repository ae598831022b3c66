"""Reading one record or a list of them, as arrays, series or frames."""

from typing import Any

import numpy as np
import pandas as pd

from stratagp.estimators.arguments import as_table, read_targets
from stratagp.estimators.encoding import Encoder


def is_several(given: Any) -> bool:
    return (
        isinstance(given, list | tuple)
        and all(hasattr(each, "shape") and len(each.shape) for each in given)
        and bool(given)
    )


def input_table(u: Any) -> Any:
    if hasattr(u, "to_frame"):
        u = u.to_frame()
    return as_table(u if hasattr(u, "columns") or np.ndim(u) != 1 else np.asarray(u)[:, None])


def joined(u: Any, y: Any) -> tuple[Any, np.ndarray, tuple[str, ...], np.ndarray]:
    """One table of inputs or None, the outputs and their names, and each step's age."""
    ys, several = (list(y), True) if is_several(y) else ([y], False)
    if several and u is not None and (not is_several(u) or len(u) != len(ys)):
        raise ValueError(f"y is a list of {len(ys)} records, so u must be a list of as many")
    names = read_targets(ys[0])[1]
    outputs = [read_targets(each, names)[0] for each in ys]
    if len({each.shape[1:] for each in outputs}) > 1:
        raise ValueError("the records differ in their number of outputs")
    ages = np.concatenate([np.arange(len(each)) for each in outputs])
    if u is None:
        return None, np.concatenate(outputs), names, ages
    if not several and is_several(u):
        raise ValueError(f"u is a list of {len(u)} records, so y must be a list of as many")
    tables = [input_table(each) for each in (u if several else [u])]
    for table, values in zip(tables, outputs, strict=True):
        if len(table) != len(values):
            raise ValueError(f"u has {len(table)} steps, but y has {len(values)}")
    if len({frozenset(getattr(t, "columns", range(t.shape[1]))) for t in tables}) > 1:
        raise ValueError("the records differ in their input columns")
    frames = isinstance(tables[0], pd.DataFrame)
    table = (
        tables[0]
        if len(tables) == 1
        else pd.concat(map(pd.DataFrame, tables))
        if frames
        else np.vstack(tables)
    )
    return table, np.concatenate(outputs), names, ages


def complete_inputs(encoder: Encoder, codes: np.ndarray, table: Any) -> np.ndarray:
    if (unknown := encoder.unknown(codes)).any():
        step, column = np.argwhere(unknown)[0]
        row = table.index[step] if isinstance(table, pd.DataFrame) else step
        raise ValueError(
            f"input {encoder.used[column].name!r} is missing, or a new category, in row {row}. "
            "Only outputs may have gaps: fill it in, or split the record there"
        )
    return encoder.inputs(codes)
