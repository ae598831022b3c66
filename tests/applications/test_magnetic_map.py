from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import stratagp as sg
from stratagp.models.fields.potential import PotentialGP, Readings, lowest_modes
from stratagp.numerics.scope import to_numpy
from tests.helpers import reloaded

SOURCES = np.random.default_rng(0).uniform([-1, -1, -1.5, -9], [5, 5, -1, 9], (40, 4))


def field(X):
    """Of upright dipoles under the floor."""
    apart = np.pad(X, [(0, 0), (0, 3 - X.shape[1])])[:, None] - SOURCES[:, :3]
    r = np.linalg.norm(apart, axis=2, keepdims=True)
    return [20, 0, -40] + SOURCES[:, 3] @ ((3 * apart * apart[..., 2:] / r**2 - [0, 0, 1]) / r**3)


def test_the_basis_gives_the_exact_curl_free_process_under_wandering_errors(rng):
    X, y, steps = rng.uniform(-0.5, 0.5, (6, 2)), rng.normal(size=(6, 2)), rng.uniform(size=6)
    noise, wander, memory = np.array([[0.1, 0.2], [2, 0.5], [1.5, 0.3]])
    basis = lowest_modes(np.array([[-3.0, -3], [3, 3]]), 256)
    model = PotentialGP(basis, 0.8, 2.0, 1e6, 1.0, 0.0, noise, wander, memory)
    r, path = (X[:, None] - X) / 0.8, np.abs(np.subtract.outer(*[np.cumsum(steps)] * 2))
    K = np.exp(-np.sum(r**2, axis=2) / 2)[..., None, None] * (
        np.eye(2) - r[..., None] * r[:, :, None]
    )
    errors = noise * (np.eye(6)[..., None] + wander * np.exp(-path[..., None] / memory))
    K = (2 * K + (200 + errors[..., None]) * np.eye(2)).swapaxes(1, 2).reshape(12, 12)
    rows = Readings(X, y, np.ones((6, 2)), steps)
    offset, sums = model.sums(rows, model.before_any())
    np.testing.assert_allclose(
        model.objective(sums), stats.multivariate_normal(cov=K).logpdf(y.ravel()), rtol=1e-5
    )
    # Row by row it comes to the same.
    whole, nothing = to_numpy((model.condition(sums, offset), model.before_any()))
    parts = replace(whole, mean=0 * whole.mean, covariance=np.eye(258), offset=nothing)
    for half in (slice(3), slice(3, 6)):
        parts = parts.extend(Readings(*(each[half] for each in rows)))
    np.testing.assert_allclose(parts.mean, whole.mean, atol=1e-8)
    np.testing.assert_allclose(parts.covariance, whole.covariance, atol=1e-8)


def test_the_evidence_with_a_normal_component_equals_the_dense_one(rng, float64):
    X, y, noise = rng.uniform(-1, 1, (5, 2)), rng.normal(size=(5, 3)), np.array([0.1, 0.2, 0.3])
    basis = lowest_modes(np.array([[-3.0, -3], [3, 3]]), 20)
    model = PotentialGP(basis, 0.8, 2.0, 2.5, 1.3, -0.7, noise, np.zeros(3), np.ones(3))
    values, slopes = basis.with_slopes(X)
    np.testing.assert_allclose(values, jax.vmap(basis)(X), atol=1e-12)
    np.testing.assert_allclose(slopes, jax.vmap(jax.jacfwd(basis), out_axes=1)(X).T, atol=1e-12)
    H = np.einsum("cnj,cpj->ncpj", model._features(X), model._amplitudes()).reshape(15, -1)
    dense = stats.multivariate_normal(cov=H @ H.T + np.diag(np.tile(noise, 5)))
    sums = model.sums(Readings(X, y, np.ones((5, 3)), np.ones(5)), model.before_any())[1]
    np.testing.assert_allclose(model.objective(sums), dense.logpdf(y.ravel()))


@pytest.fixture(scope="module")
def few():
    rng = np.random.default_rng(1)
    X = rng.uniform(0, 4, (40, 2))
    y = field(X) + 0.1 * rng.normal(size=(40, 3))
    y[::9, 1] = np.nan
    return X, y, sg.MagneticMap(n_basis=256).fit(X, y)


@pytest.mark.slow
def test_few_readings_give_a_calibrated_map_with_no_curl(few, rng, tmp_path):
    (X, y, model), new = few, rng.uniform(0, 4, (200, 2))
    dist = reloaded(model, tmp_path).predict_dist(new, latent=True)
    errors = dist.mean - field(new)
    assert errors.std() < 0.6 * (sg.GPRegressor().fit(X, y).predict(new) - field(new)).std()
    assert np.mean(np.abs(errors) < 2 * dist.std) > 0.85
    dx, dy = ((model.predict(new + e) - model.predict(new - e)) / 2e-5 for e in 1e-5 * np.eye(2))
    assert np.abs(dx[:, 1] - dy[:, 0]).max() < 1e-6 < np.abs(dx[:, 1]).max()
    far = model.predict_dist([[50.0, 50.0]], latent=True).std
    assert np.all(far > 0.5 * field(new).std(axis=0))
    alpha = sg.plots.field_map(model, ax=Figure().subplots()).images[0].get_array()[..., 3]
    assert alpha[60, 60] > 0.8 > alpha[0, 0]


@pytest.mark.slow
def test_updates_are_taken_in_and_the_box_grows(few, rng, tmp_path):
    model, near, beyond = (
        reloaded(few[2], tmp_path),
        rng.uniform(0.5, 3.5, (50, 2)),
        np.array([[7.0, 2]]),
    )
    before = np.abs(model.predict(near) - field(near)).mean()
    for row in near[:, None]:
        model.partial_fit(row, field(row))
    sg.save(model, tmp_path / "waiting.sgp")
    assert np.abs(sg.load(tmp_path / "waiting.sgp").predict(near) - field(near)).mean() < before / 2
    model.partial_fit(beyond, field(beyond) + 1)
    np.testing.assert_allclose(model.predict(beyond), field(beyond) + 1, atol=0.4)


@pytest.mark.slow
def test_a_volume_and_a_flat_third_column(few, rng):
    X, new = rng.uniform(0, [4, 4, 1], (2, 100, 3))
    model = sg.MagneticMap(n_basis=512).fit(X, field(X) + 0.05 * rng.normal(size=(100, 3)))
    assert model.score(new, field(new)) > 0.95
    flat = sg.MagneticMap(n_basis=256).fit(np.pad(few[0], [(0, 0), (0, 1)]), few[1])
    np.testing.assert_allclose(flat.predict([[1, 2, 0.0]]), few[2].predict([[1.0, 2]]))
    with pytest.raises(ValueError, match="height"):
        flat.predict([[1, 2, 0.5]])


@pytest.mark.slow
def test_positioning_on_real_readings(real_data):
    table = pd.read_csv(real_data / "fields" / "magnetic.csv.gz")
    train, test = table[table["sequence"] < 4], table[table["sequence"] == 4]
    model = sg.MagneticMap().fit(train[["x", "y"]], train[["bx", "by", "bz"]])
    X = test[["x", "y"]].to_numpy()
    steps = np.diff(X, axis=0, prepend=X[:1]) @ [1, 1j]
    path = np.cumsum(1.04 * steps * np.exp(0.015j * np.cumsum(np.abs(steps))))
    odometry = np.column_stack([path.real, path.imag])
    assert np.linalg.norm(X[0] + odometry - X, axis=1).max() > 0.6
    assert np.linalg.norm(model.locate(odometry, test, start=X[0]).mean - X, axis=1).max() < 0.2
    found = model.locate(odometry, test, start=test.iloc[0][["y", "x"]])
    assert np.linalg.norm(found.mean - X, axis=1).max() < 0.2
    with pytest.raises(ValueError, match="far off the map"):
        model.locate(odometry, test, start=[100, 0])
    with pytest.raises(ValueError, match="far from the rest"):
        model.partial_fit([[100.0, 0]], np.ones((1, 3)))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="2 or 3 columns"):
        sg.MagneticMap().fit(np.eye(4), np.eye(4))
    with pytest.raises(ValueError, match="two different positions"):
        sg.MagneticMap().fit(np.ones((3, 2)), np.eye(3))
    with pytest.raises(ValueError, match=r"\[100. 100.\] is far from the rest"):
        sg.MagneticMap().fit(
            np.r_[np.indices((20, 20)).reshape(2, -1).T, [[100, 100]]], np.ones((401, 3))
        )


@pytest.mark.slow
def test_readings_that_turn_with_the_odometry_correct_its_heading(rng):
    places = rng.uniform(0, 4, (400, 2))
    model = sg.MagneticMap(n_basis=256).fit(places, field(places) + rng.normal(0, 0.1, (400, 3)))
    path = 2 + 2j + 1.5 * np.exp(1j * np.linspace(0, 6, 300))
    turn = np.exp(1j * np.linspace(0, 0.3, 300))

    def columns(z):
        return np.column_stack([z.real, z.imag])

    odometry, readings = (
        columns(np.cumsum(turn * np.diff(path, prepend=path[0]))),
        field(columns(path)),
    )
    readings[:, :2] = columns(turn * (readings[:, :2] @ [1, 1j]))
    errors = [
        np.abs(
            model.locate(odometry, readings, start=[3.5, 2], drift=0.1, same_frame=each).mean
            @ [1, 1j]
            - path
        ).max()
        for each in (True, False)
    ]
    assert errors[0] < min(0.15, errors[1] / 2)
