import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import stratagp as sg
from stratagp.applications.anomalies.densities import WindowFlow
from stratagp.applications.anomalies.threshold import fit_pareto
from stratagp.parameters import unwrap
from tests.helpers import reloaded


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.7])
def test_the_tail_is_fitted_by_likelihood_also_when_censored(shape, rng):
    y = stats.genpareto(shape, scale=2).rvs(3000, random_state=rng)
    cap = np.quantile(y, 0.9)
    expected = stats.genpareto.fit(
        stats.CensoredData.right_censored(np.minimum(y, cap), y > cap), floc=0
    )
    np.testing.assert_allclose(fit_pareto(np.minimum(y, cap), y <= cap), expected[::2], atol=0.04)


@pytest.mark.parametrize("drift", [None, 100])
def test_false_alarms_come_at_the_stated_risk(drift, rng, tmp_path):
    scores = rng.standard_t(3, 105_000) + (np.arange(105_000) / 1000 if drift else 0)
    model = sg.ExtremeThreshold(1e-3, drift=drift).fit(scores[:5000])
    twin = reloaded(model, tmp_path)
    assert 0.5e-3 < model.predict(scores[5000:]).mean() < 2e-3
    alarms = model.stream(scores[5000:])
    assert 0.7e-3 < alarms.mean() < 1.4e-3
    np.testing.assert_array_equal(
        [twin.stream(each)[0] for each in scores[5000:7000]], alarms[:2000]
    )


def test_a_flood_of_anomalies_leaves_the_threshold_alone(rng):
    model = sg.ExtremeThreshold().fit(rng.normal(size=5000))
    before, scores = model.threshold_, rng.normal(size=2000) + 100 * (np.arange(2000) % 4 == 0)
    assert model.stream(np.append(scores, np.nan))[:-1:4].all() and model.threshold_ < before + 0.6


@pytest.mark.slow
@pytest.mark.parametrize("coupling", [False, True])
def test_a_flow_is_a_density(coupling, rng):
    flow = unwrap(WindowFlow.start(coupling, 2, 1, np.array([0.3, 0.7]), 0))
    flow = jax.tree.map(
        lambda each: each + 0.02 * rng.normal(size=each.shape) * (each.ndim > 1), flow
    )
    grid = np.stack(np.meshgrid(*[np.arange(-14, 14, 0.1)] * 2), axis=-1).reshape(-1, 2)
    np.testing.assert_allclose(
        np.exp(flow.score(grid, np.ones((len(grid), 1)))).sum(axis=0) / 100, [0.3, 0.7], rtol=0.01
    )


def trips(rng, count):
    """Along one bending road that crosses the date line, each recorded at its own pace."""
    found = []
    for trip in range(count):
        seconds = np.cumsum(rng.uniform(4, 7, 100))
        along = 1e-4 * rng.uniform(0.8, 1.2) * seconds
        place = np.column_stack(
            [179.97 + along, 40 + 0.01 * np.sin(100 * along)]
        ) + 5e-5 * rng.normal(size=(100, 2))
        when = pd.Timestamp("2024-05-01") + pd.to_timedelta(seconds, "s")
        found.append(
            pd.DataFrame(
                {
                    "Trip": f"t{trip}",
                    "when": when,
                    "Lon": (place[:, 0] + 180) % 360 - 180,
                    "Lat": place[:, 1],
                }
            )
        )
    return pd.concat(found, ignore_index=True)


@pytest.mark.parametrize(
    "density",
    ["mixture", *(pytest.param(d, marks=pytest.mark.slow) for d in ("lof", "maf", "realnvp"))],
)
def test_a_detour_is_found_and_located(density, rng, tmp_path):
    model = reloaded(sg.AnomalyDetector(6, density=density).fit(trips(rng, 30)), tmp_path)
    new = trips(rng, 6)[:503]
    new.loc[240:260, "Lat"] += 0.005 * np.sin(np.linspace(0, 2 * np.pi, 21)) ** 2
    found = model.score_tracks(new)
    assert found["score"].idxmax() == "t2" and found["windows"]["t5"] == 0
    assert new["when"][230] < found["start"]["t2"] < found["end"]["t2"] < new["when"][270]
    flagged = np.flatnonzero(model.predict(new))
    assert len(flagged) > 10 and np.mean((flagged > 225) & (flagged < 275)) > 0.9
    shuffled = new.sample(frac=1, random_state=0).astype(str)
    np.testing.assert_allclose(
        model.score_rows(shuffled), model.score_rows(new)[shuffled.index], atol=1e-4
    )
    assert (
        len(sg.plots.tracks(model, new, ax=Figure().subplots()).collections[0].get_array()) == 497
    )


@pytest.mark.slow
def test_a_series_is_judged_given_its_past_and_its_classes_are_told_apart(rng):
    def series(rows):
        fast = np.arange(rows) // 150 % 2
        phase = np.cumsum(0.15 + 0.2 * fast)
        values = np.column_stack([np.sin(phase), np.cos(phase)]) + 0.02 * rng.normal(size=(rows, 2))
        return values, np.where(fast, "fast", "slow").astype(object)

    (X, y), (new, labels) = series(2400), series(600)
    y[::2] = None
    model = sg.AnomalyDetector(3).fit(X, y)
    assert np.mean(model.classes_[model.predict_proba(new)[3:].argmax(axis=1)] == labels[3:]) > 0.9
    new[400], new[100, 0] = new[390], np.nan  # An ordinary value at the wrong time.
    assert model.predict(new)[400] and model.predict(new)[:400].sum() <= 4


def test_bad_input_is_named(rng):
    with pytest.raises(ValueError, match="windows of 10 steps"):
        sg.AnomalyDetector().fit(trips(rng, 1))
    with pytest.raises(ValueError, match="above the limit"):
        sg.AnomalyDetector(600).fit(trips(rng, 2))
    with pytest.raises(ValueError, match="no column named 'car'"):
        sg.AnomalyDetector(track="car").fit(trips(rng, 1))


@pytest.mark.parametrize(("noise", "step"), [(0, 1), (1, 50), (1, -50)])
def test_the_level_follows_a_step_within_its_window(noise, step, rng):
    model = sg.ExtremeThreshold(drift=200).fit(noise * rng.normal(size=5000))
    scores = step + noise * rng.normal(size=1000) + 20 * (np.arange(1000) == 300)
    alarms = np.concatenate([model.stream(part) for part in np.split(scores, 100)])
    assert alarms[300] and alarms[200:].sum() < 6


def test_a_missing_row_of_a_series_keeps_its_place(rng):
    wave = np.sin(0.3 * np.arange(1500)) + 0.03 * rng.normal(size=1500)
    model, new = sg.AnomalyDetector(3, density="mixture").fit(wave[:1000]), wave[1000:]
    new[50::50] = np.nan
    assert model.predict(new).sum() < 3


def test_no_row_falls_between_the_steps_of_a_trajectory(rng):
    model, new = sg.AnomalyDetector(6, density="mixture").fit(trips(rng, 30)), trips(rng, 1)
    for row in range(40, 46):
        assert model.predict(new.assign(Lat=new["Lat"] + 0.1 * (new.index == row)))[row]


def test_copies_of_tracks_change_nothing(rng):
    once = trips(rng, 12)
    twice = pd.concat([once, once.assign(Trip=once["Trip"] + " again")])
    found = [sg.AnomalyDetector(6, density="mixture").fit(each) for each in (once, twice)]
    assert found[1].threshold_ == pytest.approx(found[0].threshold_, rel=1e-3)


@pytest.mark.slow
def test_with_a_cycle_an_ordinary_stretch_at_the_wrong_time_is_odd(rng):
    def days(count):
        hour = np.arange(24 * count)
        load = (hour % 24 > 11) + 0.05 * rng.normal(size=len(hour))
        return pd.DataFrame({"time": hour, "load": load})

    model, new = sg.AnomalyDetector(2, cycle=24).fit(days(60)), days(3)
    new.loc[24:35, "load"] += 1  # It stays on through one night.
    scores = model.score_rows(new)
    assert scores[27:33].min() > np.nanmax(scores[38:]) and model.predict(new)[27:33].all()
