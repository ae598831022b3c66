"""Rows in pieces that are too many to hold at once, and sums over them.

A function of a piece is called as `function(number, piece, *shared)`. Results are combined in a
fixed order, so a sum does not depend on which machine was quicker, or on one that was lost.
"""

import abc
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from stratagp.numerics.scope import one_blas_thread, precision, to_numpy
from stratagp.parameters import log_prior, move
from stratagp.training.progress import Progress
from stratagp.training.quasi_newton import Evaluate


def add(left: Any, right: Any) -> Any:
    """None stands for the sum over no rows."""
    if left is None or right is None:
        return right if left is None else left
    return jax.tree.map(np.add, left, right)


class Shards(abc.ABC):
    @abc.abstractmethod
    def map(self, function: Callable[..., Any], *shared: Any) -> "Shards":
        """New pieces, which stay where the old ones are."""

    @abc.abstractmethod
    def total(
        self, function: Callable[..., Any], *shared: Any, combine: Callable[..., Any] = add
    ) -> Any: ...

    def resumable_total(
        self, progress: Progress, job: Any, like: Any, function: Callable[..., Any], *shared: Any
    ) -> Any:
        """A sum of the form `like`, which a checkpoint keeps. `job` identifies the rows."""
        leaves = progress.journal.recall(lambda: self.total(function, *shared), job, shared)
        return jax.tree.unflatten(jax.tree.structure(like), leaves)


def _in_scope(function: Callable[..., Any], number: int, piece: Any, shared: Any) -> Any:
    with precision(), one_blas_thread:
        return function(number, piece, *shared)


class Streamed(Shards):
    """Pieces that are read one after another, anew for every sum."""

    def __init__(self, read: Callable[[], Iterable[Any]], steps: tuple[Any, ...] = ()) -> None:
        self.read, self.steps = read, steps

    def map(self, function: Callable[..., Any], *shared: Any) -> "Streamed":
        return Streamed(self.read, (*self.steps, (function, shared)))

    def _results(self, skipped: int = 0) -> Iterable[Any]:
        for number, piece in enumerate(self.read()):
            if number >= skipped:
                for function, shared in self.steps:
                    piece = _in_scope(function, number, piece, shared)
                yield piece

    def total(
        self, function: Callable[..., Any], *shared: Any, combine: Callable[..., Any] = add
    ) -> Any:
        return functools.reduce(combine, self.map(function, *shared)._results())

    def resumable_total(
        self, progress: Progress, job: Any, like: Any, function: Callable[..., Any], *shared: Any
    ) -> Any:
        key = progress.journal.key(job, shared)
        done, *total = progress.journal.read(key) or [np.zeros((), int)]
        for count, part in enumerate(self.map(function, *shared)._results(int(done)), done + 1):
            total = add(total or None, jax.tree.leaves(part) or None) or []
            progress.journal.write(key, [count, *total])
            progress.update(count)
        return jax.tree.unflatten(jax.tree.structure(like), total)


class _Parcel:
    """Keeps Dask from looking inside what is sent."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    def open(self) -> Any:
        return self.contents


class Cluster(Shards):
    """Pieces on the workers of a `distributed.Client`, which recomputes any that it loses."""

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self.client, self.futures = client, futures

    def map(self, function: Callable[..., Any], *shared: Any) -> "Cluster":
        # As a task and not by `scatter`: the scheduler then keeps a copy that outlives a worker.
        sent = self.client.submit(_Parcel(shared).open, pure=False)
        count, task = len(self.futures), functools.partial(_in_scope, function)
        futures = self.client.map(task, range(count), self.futures, [sent] * count, pure=False)
        return Cluster(self.client, futures)

    def total(
        self, function: Callable[..., Any], *shared: Any, combine: Callable[..., Any] = add
    ) -> Any:
        parts, join = self.map(function, *shared).futures, functools.partial(_join, combine)
        while len(parts) > 1:
            groups = (parts[at : at + 8] for at in range(0, len(parts), 8))
            parts = [self.client.submit(join, *group, pure=False) for group in groups]
        return parts[0].result()


def _join(combine: Callable[..., Any], *parts: Any) -> Any:
    return functools.reduce(combine, parts)


@functools.partial(jax.jit, static_argnums=0)
def _sums(sums: Callable[..., Any], steps: Any, parameters: Any, rows: Any) -> Any:
    return sums(move(parameters, steps), rows)


@functools.partial(jax.jit, static_argnums=0)
def _pulled(sums: Callable[..., Any], bar: Any, steps: Any, parameters: Any, rows: Any) -> Any:
    return jax.vjp(lambda steps: _sums(sums, steps, parameters, rows), steps)[1](bar)[0]


@functools.partial(jax.jit, static_argnums=0)
def _centre(bound: Callable[..., Any], steps: Any, parameters: Any, total: Any, like: Any) -> Any:
    def loss(steps: Any, total: Any) -> Any:
        moved = move(parameters, steps)
        return -bound(moved, total, like) - log_prior(moved)

    return jax.value_and_grad(loss, (0, 1))(steps, total)


def over_slabs(_: int, piece: list[Any], function: Callable[..., Any], *shared: Any) -> Any:
    """Σ function(*shared, slab), for a piece that is a list of slabs of one size."""
    return functools.reduce(add, (to_numpy(function(*shared, slab)) for slab in piece), None)


def first_pass(number: int, piece: list[Any], *shared: Any) -> Any:
    return over_slabs(number, piece, _sums, *shared)


def second_pass(number: int, piece: list[Any], *shared: Any) -> Any:
    return over_slabs(number, piece, _pulled, *shared)


def two_passes(
    shards: Shards, sums: Callable[..., Any], bound: Callable[..., Any], parameters: Any, like: Any
) -> Evaluate:
    """The loss −bound(parameters, Σ sums(parameters, slab), like) and its gradient, for `descend`.

    One pass adds up the sums. The bound's derivative in them then goes back out, and a second
    pass adds up what it means for the parameters. No row ever moves.
    """
    parameters = to_numpy(parameters)

    def evaluate(steps: np.ndarray) -> tuple[Any, Any]:
        total = shards.total(first_pass, sums, steps, parameters)
        with precision(), one_blas_thread:
            loss, (own, bar) = to_numpy(_centre(bound, steps, parameters, total, like))
        if not np.isfinite(loss):
            return loss, own
        return loss, own + shards.total(second_pass, sums, bar, steps, parameters)

    return evaluate
