"""What users pass as X and y, as a table and as numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from stratagp.tables import Scan, cells
from stratagp.tables.names import find_columns


def as_table(X: Any) -> Any:
    """A pandas frame, or a float array where the input is plain numbers."""
    if type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size:
        return X
    if isinstance(X, Scan) or hasattr(X, "__dask_graph__"):
        raise ValueError(
            "only GPRegressor and GPLVM are fitted to a table in pieces; beyond a regressor's "
            "predict, loop over a scan_table, or use Dask's map_partitions or map_blocks"
        )
    if hasattr(X, "columns") and hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        if X.dtype.kind in "biuf":
            return X.astype(float, copy=False)
        return pd.DataFrame(X).infer_objects()
    if not len(X):
        raise ValueError("the table has no rows")
    return X


def column_names(table: Any) -> list[str] | None:
    names = list(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def read_targets(y: Any, order: Sequence[str] = ()) -> tuple[np.ndarray, tuple[str, ...]]:
    """Targets as floats in their given shape, with NaN where missing, and their names.

    A frame with several named columns is put in the given `order`.
    """
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if len(order) > 1 and (present := column_names(y)):
        y = y.iloc[:, find_columns(order, present)]
    if not isinstance(y, pd.Series | pd.DataFrame):
        y = check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")
        y = pd.Series(y) if y.ndim == 1 else pd.DataFrame(y)
    if isinstance(y, pd.Series):
        columns = [y if isinstance(y.name, str) else y.rename("y")]
    else:
        names = column_names(y) or [f"y{at}" for at in range(y.shape[1])]
        columns = [y.iloc[:, at].rename(name) for at, name in enumerate(names)]

    def read(column: pd.Series) -> np.ndarray:
        if not pd.api.types.is_numeric_dtype(column) and cells.kind_of(column) == "boolean":
            return cells.truths(column)
        return cells.numbers(column, advice=" (a target must be numeric)")[0]

    values = np.column_stack([read(column) for column in columns]).reshape(y.shape)
    return values, tuple(column.name for column in columns)
