"""Padding to a few sizes and evaluation in chunks, which bound compilations and memory."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stratagp.numerics.scope import workload


def padded_size(rows: int) -> int:
    """The next of eight sizes an octave, at least 32 apart."""
    step = max(32, 2 ** (rows.bit_length() - 4))
    return max(1, -(-rows // step)) * step


def pad_rows(array: np.ndarray, size: int) -> np.ndarray:
    """Repeat the last row, which keeps everything computed from the padding finite."""
    extra = size - len(array)
    return np.concatenate([array, np.repeat(array[-1:], extra, axis=0)]) if extra else array


def chunk_size(rows: int, numbers_a_row: int) -> int:
    """Rows that keep an intermediate within a CPU's cache, or fewer when there are only a few."""
    numbers = 2**17 if jax.default_backend() == "cpu" else 2**24
    full = 2 ** int(
        np.clip(np.log2(numbers / numbers_a_row), 3 if numbers_a_row > 2**15 else 7, 13)
    )
    return min(full, next((size for size in (8, 256) if rows <= size), full))


def map_rows(
    function: Callable[..., Any], *arrays: np.ndarray, numbers_a_row: int = 1, size: int = 0
) -> Any:
    """Apply a function of rows to equal, padded chunks and join what it returns."""
    rows = len(arrays[0])
    size, results = size or chunk_size(rows, numbers_a_row), None
    for start in range(0, rows, size):
        with workload(-(-rows // size)):
            chunk = function(*(pad_rows(array[start : start + size], size) for array in arrays))
        if results is None:
            results = jax.tree.map(lambda part: np.empty((rows, *part.shape[1:])), chunk)
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(chunk), strict=True):
            whole[start : start + size] = np.asarray(part)[: rows - start]
    return results


def scan_rows(function: Callable[..., Any], carry: Any, *arrays: np.ndarray, size: int) -> Any:
    """Like `lax.scan`, a padded chunk at a time, so that one compilation serves every length.

    `function(carry, live, *chunks)` is told which rows are not padding, and gives the new carry
    and results with a row for each.
    """
    rows, parts = len(arrays[0]), []
    for start in range(0, rows, size):
        chunks = (pad_rows(array[start : start + size], size) for array in arrays)
        with workload(-(-rows // size)):
            carry, part = function(carry, np.arange(size) < rows - start, *chunks)
        parts.append(part)
    return carry, jax.tree.map(lambda *each: np.concatenate(each)[:rows], *parts)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def sum_chunks(term: Callable[[Any, Any], Any], parameters: Any, chunks: Any) -> Any:
    """Σ term(parameters, chunk). Each chunk is differentiated at once, while it is in cache."""
    return jnp.sum(jax.lax.map(functools.partial(term, parameters), chunks))


def _sum_with_slopes(term: Callable[[Any, Any], Any], parameters: Any, chunks: Any) -> Any:
    both = functools.partial(jax.value_and_grad(term, (0, 1)), parameters)
    values, (shared, own) = jax.lax.map(both, chunks)
    return jnp.sum(values), (jax.tree.map(lambda each: each.sum(axis=0), shared), own)


sum_chunks.defvjp(_sum_with_slopes, lambda _, slopes, bar: jax.tree.map(lambda s: bar * s, slopes))
