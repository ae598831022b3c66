"""What commands read and write. Results go to standard output, and notes to standard error."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stratagp.estimators.saving import replacing
from stratagp.predictive import Predictive
from stratagp.tables import read_table, scan_table
from stratagp.tables.files import is_workbook
from stratagp.tables.names import find_columns
from stratagp.training import FitError


def note(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


@dataclass(frozen=True)
class Source:
    """A table's file and the options for reading it."""

    path: Path
    sheet: str | None
    encoding: str
    decimal: str | None
    day_first: bool | None

    def in_chunks(self, asked: bool | None) -> bool:
        """As asked, or else if the file is large."""
        regular = self.path.is_file() or self.path.is_dir()
        with self._named():
            if asked is not None or not regular or is_workbook(self.path):
                return bool(asked)
            return scan_table(self.path).is_large

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, FitError) as error:
            raise ValueError(f"{self.path}: {error}") from error

    @contextmanager
    def open(self, expect: Sequence[str], chunked: bool = False) -> Iterator[Any]:
        """A frame or a scan. Errors in the block are about it, and get the file's name."""
        options = {
            name: value for name, value in vars(self).items() if name not in ("path", "sheet")
        }
        with self._named():
            if chunked:
                scan = scan_table(self.path, expect=expect, **options)
                table = next(iter(scan))
                yield scan
            else:
                yield (table := read_table(self.path, expect=expect, sheet=self.sheet, **options))
        note(*table.attrs.get("notes", ()))


def check_output(output: Path | None, *inputs: Path) -> None:
    """Fail before the work is done, and never write over an input."""
    if output is None:
        return
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise ValueError(f"{output}: the output must be a file in a folder that exists")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output}: this is an input, and would be overwritten")


def select(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return table.iloc[:, find_columns(names, list(table.columns))]


def as_plain_text(column: pd.Series) -> pd.Series:
    """Keeps a spreadsheet from running a copied cell as a formula."""
    text = column.astype("str").fillna("")
    risky = text.str.match(r"\s*[=+\-@]|[\t\r]") & ~text.str.fullmatch(
        r"[+-][\d.,]+([eE][+-]?\d+)?( ?[%°µ/²³€$£A-Za-z]{1,8})?"
    )
    return text.where(~risky, "'" + text)


def write_picture(figure: Any, path: Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=120, format=path.suffix[1:] or "png")


def with_kept(kept: pd.DataFrame, result: pd.DataFrame) -> pd.DataFrame:
    """Copied columns in front of a result, with no cell or name that could run as a formula."""
    result = pd.concat([*(as_plain_text(column) for _, column in kept.items()), result], axis=1)
    return result.set_axis(as_plain_text(result.columns.to_series()), axis=1)


def write_table(table: pd.DataFrame, output: Path | None, separator: str = ",") -> None:
    with replacing(output) if output else nullcontext(sys.stdout) as destination:
        table.to_csv(destination, sep=separator, index=False, lineterminator="\n")


def check_names(*outputs: Path | None) -> None:
    """Text under one of these endings could not be read back."""
    for path in filter(None, outputs):
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".parquet", ".pq"):
            raise ValueError(f"{path}: the output is text; give it a name that ends in .csv")
    if len(named := [path.resolve() for path in outputs if path]) > len(set(named)):
        raise ValueError(f"{named[0].name}: two outputs cannot go to one file")


def number_columns(dist: Predictive, level: float) -> pd.DataFrame:
    names = dist.names
    statistics = np.stack([dist.mean, dist.std, *dist.interval(level)], axis=-1)
    prefixes = [f"{name}_" for name in names] if len(names) > 1 else [""]
    header = [prefix + name for prefix in prefixes for name in ("mean", "std", "lower", "upper")]
    return pd.DataFrame(statistics.reshape(len(dist), -1), columns=header)


def check_picture(path: Path) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    if (path.suffix[1:].lower() or "png") not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{path}: a picture's name must end in .png, .svg or .pdf")
