import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

import stratagp as sg
from benchmarks.objectives import ladder
from benchmarks.practice import LADDERS
from stratagp.parameters import Gaussian

slow = pytest.mark.slow


def three_levels(rng):
    def level(at, x):
        return np.sin(8 * x) if at == 0 else 2 * level(at - 1, x) + x**at

    Xs = [sg.design([(0.0, 1.0)], n, random_state=n).to_numpy() for n in (25, 10, 5)]
    return Xs, [level(at, X[:, 0]) for at, X in enumerate(Xs)], level


@slow
@pytest.mark.parametrize("method", ["linear", "nonlinear", "deep"])
def test_three_levels_on_separate_designs(method, rng, tmp_path):
    Xs, ys, level = three_levels(rng)
    sg.save(sg.MultiFidelityRegressor(method).fit(Xs, ys), tmp_path / "m.sgp")
    model, x = sg.load(tmp_path / "m.sgp"), np.linspace(0.1, 0.9, 40)
    for at in range(3):
        dist = model.at_level(at).predict_dist(x[:, None])
        assert sg.metrics.rmse(level(at, x), dist) < 0.05 * level(at, x).std()
        assert sg.metrics.coverage(level(at, x), dist) > 0.8
    paths = model.sample_functions(8)(x[:, None])
    assert np.abs(paths.mean(axis=0) - level(2, x)).max() < 0.5
    assert model.method_ == method and "3 levels" in model.summary()
    assert repr(clone(model)) == repr(model)


@slow
@pytest.mark.parametrize(("name", "method"), [("sine", "nonlinear"), ("park", "linear")])
def test_the_evidence_picks_the_link_and_beats_the_top_level_alone(name, method):
    Xs, ys, X, y = ladder(name, 7)
    model, alone = sg.MultiFidelityRegressor().fit(Xs, ys), sg.GPRegressor().fit(Xs[-1], ys[-1])
    assert model.method_ == method
    assert sg.metrics.rmse(y, model.predict_dist(X)) < sg.metrics.rmse(y, alone.predict_dist(X)) / 3


@slow
def test_a_squared_link_is_found_from_a_few_rows():
    Xs, ys, X, y = ladder("sine", 7)
    model = sg.MultiFidelityRegressor("nonlinear").fit(Xs, ys)
    assert sg.metrics.rmse(y, model.predict_dist(X)) < 0.005 * y.std()


@slow
def test_a_handful_of_top_rows_gives_wide_enough_intervals_and_leaves_the_lower_level_alone():
    covered, below = [], []
    for seed in range(50, 62):
        Xs, ys, X, y = ladder("friedman", seed, LADDERS)
        model = sg.MultiFidelityRegressor("linear").fit(Xs, ys)
        covered.append(sg.metrics.coverage(y, model.predict_dist(X)))
        alone = sg.GPRegressor(sg.kernels.Blend(), likelihood=sg.likelihoods.Quiet())
        both = model.at_level(0), alone.fit(Xs[0], ys[0])
        below.append(np.divide(*(each.predict(X, return_std=True)[1].mean() for each in both)))
    assert 0.88 < np.mean(covered) < 0.99
    assert 0.6 < np.median(below) < 1.2


@slow
def test_top_rows_of_next_to_no_weight_do_not_narrow_the_intervals():
    Xs, ys, _, _ = ladder("friedman", 0, LADDERS)
    weights = np.repeat([1.0, 1e-9], [44, 3])
    model = sg.MultiFidelityRegressor("linear").fit(Xs, ys, sample_weight=weights)
    assert "spread × 2.00" in model.summary()


@slow
def test_one_table_in_other_units_gives_the_same_model(rng):
    Xs, ys, _ = three_levels(rng)
    names = ["rough", "fair", "fine"]
    table = pd.DataFrame(
        {
            "x": 1000 * np.vstack(Xs)[:, 0],
            "mesh": pd.Categorical(np.repeat(names, [25, 10, 5]), names, True),
        }
    )
    model = sg.MultiFidelityRegressor("linear").fit(
        table[::-1], 50 * np.hstack(ys)[::-1] + 7, "mesh"
    )
    plain = sg.MultiFidelityRegressor("linear").fit(Xs, ys)
    np.testing.assert_allclose(
        (model.predict(table) - 7) / 50, plain.predict(np.vstack(Xs)), atol=5e-3
    )
    assert model.at_level("fair").levels_.tolist() == names[:2]


def test_the_deep_bound_of_one_level_is_the_sparse_bound(float64, rng):
    import jax

    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    q = Gaussian(rng.normal(size=(4, 1)), np.eye(4)[None] / 2)
    layer = sg.layers.SparseLayer(sg.kernels.RBF(), sg.layers.InducingPoints(X[:4]), q)
    deep = sg.models.MultiFidelityGP([layer], [sg.likelihoods.Gaussian(0.3)])
    mean, variance = (np.asarray(each)[:, 0] for each in layer.marginals(X))
    expected = np.sum(stats.norm.logpdf(y, mean, 0.3**0.5) - variance / 0.6) - layer.kl()
    found = deep.objective(sg.Data.of(np.column_stack([X, np.zeros(9)]), y), jax.random.key(0))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fidelity", "message"),
    [
        (None, "give `fidelity`"),
        ([0] * 6, "from 2 to 20 levels"),
        (["low"] * 3 + ["high"] * 3, "ordered category"),
        ([0, 0, 0, 1, 1, np.nan], "is missing"),
        ([0, 0, 0, 0, 0, 1], "level 1 needs at least 2"),
        ([0, 1], "fidelity has 2"),
    ],
)
def test_bad_levels_name_their_cause(fidelity, message, rng):
    with pytest.raises(ValueError, match=message):
        sg.MultiFidelityRegressor().fit(rng.random((6, 1)), rng.random(6), fidelity)
