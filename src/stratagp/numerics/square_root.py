"""Kalman steps on roots of covariances, which stay valid where observations have no noise."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular


class Rooted(NamedTuple):
    """N(mean, root rootᵀ)."""

    mean: np.ndarray
    root: np.ndarray


def _triangle(columns: np.ndarray) -> np.ndarray:
    """A lower-triangular root of columns columnsᵀ, with no more columns than rows."""
    return qr(columns.T, mode="r", check_finite=False)[0][: len(columns)].T


def advanced(state: Rooted, A: np.ndarray, noise: np.ndarray) -> Rooted:
    """The distribution of A x + noise ε."""
    return Rooted(A @ state.mean, _triangle(np.hstack([A @ state.root, noise])))


def given(state: Rooted, A: np.ndarray, noise: np.ndarray, error: Rooted) -> Rooted:
    """x, once A (x − mean) + noise ε is known to follow `error`.

    With no noise and a certain error this is a filter's update, and with a transition a smoother's.
    """
    size, (mean, root) = len(A), state
    joint = _triangle(np.block([[A @ root, noise], [root, np.zeros((len(root), noise.shape[1]))]]))
    gain = solve_triangular(
        joint[:size, :size], joint[size:, :size].T, lower=True, trans=1, check_finite=False
    ).T
    rest = joint[size:, size:]
    return Rooted(
        mean + gain @ error.mean,
        _triangle(np.hstack([rest, gain @ error.root])) if error.root.size else rest,
    )
