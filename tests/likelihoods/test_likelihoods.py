import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

from stratagp import likelihoods
from tests.helpers import concrete_subclasses


class Logistic(likelihoods.Likelihood):
    """Gives its density alone, and takes every default."""

    scale: float = 0.6

    def log_prob(self, y, f):
        return jax.scipy.stats.logistic.logpdf(y, f[0], self.scale)


CASES = [
    (likelihoods.Gaussian(0.49), stats.norm(scale=0.7)),
    (likelihoods.StudentT(0.7, 3.5), stats.t(3.5, scale=0.7)),
    (Logistic(), stats.logistic(scale=0.6)),
]
pytestmark = pytest.mark.usefixtures("float64")
every_likelihood = pytest.mark.parametrize(("likelihood", "noise"), CASES)
MEAN, VARIANCE = np.array([0.4]), np.array([0.3])


def average(function, variance=VARIANCE):
    latent = stats.norm(MEAN[0], np.sqrt(variance[0]))
    ends = latent.interval(1 - 1e-14)
    return integrate.quad(lambda f: function(f) * latent.pdf(f), *ends, points=[1.5], limit=200)[0]


def test_no_likelihood_is_left_out():
    assert {type(each) for each, _ in CASES[:-1]} == concrete_subclasses(likelihoods.Likelihood)


@every_likelihood
def test_given_the_latent_value(likelihood, noise):
    np.testing.assert_allclose(likelihood.log_prob(1.5, MEAN), noise.logpdf(1.1))
    np.testing.assert_allclose(likelihood.cdf(1.5, MEAN), noise.cdf(1.1), atol=1e-3)
    np.testing.assert_allclose(likelihood.moments(MEAN), (0.4, noise.var()), rtol=1e-6)
    keys = jax.random.split(jax.random.key(0), 2000)
    draws = jax.jit(jax.vmap(lambda key: likelihood.sample(key, jnp.array(MEAN))))(keys)
    assert stats.kstest(draws - 0.4, noise.cdf).pvalue > 0.001


@every_likelihood
def test_averages_equal_integrals(likelihood, noise):
    arguments = 1.5, MEAN, VARIANCE
    expected = average(lambda f: noise.logpdf(1.5 - f)), average(lambda f: noise.pdf(1.5 - f))
    found = (
        likelihood.expected_log_prob(*arguments),
        np.exp(likelihood.predictive_log_prob(*arguments)),
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    cdf = average(lambda f: noise.cdf(1.5 - f))
    np.testing.assert_allclose(likelihood.predictive_cdf(*arguments), cdf, atol=1e-3)
    moments = likelihood.predictive_moments(MEAN, VARIANCE)
    np.testing.assert_allclose(moments, (0.4, 0.3 + noise.var()), rtol=1e-6)


def test_student_t_density_when_the_latent_is_far_wider_than_the_noise():
    found = likelihoods.StudentT(0.05, 3.0).predictive_log_prob(1.5, MEAN, np.array([25.0]))
    expected = average(lambda f: stats.t.pdf(1.5 - f, 3, scale=0.05), np.array([25.0]))
    np.testing.assert_allclose(np.exp(found), expected, rtol=1e-5)


@pytest.mark.parametrize("df", [2.1, 10.0, 100.0])
def test_student_t_tails(df):
    likelihood, zero = likelihoods.StudentT(1.0, df), np.zeros(1)
    for y in (0.0, 5.0, 30.0, 99.0, 1e6):
        found = likelihood.predictive_log_prob(y, zero, zero)
        assert found == pytest.approx(stats.t.logpdf(y, df), rel=0.01)


def test_student_t_needs_a_variance():
    with pytest.raises(ValueError, match="above 2"):
        likelihoods.StudentT(df=2)
