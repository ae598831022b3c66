"""A scanned file or a Dask collection as shards of frames, and a random sample of its rows."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stratagp.estimators.arguments import as_table
from stratagp.tables import Scan
from stratagp.tables.names import find_columns
from stratagp.training import Cluster, Streamed
from stratagp.training.shards import Shards

_SAMPLE_CELLS = 2**21


def is_in_pieces(X: Any) -> bool:
    return isinstance(X, Scan) or hasattr(X, "__dask_graph__")


def _partitions(collection: Any, like: Any = None) -> list[Any]:
    if not hasattr(collection, "__dask_graph__"):
        raise ValueError("beside a Dask X, give a column's name or a Dask array or series")
    if hasattr(collection, "chunks"):
        rows = getattr(like, "chunks", collection.chunks)[0]
        sizes = {0: rows} if rows != collection.chunks[0] and not np.isnan(rows).any() else {}
        collection = collection.rechunk(sizes | dict.fromkeys(range(1, collection.ndim), -1))
    return list(
        np.ravel(collection.to_delayed())
        if hasattr(collection, "chunks")
        else collection.to_delayed()
    )


def _are_names(given: Any) -> bool:
    return isinstance(given, str) or (
        isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
    )


def _separated(beside: Any, table: Any) -> tuple[Any, ...]:
    """The inputs, then the values of everything `beside` them, which may be names of columns."""
    if not len(table):
        return ()
    table, named, found = as_table(table), [], []
    for given in beside:
        if _are_names(given):
            names = [given] if isinstance(given, str) else list(given)
            named += (at := find_columns(names, list(getattr(table, "columns", ()))))
            given = table.iloc[:, at[0] if isinstance(given, str) else at]
        elif np.ndim(given) and len(given) != len(table):
            raise ValueError(
                f"a partition of X has {len(table)} rows, and its partner {len(given)}"
            )
        found.append(given)
    return table.drop(columns=table.columns[named]) if named else table, *found


def _opened(split: Any, _: int, piece: Any) -> tuple[Any, ...]:
    return split(piece) if len(piece) else ()


def scanned_shards(scan: Scan, split: Any, client: Any) -> Shards:
    """Pieces that hold what `split` makes of each chunk."""
    opened = functools.partial(_opened, split)
    if client is None:
        return Streamed(scan.__iter__).map(opened)
    return Cluster(client, [client.submit(each, pure=False) for each in scan.pieces()]).map(opened)


def shards_of(X: Any, beside: tuple[Any, ...], client: Any) -> Shards:
    """Pieces that each hold inputs, then what is `beside` them; an empty piece holds nothing."""
    if isinstance(X, Scan):
        if not all(_are_names(each) or np.ndim(each) == 0 for each in beside):
            raise ValueError(
                "with a scanned table, give the target and any weights as column names"
            )
        X = X.expecting(*(name for each in beside if _are_names(each) for name in np.ravel(each)))
        return scanned_shards(X, functools.partial(_separated, beside), client)
    import dask

    parts = _partitions(X)
    others = [
        [each] * len(parts) if _are_names(each) or np.ndim(each) == 0 else _partitions(each, X)
        for each in beside
    ]
    if any(len(each) != len(parts) for each in others):
        raise ValueError("X and y need the same partitions; or give y as the name of a column")
    tasks = list(
        map(
            dask.delayed(_separated),
            zip(*others, strict=True) if others else [()] * len(parts),
            parts,
        )
    )
    if client := client or _running_client():
        return Cluster(client, client.compute(tasks))
    return Streamed(lambda: (task.compute() for task in tasks))


def _running_client() -> Any:
    from dask.base import get_scheduler

    return getattr(get_scheduler(), "__self__", None)


class Sample(NamedTuple):
    """The rows with the lowest random keys, so two samples join into one of all their rows."""

    keys: np.ndarray
    parts: tuple[Any, ...]
    rows: int  # that it was drawn from


def _take(part: Any, rows: np.ndarray) -> Any:
    return getattr(part, "iloc", part)[rows] if np.ndim(part) else part


def _lowest(sample: Sample, most: int) -> Sample:
    if not sample.parts:
        return sample
    most = min(most, max(4096, _SAMPLE_CELLS // sample.parts[0].shape[1]))
    rows = np.sort(np.argsort(sample.keys)[:most])
    return Sample(sample.keys[rows], tuple(_take(part, rows) for part in sample.parts), sample.rows)


def _drawn(number: int, piece: tuple[Any, ...], most: int, seed: int) -> Sample:
    rows = len(piece[0]) if piece else 0
    return _lowest(Sample(np.random.default_rng([seed, number]).random(rows), piece, rows), most)


def _joined(most: int, left: Sample, right: Sample) -> Sample:
    def join(first: Any, second: Any) -> Any:
        if not hasattr(first, "iloc"):
            return np.concatenate([first, second]) if np.ndim(first) else first
        both = pd.concat([first, second])
        if isinstance(
            both, pd.DataFrame
        ):  # Labels stay labels where the pieces' categories differ.
            both = both.astype(dict.fromkeys(first.select_dtypes("category"), "category"))
        both.attrs = first.attrs
        return both

    if not (left.parts and right.parts):
        return max(left, right, key=operator.attrgetter("rows"))
    parts = tuple(map(join, left.parts, right.parts))
    return _lowest(Sample(np.append(left.keys, right.keys), parts, left.rows + right.rows), most)


def sample_of(shards: Shards, most: int, seed: int) -> Sample:
    found = shards.total(_drawn, most, seed, combine=functools.partial(_joined, most))
    if not found.rows:
        raise ValueError("the table has no rows")
    return found


def stamp_of(X: Any, *beside: Any) -> Any:
    """Tells a checkpoint whether these are the rows that it was written for."""
    if isinstance(X, Scan):
        return X.stamp, beside
    from dask.base import tokenize

    return tokenize(X, *beside)


def lazily(function: Any, X: Any, *shape: int) -> Any:
    """A Dask array of what `function` gives for each partition: an array of this shape a row."""
    import dask
    import dask.array

    parts, shared = _partitions(X), dask.delayed(function)
    rows = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(parts)
    pairs = zip(map(dask.delayed(operator.call), [shared] * len(parts), parts), rows, strict=True)
    blocks = [dask.array.from_delayed(part, (count, *shape), float) for part, count in pairs]
    return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)
