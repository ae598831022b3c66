import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.signal import lfilter

import stratagp as sg


@pytest.fixture
def table(rng):
    u = rng.normal(size=(120, 2)).round(3)
    y = lfilter([0, 1], [1, -0.7], u @ [1, 0.5]) + 0.05 * rng.normal(size=120)
    return pd.DataFrame({"t": np.arange(120) / 2, "a": u[:, 0], "b": u[:, 1], "y": y.round(3)})


@pytest.fixture
def run(command, table):
    table.to_csv("plant.csv", index=False)
    return command


@pytest.mark.slow
def test_identify_and_simulate_equal_the_estimator(run, table):
    table[::-1].to_csv("newest_first.csv", index=False, sep=";", decimal=",")
    done = run("identify newest_first.csv --inputs A b --outputs y --time t --model narx --lags 1")
    assert not done.error and "Saved newest_first.sgp" in done.out
    model = sg.NARX(1).fit(table[["a", "b"]], table["y"])
    result = run("simulate newest_first.sgp plant.csv --keep t --plot band.png")
    found, dist = pd.read_csv(io.StringIO(result.out)), model.simulate(table, table["y"][:10])
    assert list(found) == ["t", "step", "mean", "std", "lower", "upper"]
    np.testing.assert_allclose(found.T[:4], [table["t"][10:], range(10, 120), dist.mean, dist.std])
    assert "y: RMSE" in result.err and imread("band.png").std() > 0.02

    table.drop(columns="y").assign(trial=np.arange(120) // 60).to_csv("inputs.csv", index=False)
    found = pd.read_csv(io.StringIO(run("simulate newest_first.sgp inputs.csv --record trial").out))
    np.testing.assert_allclose(found["mean"][60:], model.simulate(table[60:]).mean)
    found = pd.read_csv(io.StringIO(run("simulate newest_first.sgp plant.csv --ahead 2").out))
    np.testing.assert_allclose(found["mean"], model.predict_ahead(table, table["y"], 2).mean)
    assert "no column named 'y'" in run("simulate newest_first.sgp inputs.csv --initial 5").error
    table.mask(table["t"] == 2).to_csv("dropout.csv", index=False)
    assert "Row 6 holds no step" in run("simulate newest_first.sgp dropout.csv").err
    assert "stratagp simulate" in run("predict newest_first.sgp plant.csv").error
    assert "exists" in run("identify newest_first.csv --outputs y").error


@pytest.mark.slow
def test_a_series_without_inputs(run, table):
    assert not run("identify plant.csv --outputs y --model narx --lags 1 -o series.sgp").error
    found = pd.read_csv(io.StringIO(run("simulate series.sgp plant.csv --steps 5").out))
    assert list(found["step"]) == list(range(120, 125))
    np.testing.assert_allclose(found["mean"], sg.load("series.sgp").forecast(5).mean)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(index=7), "--inputs a --time t", "'t', row 9: '4.0' is not one step"),
        (lambda t: t.assign(a=t["a"].drop(index=3)), "--inputs a,b", "'a' is missing.* row 5"),
        (lambda t: t, "--inputs y", "both an input and an output"),
        (lambda t: t, "--inputs c", "no column named 'c'"),
        (lambda t: t, "--model narx --robust", "needs --model recurrent"),
        (lambda t: t[["y"]].mask(t[["y"]] == t["y"][4]), "", "row 6 is empty"),
    ],
)
def test_identify_names_what_is_wrong(run, table, change, options, message):
    change(table).to_csv("bad.csv", index=False)
    assert re.search(message, run(f"identify bad.csv --outputs y {options}").error)
