"""Models: immutable modules with a pure objective and a `condition` that gives a posterior."""

from stratagp.models.base import Model, Posterior, ShallowPosterior
from stratagp.models.deep.doubly_stochastic import DeepGP, DeepPosterior
from stratagp.models.deep.mahalanobis import Projected
from stratagp.models.deep.mean_field import MeanFieldGP
from stratagp.models.deep.multi_fidelity import MultiFidelityGP
from stratagp.models.latent.gplvm import LatentModel, LatentPosterior
from stratagp.models.shallow.averaged import AveragedPosterior
from stratagp.models.shallow.basis import BasisPosterior
from stratagp.models.shallow.exact import ExactGP, ExactPosterior
from stratagp.models.shallow.kalman import KalmanGP, KalmanPosterior
from stratagp.models.shallow.semi_described import SemiDescribedGP
from stratagp.models.shallow.site_gp import LatentGP, SiteGP
from stratagp.models.shallow.sparse import SparseGP
from stratagp.models.shallow.svgp import SVGP
from stratagp.models.shallow.vecchia import VecchiaGP, VecchiaPosterior
from stratagp.models.shallow.wishart import WishartGP

__all__ = [
    "SVGP",
    "AveragedPosterior",
    "BasisPosterior",
    "DeepGP",
    "DeepPosterior",
    "ExactGP",
    "ExactPosterior",
    "KalmanGP",
    "KalmanPosterior",
    "LatentGP",
    "LatentModel",
    "LatentPosterior",
    "MeanFieldGP",
    "Model",
    "MultiFidelityGP",
    "Posterior",
    "Projected",
    "SemiDescribedGP",
    "ShallowPosterior",
    "SiteGP",
    "SparseGP",
    "VecchiaGP",
    "VecchiaPosterior",
    "WishartGP",
]
