"""Trainers. They see a tree of parameters and a loss of (parameters, batch, key), never a model."""

from stratagp.training.alternating import alternate
from stratagp.training.hamiltonian import sghmc
from stratagp.training.minibatch import Minibatch, MinibatchState
from stratagp.training.progress import FitError, Progress, Trained
from stratagp.training.quasi_newton import descend, quasi_newton
from stratagp.training.scaled import scaled_quasi_newton
from stratagp.training.shards import Cluster, Streamed, two_passes
from stratagp.training.stochastic_quasi_newton import stochastic_quasi_newton

__all__ = [
    "Cluster",
    "FitError",
    "Minibatch",
    "MinibatchState",
    "Progress",
    "Streamed",
    "Trained",
    "alternate",
    "descend",
    "quasi_newton",
    "scaled_quasi_newton",
    "sghmc",
    "stochastic_quasi_newton",
    "two_passes",
]
