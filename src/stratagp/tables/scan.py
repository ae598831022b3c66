"""A CSV or Parquet table that is read a chunk at a time."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from stratagp.tables import files, layout

_CELLS = 2**19  # in a chunk
_LARGE_CELLS, _LARGE_BYTES = 2**25, 2**28


@dataclass(frozen=True)
class Scan:
    """Each iteration reads the file anew, and gives frames like those of `read_table`."""

    path: Path
    expect: tuple[str, ...]
    encoding: str
    conventions: dict[str, Any]
    chunk_rows: int | None

    def __iter__(self) -> Iterator[pd.DataFrame]:
        empty = True
        with files.explained(self.path, self.encoding):
            for chunk in self._parquet() if files.is_parquet(self.path) else self._text():
                if len(chunk):
                    chunk.attrs, empty = chunk.attrs | self.conventions, False
                    yield chunk
        if empty:
            raise ValueError("the table has a header but no rows")

    def expecting(self, *names: str) -> "Scan":
        return replace(self, expect=(*self.expect, *map(str, names)))

    def _rows(self, columns: int) -> int:
        return self.chunk_rows or max(1024, _CELLS // max(columns, 8))

    def _files(self) -> list[str]:
        dataset = pq.ParquetDataset(self.path)
        if self.path.is_dir() and any(
            "=" in str(Path(f).parent.relative_to(self.path)) for f in dataset.files
        ):
            raise ValueError("its folders' names hold columns; read it with dask.dataframe")
        return sorted(dataset.files)

    def _parquet(self) -> Iterator[pd.DataFrame]:
        before = 0
        for name in self._files():
            with pq.ParquetFile(name, buffer_size=2**20, pre_buffer=False) as file:
                for batch in file.iter_batches(self._rows(file.metadata.num_columns)):
                    yield files.from_arrow(batch, before)
                    before += len(batch)

    def _text(self) -> Iterator[pd.DataFrame]:
        with files.open_text(self.path, self.encoding) as file:
            head = "".join(
                itertools.islice(iter(lambda: file.readline(2**24), ""), layout.HEAD_ROWS)
            )
            options = files.text_options(head, self.expect)
            file.seek(0)
            rows = self._rows(len(options["names"]))
            grids = pd.read_csv(file, chunksize=rows, **options)
            header, table = layout.split_header(
                grids.get_chunk(rows + layout.HEAD_ROWS), self.expect
            )
            attrs, alone = table.attrs | {"separator": options["sep"]}, True
            table.attrs = attrs
            for grid in grids:
                if len(later := layout.further_rows(grid, header)):
                    yield table
                    table, later.attrs, alone = later, attrs | {"notes": []}, False
        if not alone and layout.ends_in_a_total(table):
            raise ValueError(f"row {table.index[-1]} may hold totals; remove it, or move it up")
        yield layout.without_totals(table)

    def pieces(self) -> Iterator[Callable[[], pd.DataFrame]]:
        """For other machines: Parquet's row groups to read themselves, or text already read."""
        if not files.is_parquet(self.path):
            yield from (chunk.copy for chunk in self)
            return
        before = 0
        for name in self._files():
            for at in range((metadata := pq.read_metadata(name)).num_row_groups):
                yield functools.partial(_row_group, name, at, before, self.conventions)
                before += metadata.row_group(at).num_rows

    @property
    def is_large(self) -> bool:
        """Whether reading it whole would take gigabytes."""
        if not files.is_parquet(self.path):
            return self.path.stat().st_size * (4 if self.path.suffix == ".gz" else 1) > _LARGE_BYTES
        sizes = map(pq.read_metadata, pq.ParquetDataset(self.path).files)
        return sum(each.num_rows * each.num_columns for each in sizes) > _LARGE_CELLS

    @property
    def stamp(self) -> tuple[Any, ...]:
        """Changes whenever the rows may have."""
        names = self._files() if files.is_parquet(self.path) else [self.path]
        return repr(self), [(str(n), (s := Path(n).stat()).st_size, s.st_mtime_ns) for n in names]


def _row_group(name: str, at: int, before: int, conventions: dict[str, Any]) -> pd.DataFrame:
    with pq.ParquetFile(name) as file:
        table = files.from_arrow(file.read_row_group(at), before)
    table.attrs |= conventions
    return table


def scan_table(
    path: str | Path,
    *,
    expect: Sequence[str] = (),
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    day_first: bool | None = None,
    chunk_rows: int | None = None,
) -> Scan:
    """A text file, a Parquet file or a folder of them, for `GPRegressor.fit` or to loop over.

    The options are those of `read_table`. By default a chunk has about half a million cells.
    """
    path = Path(path).resolve(strict=True)
    files.check_decimal(decimal)
    if files.is_workbook(path):
        raise ValueError("a workbook cannot be read in chunks; save it as CSV or Parquet")
    if chunk_rows is not None and not (isinstance(chunk_rows, int) and chunk_rows > 0):
        raise ValueError(f"chunk_rows must be a positive whole number, not {chunk_rows!r}")
    conventions = {"decimal": decimal, "day_first": day_first}
    return Scan(path, tuple(expect), encoding, conventions, chunk_rows)
