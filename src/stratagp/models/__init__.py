"""Models: immutable modules with a pure objective and a `condition` that gives a posterior."""

from stratagp.models.base import Model, Posterior, ShallowPosterior
from stratagp.models.deep.doubly_stochastic import DeepGP, DeepPosterior
from stratagp.models.shallow.averaged import AveragedPosterior
from stratagp.models.shallow.basis import BasisPosterior
from stratagp.models.shallow.exact import ExactGP, ExactPosterior
from stratagp.models.shallow.site_gp import LatentGP, SiteGP
from stratagp.models.shallow.sparse import SparseGP
from stratagp.models.shallow.svgp import SVGP
from stratagp.models.shallow.wishart import WishartGP

__all__ = [
    "SVGP",
    "AveragedPosterior",
    "BasisPosterior",
    "DeepGP",
    "DeepPosterior",
    "ExactGP",
    "ExactPosterior",
    "LatentGP",
    "Model",
    "Posterior",
    "ShallowPosterior",
    "SiteGP",
    "SparseGP",
    "WishartGP",
]
