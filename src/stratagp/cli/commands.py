"""The commands that use a predictor."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from stratagp import metrics
from stratagp.cli.files import (
    Source,
    as_plain_text,
    check_output,
    note,
    number_columns,
    select,
    with_kept,
    write_picture,
)
from stratagp.estimators.arguments import read_targets
from stratagp.estimators.gp_regressor import GPRegressor
from stratagp.estimators.saving import load, replacing
from stratagp.predictive import ClassPredictive
from stratagp.tables import Scan, cells
from stratagp.tables.labels import find_labels
from stratagp.tables.names import listed

_ROWS_AT_ONCE = 2**15


def _predictor(saved: Path) -> Any:
    model = load(saved)
    if hasattr(model, "simulate"):
        raise ValueError(f"{saved}: this is a dynamical model; run it with 'stratagp simulate'")
    if not hasattr(model, "predict_codes"):
        raise ValueError(
            f"{saved}: a {type(model).__name__} is used from Python; see 'stratagp inspect'"
        )
    return model


def _input_names(model: Any) -> list[str]:
    return [column.name for column in model.encoder_.used]


class _Gaps:
    """Counts the cells that a model had to do without, over the chunks of a table."""

    def __init__(self, model: Any) -> None:
        self.model, self.encoder = model, model.encoder_
        self.found: dict[str, tuple[int, Any, Any]] = {}

    def codes(self, table: pd.DataFrame) -> np.ndarray:
        codes = self.encoder.codes(table, "the model")
        self.encoder = self.encoder.reading_on(table)
        for what, marked in (
            ("a missing value", np.isnan(codes)),
            ("an unseen category", self.model.encoder_.unseen(codes)),
        ):
            if (rows := marked.any(axis=1)).any():
                count, columns, first = self.found.get(what, (0, False, table.index[rows.argmax()]))
                self.found[what] = count + rows.sum(), columns | marked.any(axis=0), first
        return codes

    def tell(self) -> None:
        for what, (count, columns, first) in self.found.items():
            names = listed(np.array(_input_names(self.model))[columns])
            note(
                f"Rows with {what} in {names}: {count:,}, first row {first}. Intervals widen there."
            )


def _class_columns(dist: ClassPredictive) -> pd.DataFrame:
    result = pd.DataFrame(dist.probabilities, columns=[f"p_{label}" for label in dist.classes])
    result.insert(0, "class", as_plain_text(pd.Series(dist.classes[dist.probabilities.argmax(1)])))
    return result


def _predictions(model: Any, codes: np.ndarray, kept: pd.DataFrame, level: float) -> pd.DataFrame:
    dist = model.predict_codes(codes)
    result = _class_columns(dist) if is_classifier(model) else number_columns(dist, level)
    result.index = kept.index
    result["outside_range"] = model.encoder_.outside(codes).any(axis=1).astype(int)
    return with_kept(kept, result)


def predict(
    saved: Path,
    source: Source,
    output: Path | None,
    level: float,
    keep: list[str],
    chunked: bool | None,
) -> None:
    check_output(output, source.path, saved)
    gaps, header = _Gaps(model := _predictor(saved)), True

    def read() -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        with source.open(_input_names(model), source.in_chunks(chunked)) as table:
            for chunk in table if isinstance(table, Scan) else [table]:
                yield select(chunk, keep), gaps.codes(chunk)

    with replacing(output) if output else nullcontext(sys.stdout) as destination:
        for kept, codes in read():
            for start in range(0, len(codes), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                part = _predictions(model, codes[rows], kept.iloc[rows], level)
                part.to_csv(destination, mode="a", header=header, index=False, lineterminator="\n")
                header = False
    gaps.tell()


def _heading(name: str, rows: int, missing: int) -> str:
    return f"{name}: {rows - missing:,} rows" + f", {missing:,} more without a value" * bool(
        missing
    )


def _print_scores(model: Any, codes: np.ndarray, y: np.ndarray, level: float) -> None:
    dist, Y = model.predict_codes(codes), y.reshape(len(y), -1)
    for target, name in enumerate(model.target_names_):
        scores = metrics.scores(np.where(np.arange(Y.shape[1]) == target, Y, np.nan), dist, level)
        missing = int(np.isnan(Y[:, target]).sum())
        print(_heading(name, len(Y), missing))
        print(f"  RMSE            {scores['rmse']:.6g}")
        print(f"  log-likelihood  {scores['log_likelihood']:.6g} a row")
        print(f"  CRPS            {scores['crps']:.6g}")
        print(f"  coverage        {scores['coverage']:.1%} by the {100 * level:g}% interval")


def _print_class_scores(dist: ClassPredictive, y: pd.Series) -> None:
    scores, missing = metrics.scores(y, dist), int(np.isnan(dist.positions(y)).sum())
    print(_heading(dist.names[0], len(y), missing))
    print(f"  accuracy     {scores['accuracy']:.1%}")
    print(f"  log-loss     {scores['log_loss']:.6g}")
    print(f"  Brier score  {scores['brier']:.6g}")


def _draw(model: Any, X: Any, y: Any, path: Path) -> None:
    from stratagp import plots

    write_picture(plots.overview(model, X, y), path)
    print(f"Wrote {path}")


def evaluate(saved: Path, source: Source, level: float, plot: Path | None) -> None:
    check_output(plot, source.path, saved)
    model = _predictor(saved)
    with source.open([*_input_names(model), *model.target_names_]) as table:
        targets = select(table, model.target_names_)
        if is_classifier(model):
            y = targets.iloc[:, 0]
            values = find_labels(y, model.classes_)[:, None]
            if (values < 0).any():
                cells.refuse(y, values < 0, f"is none of the classes {listed(model.classes_)}")
        else:
            y = values = read_targets(targets)[0]
        if (empty := np.isnan(values).all(axis=0)).any():
            raise ValueError(f"column {listed(targets.columns[empty])} has no values to score")
        X = table if model.encoder_.named else table.drop(columns=targets.columns)
        codes = (gaps := _Gaps(model)).codes(X)
    gaps.tell()
    if is_classifier(model):
        _print_class_scores(model.predict_codes(codes), y)
    else:
        _print_scores(model, codes, y, level)
    if plot:
        _draw(model, X, y, plot)


def inspect(saved: Path) -> None:
    print(load(saved).summary())


def demo(output: Path) -> None:
    from sklearn.datasets import load_diabetes

    check_output(output)
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    y, held_out = y.rename("progression"), np.arange(len(y)) >= len(y) - 100
    model = GPRegressor().fit(X[~held_out], y[~held_out])
    print(f"Diabetes data: fitted to {(~held_out).sum()} patients, scored on the others.")
    _print_scores(
        model, model.encoder_.codes(X[held_out], "the model"), y[held_out].to_numpy(), 0.95
    )
    _draw(model, X[held_out], y[held_out], output)
