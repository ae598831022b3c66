import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

from stratagp import likelihoods
from stratagp.models.shallow.cokriging import PerOutput
from stratagp.parameters import unwrap
from tests.helpers import concrete_subclasses


class Logistic(likelihoods.Likelihood):
    """Gives its density alone, and takes every default."""

    scale: float = 0.6

    def log_prob(self, y, f):
        return jax.scipy.stats.logistic.logpdf(y, f[0], self.scale)


class Geometric(likelihoods.Likelihood):
    """The same for a count."""

    discrete = True

    def log_prob(self, y, f):
        return y * jax.nn.log_sigmoid(f[0]) + jax.nn.log_sigmoid(-f[0])


class Classes:
    def __init__(self, chances):
        self.chances, self.values = chances, np.arange(chances.shape[-1])

    def logpmf(self, y):
        return np.log(self.chances[..., int(y)])

    def cdf(self, y):
        return self.chances @ (self.values <= np.asarray(y)[..., None]).T

    def stats(self):
        mean = self.chances @ self.values
        return mean, self.chances @ self.values**2 - mean**2


# With a far knee and no skew the warp is 1 + ln y.
LOG_WARP = likelihoods.Warped(0.09, 1e9, 0.0, 1.0, 0.0, 1.0, 1.0, positive=True)
# Each likelihood with its distribution given f, in SciPy's terms.
CASES = [
    (likelihoods.Gaussian(0.49), lambda f: stats.norm(f[0], 0.7)),
    (likelihoods.StudentT(0.7, 3.5), lambda f: stats.t(3.5, f[0], 0.7)),
    (likelihoods.Heteroscedastic(0.1), lambda f: stats.norm(f[0], 0.1 + np.exp(f[1]))),
    (
        likelihoods.HeteroscedasticStudentT(0.1),
        lambda f: stats.t(3 + np.exp(f[2]), f[0], 0.1 + np.exp(f[1])),
    ),
    (
        likelihoods.HeteroscedasticStudentT(0.1, 5.0),
        lambda f: stats.t(5, f[0], 0.1 + np.exp(f[1])),
    ),
    (LOG_WARP, lambda f: stats.lognorm(0.3, scale=np.exp(f[0] - 1))),
    (likelihoods.Poisson(), lambda f: stats.poisson(np.exp(f[0]))),
    (likelihoods.NegativeBinomial(0.4), lambda f: stats.nbinom(2.5, 1 / (1 + 0.4 * np.exp(f[0])))),
    (likelihoods.Bernoulli(), lambda f: stats.bernoulli(special.ndtr(f[0]))),
    (likelihoods.Softmax(3), lambda f: Classes(special.softmax(f, axis=0).T)),
    (Logistic(), lambda f: stats.logistic(f[0], 0.6)),
    (Geometric(), lambda f: stats.nbinom(1, special.expit(-f[0]))),
]
pytestmark = pytest.mark.usefixtures("float64")
every_likelihood = pytest.mark.parametrize(
    ("likelihood", "given"), CASES, ids=[type(each).__name__ for each, _ in CASES]
)
MEANS, VARIANCES = np.array([0.4, -0.2, 0.7]), np.array([0.3, 0.1, 0.2])
MEAN, VARIANCE = MEANS[:1], VARIANCES[:1]


def average(function, variance=VARIANCE):
    latent = stats.norm(MEAN[0], np.sqrt(variance[0]))
    ends = latent.interval(1 - 1e-14)
    return integrate.quad(lambda f: function(f) * latent.pdf(f), *ends, points=[1.5], limit=200)[0]


def log_density(distribution, y):
    return distribution.logpmf(y) if hasattr(distribution, "logpmf") else distribution.logpdf(y)


def test_no_likelihood_is_left_out():
    # PerOutput holds one of the others for each output, and is tested with cokriging.
    # Quiet is Gaussian with another start.
    covered = {type(each) for each, _ in CASES[:-2]} | {PerOutput, likelihoods.Quiet}
    assert covered == concrete_subclasses(likelihoods.Likelihood)


@every_likelihood
def test_given_the_latent_value(likelihood, given):
    likelihood, f = unwrap(likelihood), MEANS[: likelihood.latents]
    expected, y = given(f), 1.0 if likelihood.discrete else 1.5
    found = jax.jit(
        lambda: (likelihood.log_prob(y, f), likelihood.cdf(y, f), likelihood.moments(f))
    )()
    np.testing.assert_allclose(found[0], log_density(expected, y))
    np.testing.assert_allclose(found[1], expected.cdf(y), atol=1e-3)
    np.testing.assert_allclose(found[2], expected.stats(), rtol=1e-6)
    keys = jax.random.split(jax.random.key(0), 2000)
    draws = np.array(jax.jit(jax.vmap(lambda key: likelihood.sample(key, jnp.array(f))))(keys))
    below = np.mean(draws[:, None] <= np.unique(draws), axis=0)
    assert np.abs(below - expected.cdf(np.unique(draws))).max() < stats.kstwo.isf(0.001, 2000)


@every_likelihood
def test_averages_equal_integrals(likelihood, given):
    size, y = likelihood.latents, 1.0 if likelihood.discrete else 1.5
    mean, variance = MEANS[:size], VARIANCES[:size]
    z = np.stack(np.meshgrid(*[np.linspace(-8, 8, (2001, 201, 49)[size - 1])] * size)).reshape(
        size, -1
    )
    weights = special.softmax(-np.sum(z**2, axis=0) / 2)
    exact = given(mean[:, None] + np.sqrt(variance)[:, None] * z)
    means, variances = exact.stats()

    @jax.jit
    def averages():
        names = "expected_log_prob", "predictive_log_prob", "predictive_cdf"
        found = [getattr(likelihood, name)(y, mean, variance) for name in names]
        return *found, likelihood.predictive_moments(mean, variance)

    # Several latent values are averaged over by coarser rules.
    found, rtol = averages(), 1e-5 if size == 1 else 5e-3
    np.testing.assert_allclose(found[0], weights @ log_density(exact, y), rtol)
    np.testing.assert_allclose(np.exp(found[1]), weights @ np.exp(log_density(exact, y)), rtol)
    np.testing.assert_allclose(found[2], weights @ exact.cdf(y), atol=1e-3)
    moments = weights @ means, weights @ (variances + (means - weights @ means) ** 2)
    np.testing.assert_allclose(found[3], moments, rtol / 10 if size == 1 else rtol)


@pytest.mark.parametrize(("likelihood", "given"), CASES[6:8])
@pytest.mark.parametrize(
    ("y", "mean", "std"), [(0, 0, 3), (2e4, 10, 0.1), (2e4, 9.9, 1e-3), (3, 1, 0.13)]
)
def test_counts_when_the_latent_is_much_wider_or_narrower(likelihood, given, y, mean, std):
    z = np.linspace(-9, 9, 20_001)
    weights, exact = special.softmax(-(z**2) / 2), given([mean + std * z])
    arguments = float(y), np.array([mean], float), np.array([std**2], float)
    found = np.exp(likelihood.predictive_log_prob(*arguments))
    np.testing.assert_allclose(found, weights @ exact.pmf(y), rtol=2e-3)
    assert likelihood.predictive_cdf(*arguments) == pytest.approx(weights @ exact.cdf(y), abs=1e-3)


@pytest.mark.parametrize("positive", [False, True])
def test_a_warp_is_invertible_and_its_density_adds_up_to_one(positive):
    warp = likelihoods.Warped(0.3, 2.0, 0.5, 0.8, 0.6, 0.7, 1.2, positive=positive)
    y = np.asarray(warp.inverse_link(latent := np.linspace(-3, 5, 4001)))
    np.testing.assert_allclose(warp.link(y), latent, atol=1e-9)
    density = jax.vmap(warp.predictive_log_prob, (0, None, None))(y, np.ones(1), np.full(1, 0.1))
    assert np.trapezoid(np.exp(density), y) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("y", [-6.0, 0.43, 1.5, 14.0])
def test_default_rules_when_the_latent_is_far_wider_than_the_noise(y):
    likelihood, wide = Logistic(0.01), np.array([25.0])
    # The noise only adds its variance.
    expected = stats.norm(0.4, np.sqrt(25 + (0.01 * np.pi) ** 2 / 3))
    np.testing.assert_allclose(
        likelihood.predictive_log_prob(y, MEAN, wide), expected.logpdf(y), 1e-5
    )
    np.testing.assert_allclose(likelihood.predictive_cdf(y, MEAN, wide), expected.cdf(y), atol=1e-3)


def test_a_link_keeps_the_defaults_inside_the_support():
    class Gamma(likelihoods.Likelihood):
        def link(self, y):
            return jnp.log(y)

        def inverse_link(self, f):
            return jnp.exp(f)

        def log_prob(self, y, f):
            return jax.scipy.stats.gamma.logpdf(y, 0.3, scale=jnp.exp(f[0]) / 0.3)

    exact = stats.gamma(0.3, scale=np.exp(0.4) / 0.3)
    np.testing.assert_allclose(jax.jit(Gamma().moments)(MEAN), exact.stats(), rtol=1e-4)
    assert jax.jit(Gamma().cdf)(1e-3, MEAN) == pytest.approx(exact.cdf(1e-3), abs=1e-3)
    assert list(Gamma().admits(np.array([-1.0, 0.0, 2.0]))[0]) == [False, False, True]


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
