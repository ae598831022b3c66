import numpy as np
import pytest
from matplotlib.figure import Figure

import stratagp as sg


@pytest.fixture
def ax():
    return Figure().subplots()


def test_predictions_show_each_row(raw_model, raw_table, ax):
    points = sg.plots.predictions(raw_model, raw_table, raw_table["crop"], ax=ax).collections[1]
    np.testing.assert_allclose(
        points.get_offsets().T, [raw_table["crop"], raw_model.predict(raw_table)]
    )


def test_calibration_shows_the_coverage(raw_model, raw_table, ax):
    curve = (
        sg.plots.calibration(raw_model, raw_table, raw_table["crop"], ax=ax).lines[0].get_ydata()
    )
    assert curve[80] == sg.metrics.coverage(
        raw_table["crop"], raw_model.predict_dist(raw_table), 0.8
    )


def test_effects_follow_the_truth(raw_model, ax):
    dose, mean = sg.plots.effect(raw_model, "dose", ax=ax).lines[0].get_data()
    assert np.std(mean - np.sin(dose / 800)) < 0.08
    clay, loam, sand = (
        sg.plots.effect(raw_model, "Soil Type", ax=Figure().subplots()).lines[0].get_ydata()
    )
    np.testing.assert_allclose([loam - clay, sand - clay], [2, -1], atol=0.2)


def test_names_are_drawn_as_they_are(raw_table, tmp_path):
    X = raw_table.drop(columns="crop").rename(columns={"dose": r"$\oops{$"})
    figure = sg.plots.overview(sg.GPRegressor().fit(X, raw_table["crop"]), X, raw_table["crop"])
    figure.savefig(tmp_path / "overview.png")
    assert len(figure.axes[2].patches) == 4
