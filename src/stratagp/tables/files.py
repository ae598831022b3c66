"""Reading CSV, TSV, gzip, Parquet and xlsx files."""

import csv
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
from pandas.api.types import infer_dtype

from stratagp.tables.layout import HEAD_ROWS, extract_table, header_score
from stratagp.tables.names import listed, name_key

MAX_CHARACTERS = 2**30  # of a text file or a workbook, once unpacked
MAX_COLUMNS = 5000
_SEPARATORS = "\t;|,"  # A comma comes last, since it also turns up inside numbers.


class NoRowsError(ValueError):
    """A table has its header and nothing under it."""


def read_table(
    path: str | Path,
    *,
    expect: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    day_first: bool | None = None,
) -> pd.DataFrame:
    """A file as a frame that estimators accept, indexed by the file's row numbers.

    Cells of text files and workbooks stay text; an estimator types the columns that it uses.
    `attrs["notes"]` lists rows that were set aside.

    Args:
        expect: Names of columns that should be there; they pick out the header row and the sheet.
        sheet: The sheet of a workbook, if several fit.
        encoding: Of a text file.
        decimal: "." or ",", if the numbers leave it open.
        day_first: Whether 01/02/2024 is 1 February, if the dates leave it open.
    """
    path = Path(path)
    check_decimal(decimal)
    with explained(path, encoding):
        if is_parquet(path):
            table = from_arrow(pq.read_table(path.resolve(strict=True)), 0)
        elif is_workbook(path):
            table = _read_workbook(path, expect, sheet)
        else:
            table = _read_text(path, expect, encoding)
    if table.empty:
        raise NoRowsError("the table has a header but no rows")
    table.attrs |= {"decimal": decimal, "day_first": day_first}
    return table


def check_decimal(decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', not {decimal!r}")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq") or path.is_dir()


def is_workbook(path: Path) -> bool:
    if (suffix := path.suffix.lower()) in (".xls", ".ods"):
        raise ValueError(f"{suffix} files are not read; save the sheet as .xlsx or .csv")
    return suffix in (".xlsx", ".xlsm")


@contextmanager
def explained(path: Path, encoding: str) -> Iterator[None]:
    """Turns what readers raise into a ValueError that names the cause."""
    try:
        yield
    except UnicodeError as error:
        fix = "save it as UTF-8, or name its encoding (--encoding cp1252, utf-16, ...)"
        raise ValueError(f"not text in {encoding.removesuffix('-sig')}; {fix}") from error
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise ValueError(f"row {line[1]} has more cells than the header has names") from error
        raise ValueError(f"a quotation mark is left open: {error}") from error
    except (
        EOFError,
        KeyError,
        SyntaxError,
        csv.Error,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(
            f"damaged, or not a {path.suffix.lower() or 'text'} file: {error}"
        ) from error
    except LookupError as error:
        raise ValueError(str(error)) from error


def from_arrow(rows: Any, before: int) -> pd.DataFrame:
    """A table or a batch of pyarrow as a frame, numbered from the rows `before` it."""
    # By default whole numbers beside a gap would become floats, and large ones lose digits.
    table = rows.to_pandas(integer_object_nulls=True)
    for at, (_, column) in enumerate(table.items()):
        if column.dtype == object and infer_dtype(column) == "integer":
            table.isetitem(at, column.astype("Int64" if column.dropna().min() < 0 else "UInt64"))
    table = table.reset_index(drop=not any(table.index.names)).rename(columns=str)
    table.attrs = {}
    return table.set_axis(table.index + before + 1).dropna(how="all")


def _check_size(size: int) -> None:
    if size > MAX_CHARACTERS:
        raise ValueError(
            "larger than the limit of 1 GiB unpacked; read it in chunks, or save it as Parquet"
        )


def _sheet_cells(sheet: Any) -> pd.DataFrame:
    """Each cell as text. A percentage reads as it is shown, as it would in an exported CSV."""

    def text(cell: Any) -> str:
        if cell.data_type == "n" and cell.value is not None and "%" in cell.number_format:
            return f"{100 * cell.value:.15g}%"
        return "" if cell.value is None else str(cell.value)

    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    columns = itertools.zip_longest(*(map(text, row) for row in sheet.rows), fillvalue="")
    return pd.DataFrame(dict(enumerate(columns)), dtype=str).fillna("")


def _read_workbook(path: Path, expect: Sequence[str], sheet: str | None) -> pd.DataFrame:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {each.title: _sheet_cells(each) for each in book.worksheets}
    if sheet is not None and sheet not in sheets:
        raise ValueError(f"no sheet named {sheet!r}; the sheets are {listed(sheets)}")
    scores = {name: header_score(grid, expect) for name, grid in sheets.items()}
    best = [sheet] if sheet else [name for name in scores if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]][0]:
        raise ValueError(f"sheets {listed(best)} could each hold the table; choose one (--sheet)")
    table = extract_table(sheets[best[0]], expect)
    table.attrs["likely_decimal"] = table.attrs["likely_decimal"] or "."
    return table


def _is_one_column(head: list[str], expect: Sequence[str]) -> bool:
    name, *values = [line for line in head if line.strip()] or [""]
    numeric = all(re.fullmatch(r"[-+\d., ]*", line) for line in values)
    return numeric and [name_key(name)] == [name_key(each) for each in expect]


def open_text(path: Path, encoding: str) -> Any:
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding)


def text_options(text: str, expect: Sequence[str]) -> dict[str, Any]:
    """How `pandas.read_csv` gets a grid of cells from a file that starts with this text."""
    if not text.strip():
        raise ValueError("the file is empty")
    if "\0" in text:
        raise UnicodeError
    head = text.split("\n", HEAD_ROWS)[:HEAD_ROWS]
    widths = {
        separator: [
            len(row) for row in csv.reader(head, delimiter=separator, skipinitialspace=True)
        ]
        for separator in _SEPARATORS
    }

    def agreeing_rows(separator: str) -> int:
        return max(Counter(width for width in widths[separator] if width > 1).values(), default=0)

    separator = max(_SEPARATORS, key=agreeing_rows)
    separator = separator if agreeing_rows(separator) else ","
    if _is_one_column(head, expect):
        separator = "\t"  # Any commas are inside its numbers.
    if (width := max(widths[separator])) > MAX_COLUMNS:
        raise ValueError(f"{width} columns are more than the limit of {MAX_COLUMNS}")
    as_it_is = {"dtype": str, "na_filter": False, "skip_blank_lines": False}
    return {"sep": separator, "names": range(width), "skipinitialspace": True, **as_it_is}


def _read_text(path: Path, expect: Sequence[str], encoding: str) -> pd.DataFrame:
    with open_text(path, encoding) as file:
        text = file.read(MAX_CHARACTERS + 1)
    _check_size(len(text))
    options = text_options(text, expect)
    table = extract_table(pd.read_csv(io.StringIO(text), **options), expect)
    table.attrs["separator"] = options["sep"]
    return table
