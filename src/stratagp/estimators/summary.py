"""A fitted regressor in words."""

import numpy as np

from stratagp.estimators.encoding import MAX_CATEGORIES, Column, Encoder
from stratagp.estimators.fitting.problem import Fit


def relevances(encoder: Encoder, fit: Fit) -> dict[str, float]:
    """Lengthscales per standard deviation of each column, most relevant first."""
    found = {
        c.name: float(fit.relevance[list(encoder.positions[c.name])].max()) for c in encoder.used
    }
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _describe(column: Column) -> str:
    if column.kind == "category":
        capped = ", the most common" * (len(column.levels) == MAX_CATEGORIES)
        text = f"{len(column.levels)} categories{capped}"
    elif column.kind == "date":
        low, high = (np.datetime64(int(np.floor(end)), "D") for end in (column.low, column.high))
        text = f"dates, {low} to {high}"
    elif column.kind == "boolean":
        text = "true or false"
    else:
        text = f"{column.low:.6g} to {column.high:.6g} {column.unit}".strip()
    return text + ", some missing" * bool(column.missing)


def unused_columns(encoder: Encoder) -> list[str]:
    reasons = {"identifier": "identifies rows", "empty": "is empty"}
    return [
        f"Column {column.name!r} {reasons[column.kind]} and was not used."
        for column in encoder.columns
        if not column.used
    ]


def left_out(encoder: Encoder, names: tuple[str, ...], fits: tuple[Fit, ...]) -> list[str]:
    """A sentence for each column and each set of rows that training did not use."""
    notes = unused_columns(encoder)
    for name, fit in zip(names, fits, strict=True):
        if count := fit.missing_targets:
            rows = "1 row has" if count == 1 else f"{count:,} rows have"
            notes.append(f"{rows} no {name!r} and {'was' if count == 1 else 'were'} left out.")
    return notes


def summarise(title: str, encoder: Encoder, names: tuple[str, ...], fits: tuple[Fit, ...]) -> str:
    columns, lines = {column.name: column for column in encoder.used}, []
    width = max(len("input"), *map(len, columns))
    for name, fit in zip(names, fits, strict=True):
        lines += [
            f"{title} for {name!r}, from {fit.counted_rows}",
            f"  Method:     {fit.method} ({fit.reason})",
            f"  Training:   {fit.status} after {fit.steps:,} steps, objective {fit.objective:.6g}",
            *(f"  {label + ':':<11} {part}" for label, part in fit.posterior.describe().items()),
            "",
            f"  {'input':<{width}}  relevance  training values",
            *(
                f"  {column:<{width}}  {relevance:9.3f}  {_describe(columns[column])}"
                for column, relevance in relevances(encoder, fit).items()
            ),
            "",
        ]
    return "\n".join(lines + left_out(encoder, names, fits)).rstrip()
