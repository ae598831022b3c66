"""Class labels: which ones a column holds, and where each of its cells stands among them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from stratagp.tables import cells
from stratagp.tables.names import listed


def _as_series(labels: Any) -> pd.Series:
    labels = labels.to_pandas() if hasattr(labels, "to_pandas") else labels
    values = labels if isinstance(labels, pd.Series) else np.ravel(np.asarray(labels))
    return pd.Series(values).reset_index(drop=True)


def _keys(labels: pd.Series) -> pd.Series:
    """One spelling for each class, and an empty one for a missing label."""
    return cells.labels(labels).replace({"No": "no", "NO": "no", "nO": "no", "?": ""})


def classes_of(labels: Any) -> np.ndarray:
    """The sorted classes, each under its most common spelling."""
    series = _as_series(labels).dropna()
    if isinstance(series.dtype, pd.CategoricalDtype) or series.dtype == object:
        series = series.astype(object).infer_objects()
    if pd.api.types.is_numeric_dtype(series):
        return np.unique(np.asarray(series))
    table = pd.DataFrame({"key": _keys(series), "text": series.astype(str)})
    counts = table[table["key"] != ""].value_counts(sort=False).reset_index().sort_values("text")
    usual = counts.sort_values("count", ascending=False, kind="stable").drop_duplicates("key")
    if (alike := usual["key"].str.lower().duplicated(keep=False)).any():
        names = listed(usual["text"][alike])
        warnings.warn(f"{names} differ only in case, and are separate classes.", stacklevel=3)
    return np.array(sorted(usual["text"]), object)


def find_labels(labels: Any, classes: np.ndarray) -> np.ndarray:
    """Each label's position among `classes`: −1 if it is none of them, NaN if it is missing."""
    keys = _keys(_as_series(labels))
    known = {key: float(at) for at, key in enumerate(_keys(pd.Series(classes)))} | {"": np.nan}
    return keys.map(known).where(keys.isin(known), -1.0).to_numpy(float)
