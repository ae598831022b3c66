from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stratagp as sg
from stratagp.decisions import candidates, search
from stratagp.decisions.drift import Drift
from stratagp.decisions.periods import find_periods
from stratagp.decisions.stacking import Targets
from stratagp.decisions.validation import Validation, places, time_column, units
from stratagp.estimators.encoding import Encoder
from tests.helpers import smooth_problem

slow = pytest.mark.slow


@given(st.integers(0, 1000), st.sampled_from([60, 4000]))
def test_duplicates_and_groups_stay_in_one_fold(seed, rows):
    rng = np.random.default_rng(seed)
    X, groups = rng.integers(0, 8 * rows, (rows, 1)) * 1.0, rng.integers(0, rows, rows)
    folds = Validation.of(places(units(X, np.arange(rows), groups), None, seed), False)
    assert folds.held
    for seen, held in zip(folds.given, folds.held, strict=True):
        assert not np.isin(X[held], X[seen]).any() and not np.isin(groups[held], groups[seen]).any()


@pytest.mark.parametrize("seed", range(4))
def test_one_dominant_group_leaves_the_other_to_hold_out(seed):
    assert len(Validation.of(places(np.repeat([0, 1], [57, 3]), None, seed), False).held) == 2


def test_a_series_is_judged_on_its_future(rng):
    time = rng.integers(0, 100, 300) * 1.0
    folds = Validation.of(places(units(np.c_[time, rng.random(300)]), time, 0), True)
    assert len(folds.held) == 3 and time[folds.learning].max() < time[folds.rows].min()
    for seen, held in zip(folds.given, folds.held, strict=True):
        assert time[seen].max() < time[held].min()


def test_what_counts_as_a_series(rng):
    def found(**columns):
        return time_column(*Encoder.learn(pd.DataFrame(columns), np.ones(50, bool), False))

    noise, days = rng.normal(size=50), pd.date_range("2020-01-01", periods=50)
    assert found(a=noise, when=days) == 1 and found(year=np.arange(50) // 2, a=noise) == 0
    assert found(x=np.arange(50.0)) == 0
    assert found(x=np.sort(noise)) is None and found(a=noise, born=rng.permutation(days)) is None


@pytest.mark.parametrize("seed", range(5))
def test_periods_are_found_and_not_invented(seed):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 1500, 1200))
    waves = np.sin(2 * np.pi * t / 7) ** 3 + 0.7 * np.sin(2 * np.pi * t / 100) + t / 300
    assert sorted(find_periods(t, waves + 0.3 * rng.normal(size=1200))) == [
        7,
        pytest.approx(100, 0.01),
    ]
    assert not find_periods(t, rng.normal(size=1200))
    assert not find_periods(t, rng.normal(size=1200).cumsum())


@given(st.integers(20, 10**6), st.integers(1, 200), st.floats(1, 1000))
def test_a_plan_stays_within_its_budget(rows, columns, budget):
    shape = candidates.Shape(rows, columns, 10 if rows <= 3000 else 1, False)
    planned = candidates.plan(shape, budget)[0]
    assert len(planned) == 1 or sum(each.cost(shape) for each in planned) < budget


def test_tied_targets_are_scored_by_their_bins(rng):
    whole, real = rng.integers(3, 9, 500) * 1.0, rng.normal(size=500)
    assert Targets.of(whole, whole, whole).step == 1 and Targets.of(real, whole, real).step is None


def only(monkeypatch, *words):
    """Keeps the tests short, and the clock out of them."""
    monkeypatch.setattr(search, "OVERRUN", 100)
    for name in ("_for_few_rows", "_for_many_rows"):
        offer = getattr(candidates, name)
        kept = lambda shape, offer=offer: (c for c in offer(shape) if c.words.startswith(words))  # noqa: E731
        monkeypatch.setattr(candidates, name, kept)


@slow
def test_a_skewed_target_gets_a_warp_and_consistent_answers(monkeypatch, tmp_path):
    only(monkeypatch, "a smooth", "a warped")
    X, y = smooth_problem(1200, noise=0.4)
    X, y, new, actual = X[:200], np.exp(y[:200]), X[200:], np.exp(y[200:])
    model, plain = sg.AutoRegressor().fit(X, y), sg.GPRegressor().fit(X, y)
    found, usual = (sg.metrics.scores(actual, each.predict_dist(new)) for each in (model, plain))
    assert found["log_likelihood"] > usual["log_likelihood"] + 0.3
    assert found["rmse"] < 1.03 * usual["rmse"] and 0.92 < found["coverage"] < 0.98
    assert "a warped target" in model.summary() and model.trials_["share"].sum() == pytest.approx(1)

    dist, draws = model.predict_dist(new[:3]), model.sample(new[:3], 1000)
    np.testing.assert_allclose(dist.cdf(dist.quantile(0.2)), 0.2)
    np.testing.assert_allclose(np.median(draws, axis=0), dist.quantile(0.5), rtol=0.08)
    np.testing.assert_allclose(np.diag(model.predict_cov(new[:3])), dist.variance)
    assert (model.predict_dist(new[:3], latent=True).std < dist.std).all()
    sg.save(model, tmp_path / "m.sgp")
    np.testing.assert_array_equal(sg.load(tmp_path / "m.sgp").predict(new[:3]), dist.mean)
    np.testing.assert_array_equal(sg.AutoRegressor().fit(X, y).predict(new[:3]), dist.mean)


@slow
def test_intervals_hold_whole_number_ratings(monkeypatch):
    only(monkeypatch, "a smooth", "a warped")
    X, y = smooth_problem(1300, noise=0.3)
    y = np.round(5 + 0.6 * y)
    dist = sg.AutoRegressor().fit(X[:300], y[:300]).predict_dist(X[300:])
    assert sg.metrics.coverage(y[300:], dist) > 0.93


@slow
def test_a_seasonal_series_is_forecast(monkeypatch, rng):
    only(monkeypatch, "a smooth", "a trend")
    days = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=160)})
    y = np.arange(160) / 40 + (days["day"].dt.day_of_week >= 5) + 0.1 * rng.normal(size=160)
    model = sg.AutoRegressor().fit(days[:130], y[:130])
    assert "seasons of period 7" in model.summary() and "forecast" in model.summary()
    assert sg.metrics.rmse(y[130:], model.predict_dist(days[130:])) < 0.16


@slow
def test_groups_keep_intervals_honest_for_new_groups(monkeypatch, rng):
    only(monkeypatch, "a smooth")
    groups = np.repeat(np.arange(400), 5)
    X = rng.normal(size=(400, 2))[groups] + 0.003 * rng.normal(size=(2000, 2))
    y = X[:, 0] + rng.normal(size=400)[groups] + 0.05 * rng.normal(size=2000)
    model = sg.AutoRegressor().fit(X[:750], y[:750], groups=groups[:750])
    assert model.trials_["rmse"].iloc[-1] > 0.7
    assert sg.metrics.coverage(y[750:], model.predict_dist(X[750:])) > 0.9


@slow
def test_the_clock_is_a_reported_safety_stop(monkeypatch):
    monkeypatch.setattr(search, "OVERRUN", 1e-9)
    model = sg.AutoRegressor().fit(*smooth_problem(60))
    assert model.clock_acted_ and "The clock stopped" in " ".join(model.summary().split())
    assert len(model.trials_) == 2 and model.score(*smooth_problem(99, seed=1)) > 0.9


@slow
def test_many_rows_are_held_out_once_and_then_used(monkeypatch):
    only(monkeypatch, "near rows, smooth", "near rows after")
    X, y = smooth_problem(4500, 3)
    model = sg.AutoRegressor().fit(X[:3500], y[:3500])
    assert all(len(each.posterior.rows.data) == 3500 for each in model.fits_[0].members)
    assert sg.metrics.rmse(y[3500:], model.predict_dist(X[3500:])) < 0.11


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"time_budget": 0}, None, "positive number"),
        ({"time": "when"}, None, "no column named 'when'"),
        ({}, [1, 2], "groups has shape"),
        ({}, np.ones(30), "link all rows"),
    ],
)
def test_refusals_name_the_cause(settings, groups, message):
    with pytest.raises(ValueError, match=message):
        sg.AutoRegressor(**settings).fit(*smooth_problem(30), groups=groups)


def test_the_drift_is_the_spread_of_the_held_out_slopes():
    time = np.arange(100.0)[:, None]
    validation = Validation.of(time[:, 0] / 100 + 0.005, True)
    errors = np.outer([0.3, -0.3, 0.3], np.arange(1, 11)).ravel()
    drift = Drift.of(sg.Data.of(time, time), 0, validation, errors)
    variances = drift.floors(np.array([[50], [104], [139]]))[0]
    np.testing.assert_allclose(variances**0.5, 0.3 * 3.182 / 1.96 * np.array([0, 5, 20]), 1e-3)


@pytest.mark.slow
def test_a_forecast_allows_for_a_trend_that_was_off_before(real_data, monkeypatch):
    monkeypatch.setattr(search, "OVERRUN", 100)
    table = pd.read_csv(real_data / "series" / "co2_monthly.csv")
    model = sg.AutoRegressor(time_budget=22).fit(table[["t"]][:240], table["co2"][:240])
    dist = model.predict_dist(table[["t"]][240:288])
    assert sg.metrics.coverage(table["co2"][240:288], dist) > 0.9
    assert dist.std[0] < 1 < dist.std[-1] < 5


@pytest.mark.slow
def test_widening_spares_a_skewed_mean_and_rows_without_a_time_do_no_harm(rng, monkeypatch):
    monkeypatch.setattr(search, "OVERRUN", 100)
    t = np.arange(90.0)
    y, far = np.exp(1.5 * np.sin(t / 4) + 0.03 * t + 0.4 * rng.normal(size=90)), [[100.0], [500.0]]
    model = sg.AutoRegressor(30).fit(t[:, None], y)
    widened, model.fits_ = model.predict(far), (replace(model.fits_[0], drift=None),)
    np.testing.assert_allclose(widened, model.predict(far), rtol=0.05)
    y, gaps = 0.002 * t**2 + np.sin(t / 3) + 0.1 * rng.normal(size=90), np.isin(t, [5, 70, 85])
    model = sg.AutoRegressor(6, time=0).fit(np.where(gaps, np.nan, t)[:, None], y)
    assert np.median(model.predict_dist(t[:, None]).std) < 0.3
