"""Observation models: how a target is distributed given a row's latent values."""

from stratagp.likelihoods.base import Likelihood
from stratagp.likelihoods.chained import Heteroscedastic, HeteroscedasticStudentT
from stratagp.likelihoods.classes import Bernoulli, Softmax
from stratagp.likelihoods.counts import NegativeBinomial, Poisson
from stratagp.likelihoods.gaussian import Gaussian, Quiet
from stratagp.likelihoods.student_t import StudentT
from stratagp.likelihoods.warped import Warped

BY_NAME: dict[str, type[Likelihood]] = {
    "gaussian": Gaussian,
    "student_t": StudentT,
    "heteroscedastic": Heteroscedastic,
    "heteroscedastic_student_t": HeteroscedasticStudentT,
    "warped": Warped,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "bernoulli": Bernoulli,
}

__all__ = [
    "Bernoulli",
    "Gaussian",
    "Heteroscedastic",
    "HeteroscedasticStudentT",
    "Likelihood",
    "NegativeBinomial",
    "Poisson",
    "Quiet",
    "Softmax",
    "StudentT",
    "Warped",
]
