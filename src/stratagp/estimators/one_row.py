"""One complete row's moments or probabilities in a single compiled call, for loops."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from stratagp import queries
from stratagp.layers import Process
from stratagp.models import DeepPosterior, Posterior, ShallowPosterior
from stratagp.models.shallow.basis import BasisPosterior
from stratagp.numerics.scope import outermost_jit, precision
from stratagp.parameters import unwrap

_MOST_NUMBERS = 2**25  # The device may hold a copy of its own, which this keeps under 256 MB.
_FEW_POINTS = 512  # Two such matrices are read quickly, and merging them would only add rounding.


def _answer(query: Any, form: Any, leaves: list[Array], x: Array) -> Array:
    posterior = jax.tree.unflatten(form, leaves)
    (means,), (variances,) = posterior.mixture(x)
    likelihood = jax.tree.map(lambda leaf: leaf[None], posterior.likelihood)
    equal = np.full(len(means), -np.log(len(means)))
    return query(queries.Row(likelihood, means, variances.clip(1e-300), equal))


def _with_one_factor(process: Process) -> Process:
    """AᵀA − AᵀRRᵀA as a single square, where it is one. Reading the matrices is a row's cost."""
    if process.root is None or len(process.root) > 1 or process.root.shape[1] <= _FEW_POINTS:
        return process
    (root,), (whitener,) = process.root, process.whitener
    shares, directions = np.linalg.eigh(np.eye(len(root)) - root @ root.T)
    merged = (directions * np.sqrt(shares.clip(0))).T @ whitener
    return replace(process, whitener=merged[None], root=None) if shares[0] > -1e-12 else process


class OneRow:
    """A posterior that waits on the device as a flat list, so that a call walks no tree."""

    def __init__(self, posterior: Posterior) -> None:
        if isinstance(posterior := unwrap(posterior), ShallowPosterior):
            posterior = posterior.with_each(_with_one_factor)
        leaves, self._form = jax.tree.flatten(posterior)
        with precision():
            self._leaves = jax.device_put(leaves)

    @staticmethod
    def serves(posterior: Posterior) -> bool:
        whole = isinstance(posterior, ShallowPosterior | DeepPosterior | BasisPosterior)
        return whole and sum(map(np.size, jax.tree.leaves(posterior))) <= _MOST_NUMBERS

    def __call__(self, query: Any, x: np.ndarray) -> np.ndarray:
        with precision():
            call = outermost_jit(_answer, 0, 1, brief=False, soon=True)
            return np.asarray(call(query, self._form, self._leaves, x))
