import datetime
import pickle
import re
import signal

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer

import stratagp as sg
from benchmarks.latent_data import manifold, neighbour_errors, oil, two_views
from stratagp.estimators.latent.timeline import Timeline, follow
from stratagp.layers import Normals
from stratagp.parameters import stacked

slow = pytest.mark.slow
SMALL = {"n_inducing": 20, "max_iter": 150}
Y, NEW = np.split(manifold(0, rows=352, width=2, outputs=8, noise=0.05), [96])
HIDDEN = np.random.default_rng(0).random(NEW.shape) < 0.3


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def round_trip(model, **more):
    return rmse(model.inverse_transform(model.transform(NEW, **more), **more) - NEW)


@pytest.fixture(scope="module")
def model():
    return sg.GPLVM(4, **SMALL).fit(Y)


def test_the_dimensions_are_found_sorted_and_beat_pca(model):
    assert model.n_active_ == 2
    assert (np.diff(model.relevance_) <= 0).all()
    assert round_trip(model) < 0.6 * round_trip(PCA(2).fit(Y))
    mean, std = model.transform(Y, return_std=True)
    np.testing.assert_allclose(mean, model.embedding_, atol=0.03)
    np.testing.assert_allclose(std, model.embedding_std_, rtol=0.1)
    assert std[:, :2].max() < 0.3 < std[:, 2:].min()


def test_imputation_keeps_given_values_beats_neighbours_and_is_calibrated(model):
    gaps = np.where(HIDDEN, np.nan, NEW)
    filled, std = model.impute(gaps, return_std=True)
    np.testing.assert_array_equal(filled[~HIDDEN], NEW[~HIDDEN])
    assert not std[~HIDDEN].any()
    assert rmse(filled - NEW) < 0.7 * rmse(KNNImputer().fit(Y).transform(gaps) - NEW)
    assert 0.9 < np.mean((np.abs(filled - NEW) < 1.96 * std)[HIDDEN]) < 0.995
    np.testing.assert_allclose(model.impute(gaps[5:9]), filled[5:9], atol=1e-6)


def test_units_change_nothing_else(model):
    factors = np.geomspace(1e-6, 1e9, 8)
    other = sg.GPLVM(4, **SMALL).fit((Y + 100) * factors)
    np.testing.assert_allclose(
        other.inverse_transform(other.embedding_) / factors - 100,
        model.inverse_transform(model.embedding_),
        atol=0.03,
    )
    assert other.objective_ + len(Y) * np.log(factors).sum() == pytest.approx(
        model.objective_, abs=2
    )


def test_odd_rows_score_low_and_empty_ones_get_the_prior(model):
    odd = np.random.default_rng(0).permuted(NEW, axis=0)
    assert np.median(model.score_samples(odd)) < np.quantile(model.score_samples(NEW), 0.05)
    np.testing.assert_array_equal(
        model.transform(np.full((1, 8), np.nan), True), [[[0] * 4], [[1] * 4]]
    )
    assert np.isfinite(model.transform(np.full((1, 8), 1e30))).all()


@pytest.mark.parametrize(
    ("estimator", "given", "message"),
    [
        (sg.GPLVM(0), Y, "n_components"),
        (sg.GPLVM(rule="exact"), Y, "rule must be"),
        (sg.GPLVM(kernel="rbf"), Y, "kernel must be"),
        (sg.GPLVM(bayesian=False, recognition=True), Y, "needs bayesian"),
        (sg.GPLVM(), Y[:1], "2 rows"),
        (sg.DeepGPLVM(depth="deep"), Y, "depth"),
        (sg.MRD(), Y, "list of tables"),
        (sg.MRD(), [Y, NEW], "same rows"),
    ],
)
def test_bad_settings_and_data_are_refused(estimator, given, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(given)


@slow
@pytest.mark.parametrize(
    "settings",
    [
        {"bayesian": False},
        {"kernel": sg.kernels.Matern32()},
        {"kernel": sg.kernels.RBF() + sg.kernels.Linear()},
        {"method": "minibatch"},
        {"recognition": True},
    ],
    ids=str,
)
def test_every_form_learns_from_rows_with_gaps_and_is_saved(settings, tmp_path):
    gaps = np.where(np.random.default_rng(1).random(Y.shape) < 0.1, np.nan, Y)
    model = sg.GPLVM(2, n_inducing=20, max_iter=400, **settings).fit(gaps)
    assert round_trip(model) < 0.7 * round_trip(PCA(2).fit(Y))
    assert np.median(np.abs(model.impute(gaps) - Y)[np.isnan(gaps)]) < 0.1
    sg.save(model, tmp_path / "model.sgp")
    np.testing.assert_array_equal(
        sg.load(tmp_path / "model.sgp").transform(NEW), model.transform(NEW)
    )


@slow
def test_a_raw_frame_is_filled_in_its_own_types(raw_table):
    whole = raw_table.assign(
        sample_id=range(120), fixed=7.5, size=raw_table["crop"].round().astype("Int64")
    )
    whole = whole.astype({"watered": "boolean", "soil type": "category"})
    gaps = whole.copy()
    for at, name in enumerate(whole.columns.drop("sample_id")):
        gaps.loc[at::15, name] = None
    model = sg.GPLVM(**SMALL).fit(gaps)
    filled, std = model.impute(gaps.iloc[:, ::-1], return_std=True)
    pd.testing.assert_frame_equal(filled[gaps.columns].mask(gaps.isna()), gaps)
    assert filled.notna().all(axis=None) and (filled["fixed"] == 7.5).all()
    assert rmse(filled["crop"] - whole["crop"]) < 0.15 and std["crop"].gt(0).equals(
        gaps["crop"].isna()
    )
    assert set(model.sample(50)["soil type"]) == {"clay", "loam", "sand"}
    assert "'sample_id' identifies rows" in model.summary()


@slow
@pytest.mark.parametrize("settings", [{}, {"recognition": True}], ids=str)
def test_a_deep_model_prunes_and_decodes_and_draws_from_each_layer(settings):
    model = sg.DeepGPLVM(4, n_inducing=20, max_iter=300, **settings).fit(Y)
    assert model.depth_ == 2 and model.widths_[1] == 2
    assert round_trip(model, layer=1) < 0.6 * round_trip(PCA(2).fit(Y))
    assert rmse((model.impute(np.where(HIDDEN, np.nan, NEW)) - NEW)[HIDDEN]) < 0.4
    for layer in (0, 1):
        np.testing.assert_allclose(
            model.sample(2000, layer=layer).std(axis=0), Y.std(axis=0), rtol=0.3
        )
    with pytest.raises(ValueError, match="layer must be from 0"):
        model.transform(NEW, layer=2)


@slow
def test_no_layer_is_added_to_data_that_have_one():
    model = sg.DeepGPLVM(4, depth="auto", n_inducing=20).fit(Y)
    assert model.widths_ == [2] and len(model.depth_gains_) == 2


@slow
def test_views_are_split_predicted_and_aligned():
    first, second = two_views(0, rows=180, outputs=10)
    model = sg.MRD(6, n_inducing=40).fit([first[:150], second[:150]])
    assert [len(each) for each in (model.shared_, *model.private_)] == [2, 1, 1]
    (same, mean), (_, std) = model.predict([first[150:], None], return_std=True)
    np.testing.assert_array_equal(same, first[150:])
    assert (
        rmse(mean - second[150:]) < 0.8 and np.mean(np.abs(mean - second[150:]) < 1.96 * std) > 0.88
    )
    order = np.random.default_rng(0).permutation(30)
    for method in ("optimal", "greedy"):
        assert (
            np.mean(
                order[model.align(first[150:], second[150:][order], method=method)] == range(30)
            )
            > 0.5
        )
    assert sorted(model.align(first[150:153], second[150:152])) == [-1, 0, 1]
    legend = sg.plots.latent_overview(model).axes[1].get_legend()
    assert {text.get_text() for text in legend.get_texts()} == {"view 0", "view 1", "shared"}


def waves(time, seed=0):
    circle = np.column_stack([np.sin(time / 4), np.cos(time / 4)])
    clean = np.tanh(circle @ np.random.default_rng(0).normal(size=(2, 6)) + 0.5)
    return clean + 0.03 * np.random.default_rng(seed).normal(size=clean.shape)


@slow
def test_deep_views_in_time_predict_each_other():
    time, later = np.arange(96.0), 7 + np.arange(40.0)
    model = sg.MRD(3, depth=2, **SMALL).fit(np.hsplit(waves(time), [4]), sequence=time // 48)
    model, (given, wanted) = pickle.loads(pickle.dumps(model)), np.hsplit(waves(later, 1), [4])
    assert rmse(model.predict([given, None])[1] - wanted) < 0.3 * wanted.std(axis=0).mean()


@slow
def test_periodic_motion_is_continued_whatever_the_order_of_the_rows(rng):
    time, later = rng.permutation(100).astype(float), np.arange(200.0, 240)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.append(time, later), "D")
    model = sg.DynamicalGPLVM(2, dynamics=sg.kernels.Periodic(), **SMALL).fit(
        waves(time), time=days[:100]
    )
    assert model.dynamics_[0].period == pytest.approx(8 * np.pi, rel=0.01)
    assert rmse(model.generate(days[100:]) - waves(later, 1)) < 0.1


@slow
def test_missing_frames_of_several_sequences_are_filled():
    clean = np.vstack([waves(np.arange(50.0)), waves(11 + np.arange(40.0), 1)])
    gaps, sequence = clean.copy(), np.repeat(["walk", "run"], [50, 40])
    gaps[20:24], gaps[60:80, :2] = np.nan, np.nan
    model = sg.DynamicalGPLVM(3, **SMALL).fit(gaps, sequence=sequence)
    assert rmse((model.impute(gaps, sequence=sequence) - clean)[np.isnan(gaps)]) < 0.1
    np.testing.assert_allclose(
        model.transform(gaps, sequence=sequence), model.embedding_, atol=0.15
    )
    mean, std = model.generate([21.0, 500], True, sequence="walk")
    assert rmse(mean[0] - clean[21]) < 0.1 and std[1].mean() > 3 * std[0].mean()
    with pytest.raises(ValueError, match="'hop' is none of"):
        model.generate([1.0], sequence="hop")


@slow
def test_unlabelled_oil_rows_cut_the_error(real_data):
    (X, labels), (test, truth) = oil(), oil("oil_test")
    few = np.concatenate([np.flatnonzero(labels == each)[:5] for each in range(3)])
    model = sg.SemiSupervisedClassifier().fit(X, np.where(np.isin(range(1000), few), labels, -1))
    assert (
        1 - model.score(test, truth)
        < (1 - sg.GPClassifier().fit(X[few], labels[few]).score(test, truth)) * 2 / 3
    )
    assert neighbour_errors(model.latent_.embedding_[:, :2], labels) < 20


@slow
def test_polars_parquet_and_array_cells_keep_their_types_and_labels_their_spelling(tmp_path):
    import polars as pl

    def column(values, kind):
        return pl.Series([None, *values[1:]], dtype=kind)

    town = np.where(Y[:, 0] > 0, "New York", "Oslo").tolist()
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(int(50 + 10 * y)) for y in Y[:, 1]]
    table = pl.DataFrame(
        {
            "count": column((40 + 10 * Y[:, 2]).astype(int).tolist(), pl.UInt8),
            "big": column([2**60 + 999_999 * n + 1 for n in range(96)], pl.Int64),
            "town": column(town, pl.Enum(["Oslo", "New York"])),
            "day": column(days, pl.Date),
            "price": column([f"${20 + y:.2f}" for y in Y[:, 3]], pl.String),
            "x": Y[:, 4].astype("float32"),
        }
    )
    model = sg.GPLVM(2, n_inducing=8, max_iter=60).fit(table)
    filled = model.impute(table)
    assert filled.schema == table.schema and filled[1:].equals(table[1:])
    assert None not in filled.row(0) and re.fullmatch(r"\$\d+\.\d+", filled["price"][0])
    assert model.impute(table[:1].to_pandas())["town"][0] in town
    table.write_parquet(tmp_path / "table.parquet")
    assert (
        sg.read_table(tmp_path / "table.parquet")["big"].tolist()[1:] == table["big"].to_list()[1:]
    )


def test_arrays_keep_their_type(model):
    gaps = np.where(HIDDEN, np.nan, NEW).astype("float32")[:9]
    assert model.impute(gaps).dtype == "float32"
    assert model.impute(np.ones((2, 8), int)).dtype == int


@pytest.mark.usefixtures("float64")
def test_a_path_reads_nearby_frames_whatever_else_is_asked_and_ties_keep_their_own_noise():
    kernels = stacked([sg.kernels.Matern32(40.0, 1.0) + sg.kernels.White(0.01)])
    known = np.arange(1200.0) // 2
    sites = Normals(
        np.sin(known / 20)[:, None] + np.resize([0.1, -0.1], (1200, 1)), np.full((1200, 1), 1e-6)
    )
    wanted, same = np.array([601.0, 3, 300, 300]), np.array([-1, -1, 600, 601])
    found = follow(kernels, known, sites, wanted, same).mean[:, 0]
    np.testing.assert_allclose(found[:2], np.sin(wanted[:2] / 20), atol=0.05)
    np.testing.assert_allclose(found[2:], sites.mean[600:602, 0], atol=1e-3)
    assert Timeline.of(3, None, ["RunA", "Runa", "n/a"]).labels == ("RunA", "Runa", "n/a")


@slow
def test_ctrl_c_between_stages_keeps_the_fit_and_minus_one_is_no_class(monkeypatch, request):
    # A job that a shell starts in the background ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def pruned(learned):
        signal.raise_signal(signal.SIGINT)
        monkeypatch.undo()
        return learned

    monkeypatch.setattr("stratagp.estimators.latent.fitting.pruned", pruned)
    with pytest.warns(UserWarning, match="interrupted"):
        model = sg.DeepGPLVM(2, depth=1, n_inducing=8, max_iter=60).fit(Y)
    assert round_trip(model) < 0.5
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    labels = np.where(Y[:, 0] > 0, "up", "down").astype(object)
    labels[20:] = -1
    classifier = sg.SemiSupervisedClassifier(2, n_inducing=8, max_iter=60).fit(Y, labels)
    assert list(classifier.classes_) == ["down", "up"]


@slow
def test_layers_stacked_on_pure_noise_stay_finite(rng):
    noise = rng.normal(size=(96, 8))
    model = sg.DeepGPLVM(2, depth=3, n_inducing=8, max_iter=60).fit(noise)
    assert model.score(noise) == pytest.approx(-4 * np.log(2 * np.pi * np.e), abs=1)
