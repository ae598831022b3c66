"""Class labels: which ones a column holds, and where each of its cells stands among them."""

from typing import Any

import numpy as np
import pandas as pd

from stratagp.tables import cells


def _as_series(labels: Any) -> pd.Series:
    labels = labels.to_pandas() if hasattr(labels, "to_pandas") else labels
    values = labels if isinstance(labels, pd.Series) else np.ravel(np.asarray(labels))
    return pd.Series(values).reset_index(drop=True)


def classes_of(labels: Any) -> np.ndarray:
    """The sorted classes. Spellings that `cells.labels` equates go by the most common of them."""
    series = _as_series(labels).dropna()
    if pd.api.types.is_numeric_dtype(series.infer_objects()):
        return np.unique(np.asarray(series.infer_objects()))
    table = pd.DataFrame({"key": cells.labels(series), "label": series.astype(object)})
    counts = table[table["key"] != ""].value_counts(sort=False).reset_index()
    counts = counts.assign(text=counts["label"].map(str)).sort_values("text")
    usual = counts.sort_values("count", ascending=False, kind="stable").drop_duplicates("key")
    return np.array(usual.sort_values("text")["label"].tolist(), object)


def find_labels(labels: Any, classes: np.ndarray) -> np.ndarray:
    """Each label's position among `classes`: −1 if it is none of them, NaN if it is missing."""
    keys = cells.labels(_as_series(labels))
    known = {key: float(at) for at, key in enumerate(cells.labels(pd.Series(classes)))}
    known |= {"": np.nan}
    return keys.map(known).where(keys.isin(known), -1.0).to_numpy(float)
