import numpy as np
import pandas as pd
import polars as pl
import pytest

import stratagp as sg
from tests.helpers import smooth_problem


def fit(table):
    return sg.GPRegressor().fit(table.drop(columns="crop"), table["crop"])


def test_every_kind_of_column_is_learned_from(raw_model, raw_table):
    assert [column.kind for column in raw_model.encoder_.columns] == [
        "number",
        "category",
        "boolean",
        "date",
    ]
    assert sg.metrics.rmse(raw_table["crop"], raw_model.leave_one_out()) < 0.15
    assert list(raw_model.feature_names_in_) == list(raw_table.columns[:-1])


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda table: table.astype(str),
        lambda table: table.convert_dtypes(),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.iloc[:, ::-1].rename(
            columns=lambda name: name.upper().replace(" ", "_")
        ),
        lambda table: table.drop(columns="crop").to_numpy(),
        lambda table: table.assign(
            sown=table["sown"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
        ),
        lambda table: table.assign(sown=table["sown"].dt.date),
        lambda table: table.astype({"soil type": "category", "watered": int}),
    ],
)
def test_other_forms_of_the_same_table_predict_the_same(convert, raw_model, raw_table):
    np.testing.assert_array_equal(
        raw_model.predict(convert(raw_table)), raw_model.predict(raw_table)
    )


@pytest.mark.parametrize(
    "change",
    [
        {"soil type": "peat"},
        {"soil type": None},
        {"dose": np.nan},
        {"sown": pd.NaT},
        {"watered": None},
    ],
)
def test_unknown_cells_widen_the_interval(change, raw_model, raw_table):
    widened, usual = (
        raw_model.predict_dist(each).std for each in (raw_table.assign(**change), raw_table)
    )
    assert (widened > 2 * usual).all()
    assert raw_model.outside_range(raw_table.assign(**change)).all() == ("peat" in change.values())


def test_missing_inputs_leave_both_kinds_of_row_calibrated(rng):
    X, y = smooth_problem(2250)
    X[rng.random(2250) < 0.2, 0] = np.nan
    low, high = sg.GPRegressor().fit(X[:250], y[:250]).predict_dist(X[250:]).interval()
    inside, incomplete = (low < y[250:]) & (y[250:] < high), np.isnan(X[250:, 0])
    assert 0.91 < inside[~incomplete].mean() < 0.98
    assert inside[incomplete].mean() > 0.92
    assert np.median((high - low)[~incomplete]) < 0.5


@pytest.mark.parametrize(
    "extra",
    [
        {"id": np.arange(120)},
        {"SampleID": 7 * np.arange(120) + 1000},
        {"Unnamed: 0": np.arange(120)},
        {"code": [f"A{n:05}" for n in range(120)]},
        {"comment": np.nan},
    ],
)
def test_identifiers_and_empty_columns_are_not_learned_from(extra, raw_model, raw_table):
    model = fit(raw_table.assign(**extra))
    np.testing.assert_array_equal(model.predict(raw_table), raw_model.predict(raw_table))
    assert f"Column {next(iter(extra))!r}" in model.summary()


def test_a_counter_that_is_not_named_as_an_identifier_is_an_input():
    table = pd.DataFrame({"year": np.arange(1990, 2020), "humid": np.arange(30)[::-1]})
    assert len(sg.GPRegressor().fit(table, np.sin(table["year"] / 3)).encoder_.used) == 2


def test_repeated_identifiers_are_labels_and_not_amounts(raw_table):
    column = fit(raw_table.assign(field_id=np.arange(120) % 3)).encoder_.columns[-1]
    assert (column.kind, column.levels) == ("category", ("0", "1", "2"))


def test_one_stray_word_is_an_error_and_not_a_category(raw_table):
    table = raw_table.astype({"dose": object})
    table.loc[17, "dose"] = "spilt"
    with pytest.raises(ValueError, match="column 'dose', row 17: 'spilt' is not a number"):
        fit(table)


def test_missing_and_ambiguous_columns(raw_model, raw_table):
    with pytest.raises(ValueError, match="no column named 'dose'"):
        raw_model.predict(raw_table.drop(columns="dose"))
    with pytest.raises(ValueError, match="ambiguous"):
        raw_model.predict(raw_table.rename(columns={"dose": "Dose"}).assign(DOSE=0))


def test_another_unit_than_in_training_is_refused(raw_table):
    def in_unit(unit):
        return raw_table.assign(dose=raw_table["dose"].astype(str) + unit)

    with pytest.raises(ValueError, match="is not in 'mg'"):
        fit(in_unit(" mg")).predict(in_unit(" g"))


def test_too_many_inputs_are_refused():
    with pytest.raises(ValueError, match="limit of 2000"):
        sg.GPRegressor().fit(np.ones((3, 2001)), np.ones(3))


@pytest.mark.parametrize("gaps", [0, 2])
def test_a_gap_averages_over_the_column_and_is_not_its_mean_value(gaps, rng):
    X = rng.uniform(-1, 1, size=(650, 2))
    y = 3 * np.exp(-8 * X[:, 0] ** 2) + X[:, 1] + 0.05 * rng.normal(size=650)
    X[150 - gaps :, 0] = np.nan
    dist = sg.GPRegressor().fit(X[:150], y[:150]).predict_dist(X[150:])
    assert abs(np.mean(dist.mean - y[150:])) < 0.4
    assert sg.metrics.coverage(y[150:], dist) > 0.92


def test_a_gap_does_not_change_the_columns_that_a_users_kernel_sees():
    X, y = smooth_problem(150)
    X[0, 0] = np.nan
    assert sg.GPRegressor(sg.kernels.RBF([1.0, 2.0])).fit(X, y).kernel_.lengthscale.shape == (2,)


def test_targets_are_matched_by_name_and_new_categories_need_a_new_fit(raw_table):
    X, Y = (
        raw_table.drop(columns="crop"),
        pd.DataFrame({"u": raw_table["crop"], "v": 100 - raw_table["crop"]}),
    )
    model = sg.GPRegressor().fit(X[:110], Y[:110]).update(X[110:], Y[["v", "u"]][110:])
    assert sg.metrics.rmse(Y[["v", "u"]], model.predict_dist(X)) < 0.15
    with pytest.raises(ValueError, match="'soil type' has a new category"):
        model.update(X.assign(**{"soil type": "peat"}), Y)
