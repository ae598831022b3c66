"""A space as a TOML file, and a table's cells as its points."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stratagp.decisions.experiments.dimensions import (
    Categorical,
    Dimension,
    Integer,
    Real,
    is_number,
)
from stratagp.decisions.experiments.space import Space
from stratagp.tables import cells
from stratagp.tables.names import listed

_FORMS = 'write { low = 1, high = 9 } or { choices = ["a", "b"] }'
_KEYS = ("low", "high", "log", "step", "integer", "choices")


def _dimension(entry: Any) -> Dimension:
    if isinstance(entry, list) and not any(map(is_number, entry)):
        return Categorical(entry)
    if not isinstance(entry, dict):
        raise ValueError(f"{entry!r} is not a dimension; {_FORMS}")
    entry = {key.lower(): value for key, value in entry.items()}
    if unknown := [key for key in entry if key not in _KEYS]:
        raise ValueError(f"{listed(unknown)} is not one of {listed(_KEYS)}")
    if list(entry) == ["choices"]:
        return Categorical(entry["choices"])
    whole = entry.pop("integer", False)
    if "choices" in entry or not {"low", "high"} <= entry.keys() or not isinstance(whole, bool):
        raise ValueError(f"{_FORMS}; log and integer are true or false")
    return (Integer if whole else Real)(**entry)


def read_space(path: Path) -> Space:
    where, dimensions = "", {}
    try:
        for name, entry in tomllib.loads(path.read_text("utf-8-sig")).items():
            where = f"{name!r}: "
            dimensions[name], where = _dimension(entry), ""
        return Space.of(dimensions)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {where}{error}") from None


def codes_of(column: pd.Series, dimension: Dimension) -> np.ndarray:
    """NaN for an empty cell."""
    if isinstance(dimension, Real):
        values = cells.numbers(column)[0]
        if dimension.log and np.any(values <= 0):
            cells.refuse(column, values <= 0, "is not above zero, which a log dimension needs")
        return values
    # `suggest` writes a quotation mark before a choice that could run as a formula.
    column = column.replace(r"^'(?=\s*[=+\-@])", "", regex=True)
    choices, given = pd.Series(dimension.choices, dtype=object), cells.labels(column)
    if all(isinstance(each, bool) for each in choices):
        matches = cells.truths(column)[:, None] == choices.to_numpy(float)
    elif all(map(is_number, choices)):
        matches = np.isclose(cells.numbers(column)[0][:, None], choices.to_numpy(float), 1e-9, 0)
    else:
        # The closest spelling wins, so "Pd" and "PD" can both be choices.
        spellings = (
            lambda c: c.astype(str).str.strip(),
            cells.labels,
            lambda c: cells.labels(c).str.lower(),
        )
        matches = np.zeros((len(column), len(choices)), bool)
        for spell in spellings[::-1]:
            found = spell(column).fillna("").to_numpy(str)[:, None] == spell(choices).to_numpy(str)
            found &= (spell(choices) != "").to_numpy()
            matches = np.where(found.any(axis=1, keepdims=True), found, matches)
    if (unknown := (matches.sum(axis=1) != 1) & (given != "").to_numpy()).any():
        cells.refuse(column, unknown, f"is not one of the space's choices, {listed(choices)}")
    return np.where(matches.any(axis=1), matches.argmax(axis=1), np.nan)
