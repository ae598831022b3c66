"""The commands that learn a table's latent space."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stratagp.cli.files import (
    Source,
    as_plain_text,
    check_names,
    check_output,
    check_picture,
    note,
    select,
    with_kept,
    write_picture,
    write_table,
)
from stratagp.estimators.latent.gplvm import GPLVM
from stratagp.estimators.summary import unused_columns
from stratagp.tables import cells

__all__ = ["Source", "embed", "impute"]


def _inputs(table: pd.DataFrame, ignored: list[str], categorical: list[str]) -> pd.DataFrame:
    table = table.astype(dict.fromkeys(select(table, categorical).columns, "category"))
    return table.drop(columns=select(table, ignored).columns)


def embed(
    source: Source,
    output: Path | None,
    plot: Path | None,
    dimensions: int | None,
    seed: int,
    colour: list[str],
    keep: list[str],
    ignored: list[str],
    categorical: list[str],
) -> None:
    from stratagp import plots

    plot = plot or (output.with_suffix(".png") if output else Path("stratagp-embedding.png"))
    check_picture(plot)
    for path in (output, plot):
        check_output(path, source.path)
    check_names(output, plot)
    with source.open(colour + keep + ignored + categorical) as table:
        kept, X = (
            select(table, list(dict.fromkeys(keep + colour))),
            _inputs(table, colour + ignored, categorical),
        )
        shades: Any = select(table, colour).iloc[:, 0] if colour else None
        if colour:
            numeric = cells.kind_of(shades) == "number" and colour[0] not in categorical
            values = (
                cells.numbers(shades)[0]
                if numeric
                else cells.labels(shades).replace("", None).to_numpy()
            )
            shades = pd.Series(values, name=shades.name)
        model = GPLVM(dimensions, random_state=seed).fit(X)
        if model.embedding_.shape[1] < 2:
            raise ValueError("an embedding needs two columns that vary, and four rows")
    count = dimensions or max(2, model.n_active_)
    names = [f"z{at}{suffix}" for suffix in ("", "_std") for at in range(count)]
    values = np.hstack([model.embedding_[:, :count], model.embedding_std_[:, :count]])
    write_picture(plots.latent_overview(model, shades), plot)
    write_table(with_kept(kept, pd.DataFrame(values, table.index, names)), output)
    note(*unused_columns(model.encoder_))
    note(f"{len(table):,} rows use {model.n_active_} latent dimensions. Wrote {plot}")


def impute(
    source: Source,
    output: Path | None,
    std: Path | None,
    seed: int,
    ignored: list[str],
    categorical: list[str],
) -> None:
    for path in (output, std):
        check_output(path, source.path)
    check_names(output, std)
    with source.open(ignored + categorical) as table:
        X, model = _inputs(table, ignored, categorical), GPLVM(random_state=seed)
        filled, spreads = model.fit(X).impute(X, return_std=True)
    used, separator = [column.name for column in model.encoder_.used], table.attrs.get("separator")
    gaps = pd.DataFrame(np.isnan(model.encoder_.codes(X, "the model")), columns=used)
    result = table.copy()
    for name in gaps.columns[gaps.any()]:
        result[name] = filled[name]
    numeric = {column.name for column in model.encoder_.used if column.kind == "number"}
    texts = {name: as_plain_text(column) for name, column in result.items() if name not in numeric}
    result = with_kept(result.iloc[:, :0], pd.DataFrame(dict(result.items()) | texts))
    write_table(result, output, separator or ("\t" if output and output.suffix == ".tsv" else ","))
    if std:
        spreads = spreads[used].set_axis(as_plain_text(pd.Series(used)), axis=1)
        write_table(spreads, std)
    count = int(gaps.to_numpy().sum())
    note(
        *unused_columns(model.encoder_),
        f"Filled {count:,} cell{'s' * (count != 1)} in {len(table):,} rows.",
    )
