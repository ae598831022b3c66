"""Models: immutable modules with a pure objective and a `condition` that gives a posterior."""

from stratagp.models.base import Model, Posterior, ShallowPosterior
from stratagp.models.deep.doubly_stochastic import DeepGP, DeepPosterior
from stratagp.models.shallow.exact import ExactGP, ExactPosterior
from stratagp.models.shallow.sparse import SparseGP
from stratagp.models.shallow.svgp import SVGP

__all__ = [
    "SVGP",
    "DeepGP",
    "DeepPosterior",
    "ExactGP",
    "ExactPosterior",
    "Model",
    "Posterior",
    "ShallowPosterior",
    "SparseGP",
]
