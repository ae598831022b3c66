import numpy as np
import pytest

import stratagp as sg
from tests.helpers import smooth_problem

CHANGES = {
    "time stamps": lambda X, y: (X * 86_400 + 1.7e9, y),
    "huge offset": lambda X, y: (X, y + 1e9),
    "tiny target": lambda X, y: (X, y * 1e-9),
    "scales far apart": lambda X, y: (X * [1e6, 1e-6], y),
    "constant column": lambda X, y: (np.c_[X, np.full(len(X), 0.1)], y),
    "collinear column": lambda X, y: (np.c_[X, 2 * X[:, 0]], y),
    "irrelevant inputs": lambda X, y: (
        np.c_[X, np.random.default_rng(len(X)).normal(size=(len(X), 40))],
        y,
    ),
    "float32": lambda X, y: (X.astype(np.float32), y.astype(np.float32)),
    "integers": lambda X, y: ((X * 100).astype(np.int16), (y * 100).astype(np.int32)),
    "column target": lambda X, y: (X, y[:, None]),
}
ROWS = 200


@pytest.fixture(
    params=[
        pytest.param(sg.GPRegressor, id="default"),
        pytest.param(lambda: sg.GPRegressor(method="sparse"), id="sparse", marks=pytest.mark.slow),
        pytest.param(
            lambda: sg.GPRegressor(method="svgp", n_inducing=64), id="svgp", marks=pytest.mark.slow
        ),
        pytest.param(lambda: sg.DeepGPRegressor(max_iter=1500), id="deep", marks=pytest.mark.slow),
    ]
)
def model(request):
    return request.param()


def check(model, X, y, best_rmse):
    scores = sg.metrics.scores(y, model.predict_dist(X))
    assert scores["rmse"] < 1.35 * best_rmse
    assert 0.91 < scores["coverage"] < 0.985


@pytest.mark.parametrize("name", CHANGES)
def test_accurate_and_calibrated(name, model):
    change = CHANGES[name]
    X_new, y_new = change(*smooth_problem(1000, seed=1))
    model.fit(*change(*smooth_problem(ROWS)))
    assert model.predict(X_new).shape == y_new.shape
    check(model, X_new, y_new, 0.1 * np.std(y_new) / np.std(smooth_problem(1000, seed=1)[1]))


@pytest.mark.parametrize("copies", [np.arange(ROWS), np.arange(ROWS // 3), np.zeros(1000, int)])
def test_copied_rows_do_not_collapse_the_noise(copies, model):
    X, y = smooth_problem(ROWS)
    model.fit(np.vstack([X, X[copies]]), np.r_[y, y[copies]])
    check(model, *smooth_problem(1000, seed=1), 0.1)


def test_replicates_of_a_discrete_target_keep_their_frequencies(rng):
    X = rng.integers(3, size=(3000, 1))
    y = rng.binomial(4, 0.1 + 0.3 * X[:, 0])
    mean, std = sg.GPRegressor().fit(X, y).predict([[0], [1], [2]], return_std=True)
    np.testing.assert_allclose(mean, [0.4, 1.6, 2.8], atol=0.08)
    np.testing.assert_allclose(std, np.std(y - mean[X[:, 0]]), rtol=0.03)


def test_noise_free_data_are_interpolated(model):
    X_new, y_new = smooth_problem(500, noise=0, seed=1)
    dist = model.fit(*smooth_problem(ROWS, noise=0)).predict_dist(X_new)
    assert sg.metrics.rmse(y_new, dist) < 0.02
    assert sg.metrics.coverage(y_new, dist) > 0.85


@pytest.mark.parametrize("level", [0.0, 0.1, 1e9])
def test_a_constant_target(level, model):
    X = smooth_problem(ROWS)[0]
    mean, std = model.fit(X, np.full(ROWS, level)).predict(X[:20] + 0.01, return_std=True)
    np.testing.assert_allclose(mean, level, atol=1e-6, rtol=1e-6)
    assert ((std > 0) & (std < 1e-2 * (level or 1))).all()


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_very_few_rows_give_wide_finite_intervals(rows, model):
    X, y = smooth_problem(rows)
    mean, std = model.fit(X, y).predict(smooth_problem(50, seed=1)[0], return_std=True)
    assert np.isfinite(mean).all()
    assert np.median(std) > 0.3 * np.std(y) and (std > 0).all()


@pytest.mark.slow
def test_fine_structure_in_a_long_series_is_not_taken_for_noise(rng):
    t = rng.uniform(0, 1, 2000)
    y = np.sin(2 * np.pi * 120 * t) + 0.2 * rng.normal(size=2000)
    model = sg.GPRegressor().fit(t[:1500, None], y[:1500])
    check(model, t[1500:, None], y[1500:], 0.2)
