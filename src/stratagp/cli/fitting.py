"""The command that fits a predictor."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

import stratagp
from stratagp.cli.files import Source, check_output, note, select
from stratagp.estimators.in_pieces import fit_in_pieces, obstacle
from stratagp.estimators.pieces import scanned_shards, stamp_of
from stratagp.estimators.saving import save
from stratagp.estimators.summary import left_out
from stratagp.tables import cells
from stratagp.training.journal import checkpoint

_REGRESSORS = {"gp": "GPRegressor", "deep": "DeepGPRegressor", "auto": "AutoRegressor"}
_CLASSIFIERS = {"gp": "GPClassifier", "deep": "DeepGPClassifier", "auto": "GPClassifier"}


@dataclass(frozen=True)
class Roles:
    """The columns that the options name."""

    targets: list[str]
    ignored: list[str]
    categorical: list[str]
    weight: str | None
    group: str | None

    @property
    def names(self) -> list[str]:
        singles = filter(None, (self.weight, self.group))
        return [*self.targets, *self.ignored, *self.categorical, *singles]

    def are_classes(self, table: pd.DataFrame) -> bool:
        declared = select(table, self.categorical).columns
        labelled = [
            name
            for name, column in select(table, self.targets).items()
            if name in declared or cells.kind_of(column) in ("category", "boolean")
        ]
        if labelled and len(self.targets) > 1:
            raise ValueError(f"column {labelled[0]!r} holds classes, so it must be the only target")
        return bool(labelled)

    def split(self, table: pd.DataFrame) -> tuple[Any, ...]:
        """Inputs, targets, weights and groups."""
        y = select(table, self.targets)
        weights, groups = (
            name and select(table, [name]).iloc[:, 0] for name in (self.weight, self.group)
        )
        if weights is not None:
            column, weights = weights, cells.numbers(weights)[0]
            if not (weights >= 0).all():
                cells.refuse(column, ~(weights >= 0), "is not a weight of zero or more")
        X = table.astype(dict.fromkeys(select(table, self.categorical), "category"))
        X.attrs = table.attrs
        dropped = dict.fromkeys(
            [*self.targets, *self.ignored, *filter(None, (self.weight, self.group))]
        )
        X = X.drop(columns=select(table, list(dropped)).columns)
        return X, y.iloc[:, 0] if len(self.targets) == 1 else y, weights, groups

    def piece(self, table: pd.DataFrame) -> tuple[Any, ...]:
        return *self.split(table)[:3], None


@dataclass(frozen=True)
class Choice:
    name: str
    seed: int
    settings: dict[str, Any]  # None where the option was not given

    def estimator(self, classes: bool) -> Any:
        model = getattr(stratagp, (_CLASSIFIERS if classes else _REGRESSORS)[self.name])()
        given = {name: value for name, value in self.settings.items() if value is not None}
        if classes and self.name == "auto":  # A classifier has nothing to search.
            given.pop("time_budget", None)
        for name in given.keys() - model.get_params().keys():
            raise ValueError(f"--{name.replace('_', '-')} does not apply to --model {self.name}")
        model.set_params(random_state=self.seed, **given)._check_settings()
        return model


def _client(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("--scheduler needs Dask: pip install 'stratagp[dask]'") from error
    return Client(address, timeout=10)


def _fit(source: Source, roles: Roles, choice: Choice, chunked: bool | None, client: Any) -> Any:
    """The model; and its inputs, targets, weights and groups, or a sample of them."""
    if choice.name == "gp" and (client or source.in_chunks(chunked)):
        with source.open(roles.names, chunked=True) as scan:
            classes = not choice.settings["likelihood"] and roles.are_classes(next(iter(scan)))
            model = choice.estimator(classes)
            if classes or roles.group:
                hindrance: Any = "classes and --group need the whole table in memory"
            else:
                hindrance = obstacle(model)
            if hindrance and (client or chunked):
                raise ValueError(hindrance)
            if not hindrance:
                shards = scanned_shards(scan, roles.piece, client)
                sample = fit_in_pieces(model, shards, (stamp_of(scan), repr(roles)))
                return model, (*sample.parts[:3], None)
    elif client or chunked:
        raise ValueError("--chunked and --scheduler need --model gp")
    with source.open(roles.names) as table:
        model = choice.estimator(not choice.settings["likelihood"] and roles.are_classes(table))
        X, y, weights, groups = rows = roles.split(table)
        model.fit(X, y, weights, **({"groups": groups} if hasattr(model, "time_budget") else {}))
    return model, rows


def _describe(model: Any, output: Path) -> None:
    note(*left_out(model.encoder_, model.target_names_, model.fits_))
    if getattr(model, "clock_acted_", False):
        note("The clock stopped the search early, so another run may choose differently.")
    methods = " and ".join(dict.fromkeys(each.method for each in model.fits_))
    rows, inputs = (
        max(model.fits_, key=lambda each: each.rows).counted_rows,
        len(model.encoder_.used),
    )
    kind = f"classifier of {len(model.classes_)} classes" if is_classifier(model) else "GP"
    sizes = f"{rows}, {inputs} input{'s' * (inputs > 1)}"
    print(f"Saved {output}: {methods.replace('stack', 'stacked')} {kind}, {sizes}.")


def fit(
    source: Source,
    roles: Roles,
    choice: Choice,
    output: Path,
    report: Path | None,
    journal: Path | None,
    chunked: bool | None,
    scheduler: str | None,
) -> None:
    if journal is None and (output.is_file() or not output.exists()):
        journal = output.with_name(f"{output.name}.checkpoint")
    for each in (output, report, journal):
        check_output(each, source.path)
    if len(paths := [each.resolve() for each in (output, report, journal) if each]) > len(
        set(paths)
    ):
        raise ValueError("the model, the report and the checkpoint each need a file of their own")
    choice.estimator(False)
    if roles.group and not (report or choice.name == "auto"):
        raise ValueError("--group applies to --model auto and to --report")
    with checkpoint(journal) if journal else nullcontext(), _client(scheduler) as client:
        model, (X, y, weights, groups) = _fit(source, roles, choice, chunked, client)
        save(model, output)
        _describe(model, output)
        if report:
            stratagp.report(model, X, y, report, groups=groups, sample_weight=weights)
            print(f"Wrote {report}")
