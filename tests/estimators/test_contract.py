"""Behaviour that every Gaussian process regressor shares, run over every method."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stratagp as sg
from stratagp.estimators.codec import encode
from stratagp.training import Progress
from tests.helpers import smooth_problem

X, y = smooth_problem(150)
X_NEW, Y_NEW = smooth_problem(600, seed=1)
ESTIMATORS = {
    "exact": sg.GPRegressor(),
    "sparse": sg.GPRegressor(method="sparse", n_inducing=24),
    "svgp": sg.GPRegressor(likelihood="student_t", method="svgp", n_inducing=24, max_iter=600),
    "variational": sg.GPRegressor(likelihood="student_t"),
    "averaged": sg.GPRegressor(hyperparameters="laplace"),
    "cokriging": sg.Cokriging(),
    "deep": sg.DeepGPRegressor(n_inducing=24, max_iter=1000, fallback=False),
}


SLOW = ("variational", "averaged", "cokriging")


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in ESTIMATORS],
)
def model(request):
    return clone(ESTIMATORS[request.param]).fit(X, y)


def test_predicts_well_and_is_calibrated(model):
    scores = sg.metrics.scores(Y_NEW, model.predict_dist(X_NEW))
    assert scores["rmse"] < 0.135
    assert 0.91 < scores["coverage"] < 0.99
    assert (
        model.predict_dist(X_NEW, latent=True).std < model.predict(X_NEW, return_std=True)[1]
    ).all()


def test_far_extrapolation_widens_the_interval(model):
    far = np.array([[1e3, -1e3], [1e90, 0.0]])
    assert (model.predict_dist(far).std > 3 * np.median(model.predict_dist(X).std)).all()
    assert list(model.outside_range(np.vstack([far, X[:1]]))) == [True, True, False]


def test_a_row_depends_on_no_other_row_call_or_thread(model):
    together = model.predict(X_NEW, return_std=True)
    with ThreadPoolExecutor(1) as pool:
        alone = pool.submit(model.predict, np.vstack([[1e6, np.nan], X_NEW[-1]]), True).result()
    np.testing.assert_allclose(np.array(alone)[:, 1], np.array(together)[:, -1], rtol=1e-9)
    assert all(type(each) is np.ndarray and each.dtype == np.float64 for each in alone)


def test_a_single_row_gives_what_it_does_among_others_also_after_a_pickle(model):
    expected = np.array(model.predict(X_NEW, return_std=True))[:, :1]
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(each.predict(X_NEW[:1], return_std=True), expected, rtol=1e-9)


def test_the_same_seed_gives_the_same_fit_in_any_row_order(model):
    np.testing.assert_array_equal(
        clone(model).fit(X[::-1], y[::-1]).predict(X_NEW), model.predict(X_NEW)
    )


def test_units_change_nothing_else(model):
    def convert(X):
        return X * [1e6, 1e-6] + [1.7e9, 0]

    mean, std = model.predict(X_NEW, return_std=True)
    found = clone(model).fit(convert(X), 1e-9 * y + 1e-6).predict(convert(X_NEW), return_std=True)
    # Thousands of stochastic steps magnify rounding errors; a deterministic fit does not.
    tolerance = 1e-4 if model.method_ in ("exact", "sparse") else 0.1
    assert np.mean(np.abs((found[0] - 1e-6) * 1e9 - mean) / std) < tolerance
    assert np.mean(np.abs(found[1] * 1e9 / std - 1)) < tolerance


def test_holds_only_numpy(model):
    assert not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(model.posterior_))
    arrays = {}
    encode(model, arrays, "model")
    assert all(array.dtype != np.float32 for array in arrays.values())


def test_pickle_and_a_new_process_predict_identically(model, tmp_path):
    expected = model.predict(X_NEW, return_std=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_NEW, True), expected)
    sg.save(model, tmp_path / "model.sgp")
    np.save(tmp_path / "X.npy", X_NEW)
    code = "import numpy as np, stratagp as sg\n"
    code += "np.save('y', sg.load('model.sgp').predict(np.load('X.npy'), True))"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    # Each process times a GPU's routines and picks its own, which round differently.
    rtol = 0 if jax.default_backend() == "cpu" else 1e-10
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, rtol)
    assert sg.load(tmp_path / "model.sgp").summary() == model.summary()


def test_samples_and_covariance_agree_with_the_marginals(model):
    rows = np.vstack([X_NEW[:3], X_NEW[0] + 0.01, [np.nan, 0.0]])
    mean, covariance = model.predict(rows, return_cov=True)
    std, draws = model.predict(rows, return_std=True)[1], model.sample(rows, 3000)
    np.testing.assert_allclose(np.diag(covariance), std**2)
    np.testing.assert_allclose((draws.mean(axis=0) - mean) / std, 0, atol=0.1)
    np.testing.assert_allclose((np.cov(draws.T) - covariance) / np.outer(std, std), 0, atol=0.2)
    latent = model.predict_cov(rows, latent=True)
    assert latent[0, 3] > 0.8 * np.sqrt(latent[0, 0] * latent[3, 3])


def test_sampled_functions_are_functions(model):
    functions = model.sample_functions(3, random_state=1)
    values = functions(X_NEW[:8])
    np.testing.assert_allclose(functions(X_NEW[5:7]), values[:, 5:7])
    dist = model.predict_dist(X_NEW[:8], latent=True)
    assert 0.1 < np.mean(((values - dist.mean) / dist.std) ** 2) < 4
    assert (
        np.std(model.sample_functions(3, prior=True)(X_NEW[:8]) - dist.mean) > 5 * dist.std.mean()
    )


def test_nearby_sizes_share_compilations(model, compilations):
    model.predict(X_NEW[:50])
    compilations.clear()
    clone(model).fit(X[:140], y[:140]).predict(X_NEW[:60])
    assert not compilations


def test_ctrl_c_keeps_a_usable_model(model, monkeypatch):
    calls = iter(range(10**6))

    def update(*_):
        if next(calls) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "update", update)
    with pytest.warns(UserWarning, match="interrupted"):
        stopped = clone(model).fit(X, y)
    assert stopped.score(X_NEW, Y_NEW) > 0.5
    assert next(calls) < 15


def test_heavy_rows_pull_the_prediction(model):
    shifted = np.arange(150) % 3 == 0
    fitted = clone(model).fit(X, y + shifted, sample_weight=np.where(shifted, 100, 1))
    assert np.mean(fitted.predict(X[shifted]) - y[shifted]) > 0.75


def test_nested_settings_pipelines_and_parallel_folds():
    original = sg.GPRegressor(sg.kernels.RBF() + sg.kernels.Linear())
    changed = clone(original).set_params(kernel__left__lengthscale=3.0, likelihood__variance=0.5)
    assert changed.get_params()["kernel__left__lengthscale"] == 3.0
    assert (changed.likelihood.variance, original.kernel.left.lengthscale.value) == (0.5, None)
    with pytest.raises(ValueError, match="no setting 'width'"):
        original.set_params(kernel__width=1)
    pipeline = make_pipeline(StandardScaler(), sg.GPRegressor())
    assert cross_val_score(pipeline, X, y, cv=2, n_jobs=2).min() > 0.95
    grid = {"kernel__lengthscale": [sg.Parameter(size, fixed=True) for size in (1e-3, 2.0)]}
    assert GridSearchCV(sg.GPRegressor(), grid, cv=2).fit(X, y).best_index_ == 1
