"""The deep estimators end to end."""

import numpy as np
import pytest

import stratagp as sg
from stratagp.estimators.fitting import deep
from stratagp.estimators.fitting.inferences import INFERENCES
from tests.helpers import smooth_problem

pytestmark = pytest.mark.slow


def drawn(f, rows, noise, low=-1.0, high=1.0):
    rng = np.random.default_rng(0)
    X = rng.uniform(low, high, size=(rows + 1000, 1))
    y = f(X[:, 0]) + noise * rng.normal(size=len(X))
    return X[:rows], y[:rows], X[rows:], y[rows:]


def score(model, X, y, new, actual):
    return model.fit(X, y).predict_dist(new).log_prob(actual).mean()


def assert_whole(model, X, path):
    """It is saved whole, rows do not affect each other, and joint draws match the marginals."""
    mean, std = model.predict(X, True)
    sg.save(model, path)
    np.testing.assert_array_equal(sg.load(path).predict(X, True), (mean, std))
    np.testing.assert_allclose(model.predict(np.roll(X, 1, 0))[1], mean[0], rtol=1e-8)
    np.testing.assert_allclose(model.predict(X[:1], True), (mean[:1], std[:1]), rtol=1e-8)
    draws = model.sample(X, 400)
    assert (np.abs(draws.mean(axis=0) - mean) < std / 2).all()
    assert np.median(draws.std(axis=0) / std) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("inference", INFERENCES)
def test_each_inference_beats_the_sparse_gp_on_a_step(inference, tmp_path):
    rows = drawn(np.sign, 300, 0.05)
    model = sg.DeepGPRegressor(inference=inference, n_inducing=24, max_iter=2500, fallback=False)
    assert score(model, *rows) > score(sg.GPRegressor(n_inducing=24), *rows) + 0.2
    assert model.method_ == inference and inference in model.summary()
    assert_whole(model, rows[2][:8], tmp_path / "model.sgp")


@pytest.mark.parametrize("inference", ["ep", "amortized", "sghmc", "importance_weighted"])
def test_three_layers_with_skips_and_weights(inference):
    X, y = smooth_problem(96)
    settings = {"n_inducing": 12, "max_iter": 600, "fallback": False, "input_skip": True}
    model = sg.DeepGPRegressor(3, inference=inference, **settings).fit(X, y, 1 + np.arange(96) % 2)
    assert model.score(*smooth_problem(200, seed=1)) > 0.85


def test_a_latent_input_finds_both_branches():
    signs = np.random.default_rng(1).choice([-1, 1], 2000)
    rows = drawn(lambda x: signs * (1 + np.sin(x) / 2), 1000, 0.1, -3, 3)
    model = sg.DeepGPRegressor(inference="importance_weighted", n_inducing=32, max_iter=2000)
    assert score(model, *rows) > score(sg.GPRegressor(), *rows) + 0.3


@pytest.mark.parametrize(("f", "method"), [(np.sign, "tempered"), (np.sin, "sparse")])
def test_on_many_rows_held_out_ones_choose_between_tempering_and_one_layer(f, method, monkeypatch):
    monkeypatch.setattr(deep, "MANY_ROWS", 400)
    X, y, *_ = drawn(f, 400, 0.05)
    model = sg.DeepGPRegressor(n_inducing=16, max_iter=1000).fit(X, y)
    assert model.method_ == method and "100 held-out rows" in model.summary()
    assert isinstance(model.likelihood_, sg.likelihoods.Heteroscedastic) == (method == "tempered")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sg.DeepGPRegressor(inference="ep", likelihood="heteroscedastic"), "does not take"),
        (sg.DeepGPRegressor(inference="dropout", kernel=sg.kernels.Linear()), "stationary kernel"),
        (sg.StateSpaceDeepGP(), "one column of times"),
        (sg.GPRegressor(sg.layers.Convolutional.of((4, 4))), "do not have 2 values"),
        (sg.GPRegressor(sg.kernels.GraphMatern.of([[0, 1]], columns=0)), "node numbers"),
    ],
)
def test_what_does_not_apply_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*smooth_problem(60))


def test_the_state_space_model_follows_a_chirp_and_a_square_wave(tmp_path):
    for f in (lambda t: np.sign(np.sin(18 * t)), lambda t: np.sin(2 * np.pi * (t + 20 * t**4))):
        model, rows = sg.StateSpaceDeepGP(), drawn(f, 500, 0.1, low=0)
        assert score(model, *rows) > score(sg.GPRegressor(), *rows) + 0.05
    early, late = model.lengthscale([[0.1], [0.9]])
    assert early > 5 * late
    assert_whole(model, rows[2][:8], tmp_path / "model.sgp")
    assert np.isfinite(model.sample_functions(2)([[0.5], [30.0]])).all()


def test_a_convolution_finds_a_stroke_wherever_it_is(tmp_path, rng):
    y, images = rng.integers(2, size=400), 0.2 * rng.normal(size=(400, 8, 8))
    for image, upright, (i, j) in zip(images, y, rng.integers(6, size=(400, 2)), strict=True):
        (image if upright else image.T)[i : i + 3, j] += 1
    X, kernel = images.reshape(400, -1), sg.layers.Convolutional.of((8, 8))
    model = sg.GPClassifier(kernel, n_inducing=24, max_iter=600).fit(X[:128], y[:128])
    plain = sg.GPClassifier(sg.kernels.RBF(ard=False)).fit(X[:128], y[:128])
    assert model.score(X[128:], y[128:]) > max(0.9, plain.score(X[128:], y[128:]))
    sg.save(model, tmp_path / "model.sgp")
    loaded = sg.load(tmp_path / "model.sgp")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_inducing_points_serve_a_graph_whose_numbers_say_nothing(rng):
    nodes = rng.permutation(200)
    kernel = sg.kernels.GraphMatern.of(np.column_stack([nodes[:-1], nodes[1:]]))
    y = np.sin(np.arange(200) / 25) + 0.05 * rng.normal(size=200)
    model = sg.GPRegressor(kernel, n_inducing=40).fit(nodes[::2, None], y[::2])
    assert model.score(nodes[1::2, None], y[1::2]) > 0.95


def test_heavy_rows_do_not_talk_the_sampler_into_less_noise():
    X, y, *_ = drawn(lambda x: np.sin(3 * x), 120, 0.3)
    model = sg.DeepGPRegressor(inference="sghmc", n_inducing=12, max_iter=500, fallback=False)
    model.fit(X, y, np.where(np.arange(120) < 10, 100, 1))
    assert model.likelihood_.variance == pytest.approx(0.09, rel=0.35)


def test_a_hidden_layer_wider_than_the_rank_of_its_inputs_still_learns(rng):
    kinds, x = np.eye(3)[rng.integers(3, size=120)], rng.normal(size=120)
    X, y = np.column_stack([x, kinds]), np.sin(x) + kinds[:, 0] + 0.1 * rng.normal(size=120)
    settings = {"input_skip": True, "n_inducing": 12, "max_iter": 600, "fallback": False}
    assert sg.DeepGPRegressor(3, inference="nested", **settings).fit(X, y).score(X, y) > 0.9
