"""Observation models: how a target is distributed given a row's latent values."""

from stratagp.likelihoods.base import Likelihood
from stratagp.likelihoods.gaussian import Gaussian
from stratagp.likelihoods.student_t import StudentT

BY_NAME: dict[str, type[Likelihood]] = {"gaussian": Gaussian, "student_t": StudentT}

__all__ = ["Gaussian", "Likelihood", "StudentT"]
