"""One complete row's mean and standard deviation in a single compiled call, for loops."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from stratagp import queries
from stratagp.models import Posterior, ShallowPosterior
from stratagp.numerics.scope import outermost_jit, precision
from stratagp.parameters import unwrap

_MOST_NUMBERS = 2**25  # The device may hold a copy of its own, which this keeps under 256 MB.


def _moments(form: Any, leaves: list[Array], x: Array) -> Array:
    posterior = jax.tree.unflatten(form, leaves)
    (means,), (variances,) = posterior.mixture(x)
    likelihood = jax.tree.map(lambda leaf: leaf[None], posterior.likelihood)
    return queries.moments(queries.Row(likelihood, means, variances.clip(1e-300), np.zeros(1)))


class OneRow:
    """A posterior that waits on the device as a flat list, so that a call walks no tree."""

    def __init__(self, posterior: Posterior) -> None:
        leaves, self._form = jax.tree.flatten(unwrap(posterior))
        with precision():
            self._leaves = jax.device_put(leaves)

    @staticmethod
    def serves(posterior: Posterior) -> bool:
        size = sum(map(np.size, jax.tree.leaves(posterior)))
        return type(posterior) is ShallowPosterior and size <= _MOST_NUMBERS

    def __call__(self, x: np.ndarray) -> np.ndarray:
        with precision():
            call = outermost_jit(_moments, 0, brief=False, soon=True)
            return np.asarray(call(self._form, self._leaves, x))
