"""Trainers. They see a tree of parameters and a loss of (parameters, batch, key), never a model."""

from stratagp.training.alternating import alternate
from stratagp.training.minibatch import Minibatch, MinibatchState
from stratagp.training.progress import FitError, Progress, Trained
from stratagp.training.quasi_newton import descend, quasi_newton
from stratagp.training.scaled import scaled_quasi_newton

__all__ = [
    "FitError",
    "Minibatch",
    "MinibatchState",
    "Progress",
    "Trained",
    "alternate",
    "descend",
    "quasi_newton",
    "scaled_quasi_newton",
]
