"""Checkpoints. Training is deterministic, so a fit resumes by replaying what it had computed.

Each result is filed under a digest of what went into it. Other data or settings never match, and
the optimiser, which costs nothing beside its evaluations, retraces its very steps.
"""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import numpy as safetensors

_MARK = 0x53475043  # "SGPC", which tells our files from other databases
_SECONDS = 1.0  # between writes to disk


def digest(*inputs: Any) -> str:
    leaves, shape = jax.tree.flatten(inputs)
    found = hashlib.sha256(str(shape).encode())
    for leaf in leaves:
        if callable(leaf):  # Its repr holds an address.
            leaf = leaf.__qualname__
        found.update(np.ascontiguousarray(leaf).data if np.ndim(leaf) else repr(leaf).encode())
    return found.hexdigest()


class Journal:
    """Lists of arrays by key. This base keeps nothing."""

    needed = False  # whether a fit was cut short, so that its file must stay

    def key(self, *inputs: Any) -> str:
        return ""

    def read(self, key: str) -> list[np.ndarray] | None:
        return None

    def write(self, key: str, arrays: list[Any]) -> None:
        pass

    def recall(self, compute: Callable[[], Any], *inputs: Any) -> list[np.ndarray]:
        """The leaves of `compute()`, which depends on these inputs alone."""
        key = self.key(*inputs)
        if (found := self.read(key)) is None:
            found = [np.asarray(leaf) for leaf in jax.tree.leaves(compute())]
            self.write(key, found)
        return found

    def replaying(self, evaluate: Callable[[np.ndarray], Any], start: Any) -> Any:
        """`evaluate`, remembered. Its first result is always computed, and identifies the data."""
        first: list[str] = []

        def remembered(steps: np.ndarray) -> Any:
            if first:
                return self.recall(lambda: evaluate(steps), *first, steps)
            found = [np.asarray(each) for each in evaluate(steps)]
            first.append(self.key(start, found))
            return found

        return remembered


class _FileJournal(Journal):
    def __init__(self, path: Path) -> None:
        self._lock, self._written = threading.Lock(), 0.0
        try:
            self.file = sqlite3.connect(path, timeout=0, check_same_thread=False)
            self.file.execute("PRAGMA locking_mode = EXCLUSIVE")
            mark = self.file.execute("PRAGMA application_id").fetchone()[0]
            if mark != _MARK and path.stat().st_size:
                raise sqlite3.DatabaseError("it is a file of another program")
            self.file.execute(f"PRAGMA application_id = {_MARK}")
            self.file.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, arrays)")
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{path} cannot serve as a checkpoint: {error}") from error

    def key(self, *inputs: Any) -> str:
        return digest(*inputs)

    def read(self, key: str) -> list[np.ndarray] | None:
        with self._lock:
            row = self.file.execute("SELECT arrays FROM results WHERE key = ?", [key]).fetchone()
        arrays = row and safetensors.load(row[0])
        return row and [arrays[str(at)] for at in range(len(arrays))]

    def write(self, key: str, arrays: list[Any]) -> None:
        named = {str(at): np.asarray(each, order="C") for at, each in enumerate(arrays)}
        with self._lock:
            self.file.execute("REPLACE INTO results VALUES (?, ?)", [key, safetensors.save(named)])
            if time.monotonic() > self._written + _SECONDS:
                self.file.commit()
                self._written = time.monotonic()


CURRENT: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def checkpoint(path: str | Path) -> Iterator[None]:
    """Fits in this block record their progress in a file, and resume from it if it is there.

    The file is removed when the block ends, unless by an error or after Ctrl-C.
    """
    journal = _FileJournal(Path(path))
    token = CURRENT.set(journal)
    finished = False
    try:
        yield
        finished = not journal.needed
    finally:
        CURRENT.reset(token)
        empty = not journal.file.execute("SELECT 1 FROM results LIMIT 1").fetchone()
        journal.file.commit()
        journal.file.close()
        if finished or empty:
            Path(path).unlink(missing_ok=True)
