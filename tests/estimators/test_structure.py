"""Kernels with structure, through the estimator."""

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

import stratagp as sg
from stratagp import kernels

RNG = np.random.default_rng(0)
T = np.sort(RNG.uniform(0, 20, size=(128, 1)), axis=0)
NOISE = 0.1 * RNG.normal(size=128)


def test_parts_recover_trend_and_season_and_add_up():
    trend, season = 50 + T[:, 0] ** 2 / 40, np.sin(2 * np.pi * T[:, 0] / 2.5)
    model = sg.GPRegressor(kernels.RBF() + kernels.Periodic()).fit(T, trend + season + NOISE)
    parts = model.decompose(T)
    assert list(parts) == ["mean", "RBF", "Periodic"]
    np.testing.assert_allclose(sum(part.mean for part in parts.values()), model.predict(T))
    assert np.std(parts["Periodic"].mean - season) < 0.05
    term, noise = model.kernel_.right, model.likelihood_.variance
    K, whole = np.asarray(term.gram(T)), model.kernel_.gram(T)
    expected = np.diag(K - K @ np.linalg.solve(np.asarray(whole) + noise * np.eye(128), K))
    np.testing.assert_allclose(parts["Periodic"].variance, expected, rtol=1e-5)


def test_a_trend_gives_universal_kriging():
    fixed, new = (
        (sg.Parameter(value, fixed=True) for value in (1.5, 0.4, 0.01)),
        np.array([[7.3], [40.0]]),
    )
    local, y = kernels.Matern32(next(fixed), next(fixed)), T[:, 0] + np.sin(T[:, 0]) + NOISE
    model = sg.GPRegressor(local + kernels.Trend(), likelihood=sg.likelihoods.Gaussian(next(fixed)))
    F, k = np.hstack([T**0, T]), np.asarray(local.cross(T, new))
    system = np.block(
        [[np.asarray(local.gram(T)) + 0.01 * np.eye(128), F], [F.T, np.zeros((2, 2))]]
    )
    right = np.vstack([k, np.hstack([new**0, new]).T])
    weights = np.linalg.solve(system, right)
    expected = weights[:128].T @ y, np.sqrt(0.41 - np.sum(weights * right, axis=0))
    np.testing.assert_allclose(model.fit(T, y).predict(new, return_std=True), expected, rtol=1e-4)


def test_a_spectral_mixture_carries_two_waves_beyond_the_data():
    def waves(t):
        return np.sin(2.1 * t[:, 0]) + 0.5 * np.cos(5.3 * t[:, 0])

    model, later = sg.GPRegressor(kernels.SpectralMixture()).fit(T, waves(T) + NOISE), 20 + T / 2
    assert np.sqrt(np.mean((model.predict(later) - waves(later)) ** 2)) < 0.1


@pytest.mark.parametrize(
    "kind", [kernels.Gibbs, pytest.param(kernels.Paciorek, marks=pytest.mark.slow)]
)
def test_a_lengthscale_function_follows_a_chirp(kind, tmp_path):
    y = np.sin(np.exp(T[:, 0] / 6)) + NOISE
    sg.save(sg.GPRegressor(kind()).fit(T, y), tmp_path / "model.sgp")
    model = sg.load(tmp_path / "model.sgp")
    early, late = np.ravel(model.kernel_.lengthscales(np.array([[2.0], [18.0]])))
    assert early > 3 * late
    assert model.objective_ > sg.GPRegressor().fit(T, y).objective_ + 10


def test_a_dictionary_learns_its_weights_alone():
    entries = [kernels.RBF(scale, 1.0) for scale in (0.05, 1.5, 50.0)]
    model = sg.GPRegressor(kernels.Dictionary(entries)).fit(T, np.sin(T[:, 0]) + NOISE)
    assert [k.lengthscale.item() for k in model.kernel_.kernels] == [0.05, 1.5, 50.0]
    assert model.kernel_.weights[1] > 5 * model.kernel_.weights[[0, 2]].max()
    assert list(model.decompose(T)) == ["mean", "RBF 1", "RBF 2", "RBF 3"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "y"),
    [
        (kernels.Dictionary(), np.sin(T[:, 0])),
        (kernels.Polynomial(), (T[:, 0] - 5) ** 2 / 20),
        (kernels.Brownian(), np.abs(T[:, 0] - 8)),
        (
            kernels.Generative.of(GaussianMixture(8, random_state=0).fit(T)) + kernels.RBF(),
            np.sin(T[:, 0]),
        ),
        (kernels.Chordal(columns=[0, 0]), np.sin(T[:, 0])),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_other_kernels_fit_from_their_own_start_and_are_saved(kernel, y, tmp_path):
    sg.save(sg.GPRegressor(kernel).fit(T, y + NOISE), tmp_path / "model.sgp")
    model = sg.load(tmp_path / "model.sgp")
    assert np.std(model.predict(T) - y) < 0.1
    assert np.std(model.sample_functions(1)(T) - y) < 0.2
    assert repr(model.kernel_) in model.summary()
