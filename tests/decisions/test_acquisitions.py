import itertools

import numpy as np
import pytest
from scipy import integrate, stats

from stratagp import acquisitions
from stratagp.decisions.experiments.searching import climb
from stratagp.decisions.experiments.surrogate import Warp
from stratagp.decisions.optimisation.pareto import VolumeGain, hypervolume, on_front


@pytest.mark.parametrize("z", [3, 0, -0.999, -1.001, -8, -40, -999, -1001, -1e5])
def test_log_improvement_equals_quadrature_far_into_the_tail(z):
    # With φ(z) taken out, the integral is of order 1 / z².
    unit = max(1, -z)
    rest = integrate.quad(lambda u: u * np.exp(z * u / unit - (u / unit) ** 2 / 2), 0, 60)[0]
    found = acquisitions.log_improvement(np.array([2.0 * z]), np.array([2.0]))[0]
    assert found - stats.norm.logpdf(z) == pytest.approx(np.log(2 * rest / unit**2), abs=1e-5)


def test_portfolio_chances_follow_the_formulas():
    gains = np.array([-3.0, -1.0, -2.0])
    no_past = np.exp(4 * np.array([-1, 0, -0.5]))
    np.testing.assert_allclose(acquisitions.NoPast().chances(gains, 7), no_past / no_past.sum())
    hedge = np.exp(gains / 2)
    np.testing.assert_allclose(acquisitions.Hedge().chances(gains, 2), hedge / hedge.sum())
    np.testing.assert_allclose(acquisitions.NoPast().chances(5 + 1e-14 * gains, 1), 1 / 3)


@pytest.mark.parametrize("count", [2, 3])
def test_hypervolume_equals_inclusion_and_exclusion(count, rng):
    values = rng.random((8, count)).round(1)
    subsets = (c for size in range(1, 9) for c in itertools.combinations(values, size))
    expected = sum((-1) ** (len(c) + 1) * np.prod(1 - np.max(c, axis=0)) for c in subsets)
    assert hypervolume(values, np.ones(count)) == pytest.approx(expected)
    beaten = [any((b <= a).all() and (b < a).any() for b in values) for a in values]
    np.testing.assert_array_equal(on_front(values), np.logical_not(beaten))


@pytest.mark.parametrize("count", [2, 3])
def test_expected_volume_equals_the_mean_over_draws(count, rng):
    values = rng.normal(size=(7, count))
    mean = np.full(count, -0.3)
    std = np.linspace(0.5, 1, count)
    gain = VolumeGain(values)
    draws = mean + std * stats.norm.ppf(stats.qmc.Sobol(count, rng=0).random(4096))
    after = np.mean([hypervolume(np.vstack([values, y]), gain.reference) for y in draws])
    found = np.exp(gain(list(np.transpose([[mean, std]]))))
    assert found == pytest.approx(after - hypervolume(values, gain.reference), rel=0.02)


def test_climbing_finds_a_summit_on_a_wall_and_leaves_held_columns(rng):
    def score(X):
        return -100 * (X[:, 0] - 0.3) ** 2 - 1000 * (X[:, 1] - X[:, 0]) ** 2 + 5 * X[:, 2]

    start, box = rng.random((4, 4)), np.array([[0.0] * 4, [1.0] * 4])
    found = climb(score, start, np.arange(3), box, np.ones(4))
    np.testing.assert_allclose(found[score(found).argmax(), :3], [0.3, 0.3, 1], atol=5e-3)
    np.testing.assert_array_equal(found[:, 3], start[:, 3])


@pytest.mark.parametrize("bend", [-8, 0, 1e-9, 20])
def test_the_warp_is_monotone_and_inverts_beyond_the_values(bend):
    warp, y = Warp.of(np.array([2.0, 3.0, 7.0]), bend), np.linspace(-5, 12, 35)
    assert (np.diff(warp(y)) > 0).all()
    np.testing.assert_allclose(warp.inverse(warp(y)), y, atol=1e-6)
