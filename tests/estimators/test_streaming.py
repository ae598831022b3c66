import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import fft

import stratagp as sg
from stratagp.estimators.streaming import cells
from stratagp.models.fields import localised
from tests.helpers import reloaded


def readings(rng, days=120, stations=60):
    """The west has a cycle of ten days, and the east one of thirty."""
    table = pd.DataFrame(rng.uniform(size=(stations, 2)), columns=["x", "y"])
    table = pd.DataFrame({"day": np.arange(days)}).merge(table, "cross")[["x", "y", "day"]]
    x, _, day = table.to_numpy().T
    signal = 1e3 + (1 - x) * np.sin(day * np.pi / 5) + x * np.cos(day * np.pi / 15)
    return table, signal + 0.1 * rng.normal(size=len(table))


def test_the_solver_minimises_the_square_root_lasso(rng, monkeypatch):
    monkeypatch.setattr(localised, "_TOLERANCE", 1e-8)
    places, times = rng.uniform(size=(300, 1)), rng.integers(0, 10, 300)
    y, s = (
        np.sin(3 * places[:, 0] + times) + 0.3 * rng.normal(size=300),
        localised.Splines(np.array([[0], [1]]), np.array([5]))(places),
    )
    np.testing.assert_allclose(s.sum(axis=1), 1)
    at = times[:, None] == np.arange(12)
    found = localised.solve(
        np.einsum("nt,ni,nj->tij", at, s, s), at.T @ (s * y[:, None]), y @ y, 12
    )
    features = (fft.idct(np.eye(12), axis=0, norm="ortho")[times][..., None] * s[:, None]).reshape(
        300, -1
    )
    weights = found.weights.ravel()
    residual = y - found.level - features @ weights
    # At the minimum, each slope of the misfit is within its penalty, and at it for a weight in use.
    slopes = (
        features.T @ residual / np.linalg.norm(residual) / np.sqrt(np.mean(features**2, axis=0))
    )
    assert abs(residual.mean()) < 1e-5 and np.abs(slopes).max() < 1.001
    np.testing.assert_allclose(slopes[weights != 0], np.sign(weights[weights != 0]), atol=1e-3)


def test_new_stations_and_days_are_predicted_with_honest_intervals(rng, tmp_path):
    X, y = readings(rng)
    stations, days = np.arange(len(X)) % 60 < 8, X["day"].to_numpy() % 23 > 19
    model = reloaded(
        sg.SpatioTemporalRegressor().fit(X[~stations & ~days], y[~stations & ~days]), tmp_path
    )
    for rows in (stations & ~days, days):
        mean, std = model.predict(X[rows], return_std=True)
        assert (
            np.std(mean - y[rows]) < 0.17
            and 0.9 < np.mean(np.abs(mean - y[rows]) < 1.96 * std) < 0.995
        )
    assert model.predict([[0.5, 0.5, 1e4], [9, 9, 50]], True)[1].min() > 0.9 * y.std()


def test_a_stream_gives_what_one_fit_does(rng):
    X, y = (np.asarray(each, float) for each in readings(rng))
    model = sg.SpatioTemporalRegressor()
    for at in range(len(X)):
        model.partial_fit(X[at : at + 1], y[at : at + 1])
        if at in (0, 100):
            assert np.isfinite(model.predict(X[:3], True)).all()
    np.testing.assert_allclose(
        model.predict(X[::7]), sg.SpatioTemporalRegressor().fit(X, y).predict(X[::7]), atol=2e-3
    )
    before = model.predict(X[:3])
    with pytest.raises(ValueError, match="bounds"):
        model.partial_fit([[0.5, 0.5, 3], [4, 0.5, 3]], [0.0, 0.0])
    np.testing.assert_array_equal(model.predict(X[:3]), before)


def test_memory_is_bounded_and_no_reading_is_lost(rng, monkeypatch):
    monkeypatch.setattr(cells, "MAX_CELLS", 128)
    (X, y), model, sizes = readings(rng), sg.SpatioTemporalRegressor(), []
    for shift in [0, 1, -1, 2, -7, 30]:
        sizes.append(len(pickle.dumps(model.partial_fit(X + np.array([0, 0, 120 * shift]), y))))
    assert max(sizes) < 1.1 * sizes[0]
    np.testing.assert_allclose(model.cells_.squares.sum(), 6 * len(y))


def test_dates_as_text_in_any_column(rng):
    X, y = readings(rng, 30, 20)
    dates = (pd.Timestamp("2024-01-01") + pd.to_timedelta(X["day"], "D")).dt.strftime("%d %b %Y")
    named = X.assign(day=dates)[["day", "y", "x"]]
    found = [sg.SpatioTemporalRegressor().fit(each, y).predict(each) for each in (X, named)]
    np.testing.assert_allclose(*found)
    assert sg.SpatioTemporalRegressor().fit(X, 0 * y + 7).predict(X[:1], True)[0] == pytest.approx(
        7
    )


@pytest.mark.parametrize("days", [20, 120])
def test_a_stray_time_is_refused_and_changes_nothing(days, rng):
    X, y = (np.asarray(each, float) for each in readings(rng, days))
    model, stray = sg.SpatioTemporalRegressor().fit(X, y), [[0.5, 0.5, -19_000]]
    before = model.predict(X[:3])
    with pytest.raises(ValueError, match="jump from -19000 to 0"):
        model.partial_fit(stray, y[:1])
    with pytest.raises(ValueError, match="jump from -19000 to 0"):
        model.fit(np.vstack([X, stray]), np.append(y, 0))
    np.testing.assert_array_equal(model.predict(X[:3]), before)


def test_small_batches_settle_the_box_after_as_many_readings(rng):
    (X, y), model = readings(rng, 90), sg.SpatioTemporalRegressor()
    for rows in np.split(np.arange(len(y)), 90):
        model.partial_fit(X.to_numpy()[rows], y[rows])
    with pytest.raises(ValueError, match="bounds"):
        model.partial_fit([[500, 0.5, 3]], [0.0])


def test_months_get_a_cell_each_and_a_step_can_be_given(rng):
    X, y = readings(rng, 150, 20)
    months = X.assign(day=pd.date_range("2000", periods=150, freq="MS")[X["day"]])
    assert np.std(sg.SpatioTemporalRegressor().fit(months, y).predict(months) - y) < 0.12
    assert "cells of 0.5\n" in sg.SpatioTemporalRegressor(step=0.5).fit(X, y).summary()
    assert sg.SpatioTemporalRegressor().fit(X[:1], y[:1]).predict(X[1:2], True)[1] > 1


@pytest.mark.parametrize("rows", [3000, 7200])
def test_the_interval_of_the_field_includes_what_few_splines_cannot_show(rows, rng):
    table = readings(rng)[0][:rows]
    field = np.sin(7 * table["x"] + table["day"] / 9)
    model = sg.SpatioTemporalRegressor(n_splines=3).fit(table, rng.normal(field, 0.3))
    dist = model.predict_dist(table, latent=True)
    assert 0.88 < sg.metrics.coverage(field, dist) < 0.995
    assert np.mean(dist.variance) < np.mean(model.predict_dist(table).variance) - 0.04


def test_detail_that_changes_daily_is_the_fields_too_and_copied_noise_is_not(rng):
    table = readings(rng, days=12, stations=400)[0]
    field = np.sin(30 * table["x"] + rng.uniform(0, 7, 12)[table["day"]])
    model = sg.SpatioTemporalRegressor().fit(table, rng.normal(field, 0.1))
    assert sg.metrics.coverage(field, model.predict_dist(table, latent=True)) > 0.88
    model.fit(pd.concat([table] * 2), np.tile(rng.normal(size=len(table)), 2))
    assert model.lasting_ < 0.3
