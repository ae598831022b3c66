import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.gaussian_process import GaussianProcessClassifier, kernels
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stratagp as sg


def problem(rows, classes=2, seed=0):
    """Inputs, labels, and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(rows, 2))
    logits = 3 * np.column_stack([np.sin(2 * X[:, 0]), X[:, 1] / 2, -X[:, 1] / 2])[:, :classes]
    return X, np.argmax(logits + rng.gumbel(size=logits.shape), axis=1), special.softmax(logits, 1)


@pytest.mark.parametrize(
    ("model", "classes", "method"),
    [
        (sg.GPClassifier(), 2, "ep"),
        (sg.GPClassifier(method="variational"), 2, "variational"),
        (sg.GPClassifier(), 3, "variational"),
        pytest.param(
            sg.GPClassifier(method="svgp", n_inducing=32), 3, "svgp", marks=pytest.mark.slow
        ),
        (sg.DeepGPClassifier(n_inducing=24, max_iter=700, fallback=False), 3, "doubly_stochastic"),
        pytest.param(
            sg.DeepGPClassifier(fallback=False), 2, "doubly_stochastic", marks=pytest.mark.slow
        ),
    ],
)
def test_probabilities_are_near_the_true_ones(model, classes, method, tmp_path):
    (X, y, _), (new, labels, truth) = problem(250, classes), problem(500, classes, seed=1)
    found = model.fit(X, y).predict_proba(new)
    assert model.method_ == method
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert special.rel_entr(truth, found).sum(axis=1).mean() < 0.06
    scores = sg.metrics.scores(labels, model.predict_dist(new))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(labels, found))
    assert scores["accuracy"] == model.score(new, labels)
    assert scores["brier"] == pytest.approx(
        metrics.brier_score_loss(labels, found, scale_by_half=False)
    )
    assert model.predict_proba([[1e4, -1e4]]).max() < 0.9
    sg.save(model, tmp_path / "model.sgp")
    np.testing.assert_array_equal(sg.load(tmp_path / "model.sgp").predict_proba(new), found)


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [-3, 7], [1.0, 2.0], ["a", "B"]])
def test_any_labels_give_the_same_probabilities(names, tmp_path):
    X, y, _ = problem(250)
    labels = np.array(names)[y]
    sg.save(sg.GPClassifier().fit(X, labels), tmp_path / "model.sgp")
    model, plain = sg.load(tmp_path / "model.sgp"), sg.GPClassifier().fit(X, y)
    assert list(model.classes_) == sorted(names)
    assert list(model.predict(X)) == list(np.array(names)[plain.predict(X)])
    found, expected = model.predict_dist(X).log_prob(labels), plain.predict_dist(X).log_prob(y)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_spellings_are_merged_and_missing_labels_left_out():
    X, y, _ = problem(250)
    labels = pd.Series(np.array(["Benign", "Malignant"])[y], name="finding")
    untidy = labels.where(labels.index % 9 > 0, labels.str.upper() + " ")
    untidy[:4] = [None, "", "n/a", np.nan]
    model = sg.GPClassifier().fit(X, untidy)
    assert list(model.classes_) == ["Benign", "Malignant"]
    assert "4 rows have no 'finding'" in model.summary()
    expected = sg.GPClassifier().fit(X[4:], labels[4:]).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), expected)
    assert model.predict_dist(X[:1]).log_prob(["other"]) == -np.inf


def test_units_and_row_order_change_nothing():
    X, y, _ = problem(250)
    changed, model = X * [1e6, 1e-6] + [1.7e9, 0], sg.GPClassifier().fit(X, y)
    found = clone(model).fit(changed[::-1], y[::-1]).predict_proba(changed)
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-3)


def test_repeated_rows_are_evidence():
    groups = pd.DataFrame({"group": np.repeat(["alpha", "beta", "gamma"], 400)})
    y = np.concatenate([np.arange(400) < ones for ones in (0, 100, 360)])
    found = sg.GPClassifier().fit(groups, y).predict_proba(groups[::400])[:, 1]
    np.testing.assert_allclose(found, [0, 0.25, 0.9], atol=0.01)


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (np.zeros(120), {}, "has 1 class,"),
        (np.arange(120), {}, "120 classes"),
        (np.arange(120) / 2, {}, "row 1: '0.5' is continuous"),
        (np.arange(120) % 3, {"method": "ep"}, "two classes"),
    ],
)
def test_bad_labels_are_named(y, settings, message):
    with pytest.raises(ValueError, match=message):
        sg.GPClassifier(**settings).fit(problem(120)[0], y)


@pytest.mark.slow
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_no_worse_than_scikit_learn(load):
    X, new, y, labels = train_test_split(*load(return_X_y=True), random_state=0)
    peer = make_pipeline(StandardScaler(), GaussianProcessClassifier(1.0 * kernels.RBF()))
    rows = np.arange(len(new))
    ours, theirs = (
        -np.log(m.fit(X, y).predict_proba(new)[rows, labels]) for m in (sg.GPClassifier(), peer)
    )
    assert np.mean(ours - theirs) < 2 * np.std(ours - theirs) / len(new) ** 0.5


@pytest.mark.parametrize("weight", [24, 24.01])
def test_class_weights_rebalance(weight):
    X, y = problem(250)[0], np.arange(250) % 25 == 0
    model = sg.GPClassifier().fit(X, y, sample_weight=np.where(y, weight, 1))
    assert 0.3 < model.predict_proba(problem(250, seed=1)[0])[:, 1].mean() < 0.6


def test_score_reads_labels_as_fit_does(tmp_path):
    X, y, _ = problem(250)
    plain, words = sg.GPClassifier().fit(X, y).score(X, y), np.array(["No", "Yes", "NO", "YES"])
    untidy = words[y + 2 * (np.arange(250) % 5 == 0)]
    for labels in (pd.Series(y).astype("category"), pd.Series(pd.cut(y, 2)), untidy):
        sg.save(sg.GPClassifier().fit(X, labels), tmp_path / "model.sgp")
        assert sg.load(tmp_path / "model.sgp").score(X, labels) == plain
    model = sg.GPClassifier().fit(X, [*untidy[:-2], "?", None])
    assert list(model.classes_) == ["No", "Yes"]
    assert model.score(X[:2], [model.predict(X[:1])[0], None]) == 1
    with pytest.warns(UserWarning, match="differ only in case"):
        sg.GPClassifier().fit(X, np.array(["AA", "Aa"])[y])


@pytest.mark.slow
def test_a_rare_class_among_many_rows(rng):
    X = rng.normal(size=(80_000, 6))
    truth = special.expit(-9 + 6 * np.exp(-((X[:, 0] - 1) ** 2) - X[:, 1] ** 2))
    y = rng.random(80_000) < truth
    found = sg.GPClassifier().fit(X[:40_000], y[:40_000]).predict_proba(X[40_000:])[:, 1]
    assert found.mean() == pytest.approx(truth.mean(), rel=0.25)
    assert np.corrcoef(found, truth[40_000:])[0, 1] > 0.85
