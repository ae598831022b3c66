import numpy as np
import pytest
from scipy import integrate, stats

import stratagp as sg
from stratagp import metrics, predictive
from stratagp.likelihoods.warped import without_noise
from stratagp.predictive import Marginals

MEANS, VARIANCES = np.array([[-2.0, 1.0], [0.0, 0.5]]), np.array([[0.3, 0.1], [1.0, 2.0]])
Y = np.array([0.7, -3.0])


def mixture(means=MEANS, variances=VARIANCES):
    output = Marginals.held([sg.likelihoods.Gaussian(0.2)], means[..., None], variances[..., None])
    return sg.Predictive([output], (len(means),))


def test_a_mixture_stays_a_mixture():
    dist, parts = mixture(), stats.norm(MEANS, np.sqrt(VARIANCES + 0.2))
    np.testing.assert_allclose(dist.mean, MEANS.mean(axis=1))
    np.testing.assert_allclose(dist.variance, VARIANCES.mean(axis=1) + 0.2 + MEANS.var(axis=1))
    np.testing.assert_allclose(np.exp(dist.log_prob(Y)), parts.pdf(Y[:, None]).mean(axis=1))
    np.testing.assert_allclose(dist.cdf(Y), parts.cdf(Y[:, None]).mean(axis=1))


@pytest.mark.parametrize("p", [1e-8, 0.025, 0.5, 0.6, 0.999])
def test_quantile_inverts_the_cdf(p):
    np.testing.assert_allclose(mixture().cdf(mixture().quantile(p)), p, rtol=1e-8)


def test_crps_equals_its_defining_integral():
    def definition(row):
        def cdf(x):
            return stats.norm.cdf(x, MEANS[row], np.sqrt(VARIANCES[row] + 0.2)).mean()

        below = integrate.quad(lambda x: cdf(x) ** 2, -30, Y[row])[0]
        return below + integrate.quad(lambda x: (1 - cdf(x)) ** 2, Y[row], 30)[0]

    np.testing.assert_allclose(mixture().crps(Y), [definition(0), definition(1)], rtol=2e-3)


def test_metrics_of_a_gaussian_skip_missing_targets():
    dist, y = mixture(np.zeros((3, 1)), np.full((3, 1), 0.8)), np.array([0.5, np.nan, -3.0])
    z = y[[0, 2]]
    crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    expected = [np.sqrt(np.mean(z**2)), stats.norm.logpdf(z).mean(), crps.mean(), 0.5]
    np.testing.assert_allclose(list(metrics.scores(y[:, None], dist).values()), expected, rtol=1e-5)


def test_large_mixtures_are_recomputed_and_not_held(monkeypatch):
    calls = []

    def rows_of(rows):
        calls.append(rows)
        return MEANS[rows, :, None], VARIANCES[rows, :, None]

    expected = mixture().cdf(Y)
    monkeypatch.setattr(predictive, "_HELD_NUMBERS", 1)
    dist = sg.Predictive([Marginals([sg.likelihoods.Gaussian(0.2)], rows_of, 2)], (2,))
    assert not calls
    np.testing.assert_array_equal(dist.cdf(Y), expected)


def test_bad_arguments():
    with pytest.raises(ValueError, match="between 0 and 1"):
        mixture().interval(95)
    with pytest.raises(ValueError, match="between 0 and 1"):
        mixture().quantile(-0.1)
    with pytest.raises(ValueError, match="shape"):
        mixture().log_prob([1.0, 2.0, 3.0])
    assert list(mixture().quantile([0, 1])) == [-np.inf, np.inf]


@pytest.mark.parametrize(
    ("rate", "y", "rtol"), [(0.1, 0, 1e-5), (6.0, 40, 1e-5), (5000.0, 4950, 0.01)]
)
def test_counts_have_whole_quantiles_and_a_summed_crps(rate, y, rtol):
    latent = np.full((1, 1, 1), np.log(rate)), np.zeros((1, 1, 1))
    dist = sg.Predictive([Marginals.held([sg.likelihoods.Poisson()], *latent)], (1,))
    exact, counts = stats.poisson(rate), np.arange(10_000)
    for p in (0.001, 0.5, 0.975):
        assert dist.quantile(p) == exact.ppf(p)
    assert (dist.quantile(0), dist.quantile(1)) == (0, np.inf)
    np.testing.assert_allclose(dist.crps(y), np.sum((exact.cdf(counts) - (counts >= y)) ** 2), rtol)
    assert dist.log_prob(y + 0.5) == dist.log_prob(-1) == -np.inf
    assert (dist.cdf(-1), dist.cdf(y + 0.5), dist.cdf(np.inf)) == (0, dist.cdf(y), 1)


def test_components_may_have_their_own_weights_and_noise():
    noises, weights = (
        [sg.likelihoods.Gaussian(each) for each in (0.2, 3.0)],
        np.array([[0.9, 0.1], [0.3, 0.7]]),
    )
    output = Marginals.held(noises, MEANS[..., None], VARIANCES[..., None], np.log(weights))
    dist, parts = (
        sg.Predictive([output], (2,)),
        stats.norm(MEANS, np.sqrt(VARIANCES + np.array([0.2, 3.0]))),
    )
    np.testing.assert_allclose(dist.mean, np.sum(weights * MEANS, axis=1))
    np.testing.assert_allclose(
        np.exp(dist.log_prob(Y)), np.sum(weights * parts.pdf(Y[:, None]), axis=1)
    )


@pytest.mark.parametrize("means", [[0.0], [0.0, 9.0]])
def test_quantiles_of_a_very_wide_rate(means):
    latent = np.reshape(means, (1, -1, 1)), np.full((1, len(means), 1), 60.0)
    rate = without_noise(sg.likelihoods.Poisson())
    dist = sg.Predictive([Marginals.held([rate], *latent)], (1,))
    for p in (0.05, 0.5, 0.95):
        assert stats.norm.cdf(np.log(dist.quantile(p)), means, 60**0.5).mean() == pytest.approx(p)
