"""The commands that learn and run a dynamical system."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stratagp import metrics
from stratagp.cli.files import (
    Source,
    check_names,
    check_output,
    check_picture,
    note,
    number_columns,
    select,
    with_kept,
    write_picture,
    write_table,
)
from stratagp.cli.records import Layout
from stratagp.estimators.arguments import read_targets
from stratagp.estimators.dynamics.narx import NARX
from stratagp.estimators.dynamics.recurrent_gp import RecurrentGP
from stratagp.estimators.dynamics.state_space_gp import StateSpaceGP
from stratagp.estimators.saving import load, save
from stratagp.predictive import Predictive
from stratagp.tables.names import listed, name_key

__all__ = ["Layout", "Source", "identify", "simulate"]

MODELS = {"recurrent": RecurrentGP, "narx": NARX, "state-space": StateSpaceGP}
_OPENING = 10
_MOST_PLOTS = 6


def _split(names: list[str], table: pd.DataFrame | None = None) -> list[str]:
    """Names may be joined by commas, unless a column is called just that."""
    present = set(map(name_key, () if table is None else table.columns))
    parts = ([name] if name_key(name) in present else name.split(",") for name in names)
    return [part.strip() for each in parts for part in each if part.strip()]


def identify(
    source: Source,
    layout: Layout,
    output: Path | None,
    inputs: list[str],
    outputs: list[str],
    name: str,
    settings: dict[str, Any],
) -> None:
    path = output or Path(source.path.name.removesuffix(".gz")).with_suffix(".sgp")
    if path.exists() and not output:
        raise ValueError(f"{path} exists; to replace it, or to use another name, give --output")
    check_output(path, source.path)
    if settings.pop("robust"):
        if name != "recurrent":
            raise ValueError("--robust needs --model recurrent")
        settings["likelihood"] = "student_t"
    model = MODELS[name](**settings)
    with source.open(_split(inputs + outputs) + layout.columns) as table:
        inputs, outputs = (list(select(table, _split(each, table))) for each in (inputs, outputs))
        if both := [each for each in inputs if each in outputs]:
            raise ValueError(f"{listed(both)} cannot be both an input and an output")
        if not outputs:
            raise ValueError("--outputs names no column")
        records = layout.records(table, outputs)
        ys = [each[outputs[0] if len(outputs) == 1 else outputs] for each in records]
        model.fit([each[inputs] for each in records] if inputs else None, ys)
    save(model, path)
    print(model.summary())
    if (outliers := getattr(model, "outliers_", None)) is not None and outliers.any():
        rows = pd.concat(ys).index[outliers.reshape(len(outliers), -1).any(axis=1)]
        print(f"Rows with outliers: {', '.join(map(str, rows[:100]))}{', ...' * (len(rows) > 100)}")
    print(f"Saved {path}")


def _opening(y: np.ndarray, asked: int | None) -> int:
    """As asked; or all the outputs that are given if they stop early, and else the first few."""
    given = np.flatnonzero(~np.isnan(y).all(axis=1))
    last = given[-1] + 1 if len(given) else 0
    if asked is not None and asked >= len(y):
        raise ValueError(f"--initial {asked} leaves none of a record's {len(y)} rows to simulate")
    return (
        asked if asked is not None else last if last < 0.9 * len(y) else min(_OPENING, len(y) // 2)
    )


def _predicted(
    model: Any, u: Any, y: np.ndarray, start: int, ahead: int | None, steps: int | None
) -> Predictive:
    if ahead:
        return model.predict_ahead(u, y, ahead)
    if u is None:
        return model.forecast(steps or len(y) - start, y_init=y[:start])
    return model.simulate(u, y[:start])


def _draw(model: Any, u: Any, y: np.ndarray, dist: Predictive, start: int, path: Path) -> None:
    from matplotlib.figure import Figure

    from stratagp import plots

    count, tested = min(_MOST_PLOTS, y.shape[1]), (~np.isnan(y)).sum(axis=0).min() >= 30
    figure = Figure(figsize=(13, 0.6 + 3.2 * count), layout="constrained")
    rows = figure.subplots(count, 1 + tested, width_ratios=[5, 2][: 1 + tested], squeeze=False)
    for target, row in enumerate(rows):
        plots.simulation(
            dist, None if np.isnan(y).all() else y, start=start, target=target, ax=row[0]
        )
        if tested:
            plots.residual_correlation(
                model, u if u is None else u[:2000], y[:2000], target=target, ax=row[1]
            )
    write_picture(figure, path)
    note(f"Wrote {path}")


def _report(label: str, y: np.ndarray, dist: Predictive, level: float) -> None:
    for at, name in enumerate(dist.names):
        own = np.where(np.arange(y.shape[1]) == at, y, np.nan)
        if count := np.sum(~np.isnan(own)):
            error, covered = metrics.rmse(own, dist), metrics.coverage(own, dist, level)
            note(
                f"{label}{name}: RMSE {error:.4g} over {count:,} steps; "
                f"the {100 * level:g}% band covers {covered:.1%}"
            )


def simulate(
    saved: Path,
    source: Source,
    layout: Layout,
    output: Path | None,
    plot: Path | None,
    level: float,
    keep: list[str],
    initial: int | None,
    ahead: int | None,
    steps: int | None,
) -> None:
    for path in (output, plot):
        check_output(path, source.path, saved)
    check_names(output, plot)
    if plot:
        check_picture(plot)
    if sum(each is not None for each in (initial, ahead, steps)) > 1:
        raise ValueError("choose one of --initial, --ahead and --steps")
    if not hasattr(model := load(saved), "simulate"):
        raise ValueError(
            f"{saved}: a {type(model).__name__} is no dynamical model; see 'stratagp identify'"
        )
    inputs, outputs = [column.name for column in model.encoder_.used], list(model.target_names_)
    if steps and inputs:
        raise ValueError("--steps is for a model without inputs; add rows with the coming inputs")
    results = []
    with source.open(inputs or outputs) as table:
        named = not set(map(name_key, outputs)).isdisjoint(map(name_key, table.columns))
        measured = list(select(table, outputs)) if named or ahead or initial or not inputs else []
        labels = list(select(table, [layout.record] if layout.record else []))
        kept = list(dict.fromkeys(labels + list(select(table, keep))))
        # A model that was fitted to arrays takes the remaining columns by position.
        others = [] if model.encoder_.named else measured + list(select(table, layout.columns))
        records = layout.records(table, [] if inputs else outputs)
        for number, record in enumerate(records, 1):
            u, y = (
                record.drop(columns=others) if inputs else None,
                np.full((len(record), len(outputs)), np.nan),
            )
            y = read_targets(record[measured])[0] if measured else y
            start = 0 if ahead else len(y) if steps else _opening(y, initial)
            dist = _predicted(model, u, y, start, ahead, steps)
            result = number_columns(dist, level)
            result.insert(0, "step", start + np.arange(len(dist)))
            copied = record[kept].reset_index(drop=True).reindex(result["step"])
            copied = copied.assign(**{name: record[name].iloc[0] for name in labels})
            results.append(with_kept(copied.reset_index(drop=True), result))
            if not steps:
                _report(f"Record {number}, " * (len(records) > 1), y[start:], dist, level)
            if plot and number == 1:
                _draw(model, u, y, dist, start, plot)
    write_table(pd.concat(results), output)
