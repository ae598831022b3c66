import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import stratagp as sg

WIND, RNG = stats.weibull_min(2, scale=8), np.random.default_rng(0)


def curve(v):
    return 2000 * np.clip((v**3 - 27) / (12**3 - 27), 0, 1)


SPEED = WIND.rvs(1500, random_state=RNG)
STOPPED = RNG.random(1500) < 0.04
POWER = curve(SPEED) * (1 + 0.05 * RNG.normal(size=1500) * np.where(SPEED < 12, 1, 0.1)) * ~STOPPED


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("curve") / "curve.sgp"
    speed = pd.Series(np.where(np.arange(1500) == 3, np.nan, SPEED), name="wind")
    sg.save(sg.PowerCurve().fit(speed, POWER), path)
    return sg.load(path)


def test_follows_the_curve_despite_stops(model):
    speeds = np.linspace(0.5, 18, 100)
    assert np.mean(np.abs(model.predict(speeds) - curve(speeds))) < 12
    assert model.rated_ == pytest.approx(2000, rel=0.02)
    calm, steep = model.predict([1.0, 10.0], return_std=True)[1]
    assert calm < 10 < steep


def test_intervals_hold_the_stops_unless_asked_not_to(model):
    windy = SPEED > 5
    assert model.predict_dist(SPEED[windy][:200]).cdf(0).mean() == pytest.approx(0.04, abs=0.01)
    for faults, covered in [(True, 1), (False, 0)]:
        low, high = model.predict_dist(SPEED[windy & STOPPED], faults=faults).interval(0.95)
        assert np.mean((low <= 0) & (high >= 0)) == pytest.approx(covered, abs=0.1)


def test_flags_the_stops_and_little_else(model):
    flagged = model.underperforming(SPEED, POWER)
    assert flagged[STOPPED & (SPEED > 5)].mean() > 0.95
    assert flagged[~STOPPED].mean() < 0.01
    assert not model.underperforming([np.nan, 10.0], [0.0, np.nan]).any()


@pytest.mark.parametrize(
    ("settings", "share"), [({}, 0.96), ({"losses": False, "cut_out": 15}, 1.0)]
)
def test_expected_energy(model, settings, share):
    top = settings.get("cut_out", 40)
    truth = (
        share * 8760 * integrate.quad(lambda v: curve(v) * WIND.pdf(v), 0, top, points=[3, 12])[0]
    )
    energy = model.expected_energy(WIND, **settings)
    assert abs(energy.mean[0] - truth) < 3 * energy.std[0] < 0.04 * truth


def test_fault_codes_and_long_stops_leave_the_curve_alone():
    speed, power, idle = SPEED.copy(), POWER.copy(), np.arange(1500) > 950
    power[idle], speed[:2], power[2:4] = 0, (9999, -999), (65535, -9999)
    model = sg.PowerCurve().fit(speed, power)
    assert model.implausible_ == 4
    assert model.rated_ == pytest.approx(2000, rel=0.02)
    assert model.efficiency_ == pytest.approx(power[4:].sum() / curve(SPEED[4:]).sum(), abs=0.01)
    assert model.underperforming(speed, power)[idle & (SPEED > 5)].mean() > 0.95
    assert model.predict_dist([40.0], faults=False).std < 4000


def test_bad_records_are_named():
    with pytest.raises(ValueError, match="no record has both"):
        sg.PowerCurve().fit([1.0, -999.0], [0.0, 5.0])
    with pytest.raises(ValueError, match="one column of speeds"):
        sg.PowerCurve().fit(np.ones((5, 2)), np.ones(5))
