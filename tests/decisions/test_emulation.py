import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import stratagp as sg
from benchmarks.objectives import ISHIGAMI_INDICES, ishigami

pytestmark = pytest.mark.slow


def test_ishigami_indices_from_150_runs(tmp_path):
    emulator = sg.emulate(ishigami, [(-np.pi, np.pi)] * 3, 150)
    assert len(emulator.history_) == 150 and emulator.validation_["r2"].item() > 0.99
    sg.save(emulator, tmp_path / "e.sgp")
    indices = sg.load(tmp_path / "e.sgp").sobol()
    np.testing.assert_allclose(indices[["first", "total"]].T, ISHIGAMI_INDICES, atol=0.02)
    assert len(sg.plots.sensitivity(indices, ax=Figure().subplots()).patches) == 6
    few = (
        sg.Emulator(emulator.space)
        .fit(emulator.history_.iloc[:40, :3], emulator.history_["value"][:40])
        .sobol()
    )
    assert (
        few["total_upper"] - few["total_lower"]
        > 3 * (indices["total_upper"] - indices["total_lower"])
    ).all()


def test_named_outputs_log_dimensions_choices_and_failures(tmp_path):
    def f(x):
        if x["rate"] > 0.5:
            raise RuntimeError("unstable")
        return {"a": np.sin(np.log10(x["rate"])) + (x["kind"] == "q"), "b": x["load"] ** 2}

    space = {"rate": (1e-6, 1.0, "log"), "kind": ["p", "q", "r"], "load": (0.0, 1.0)}
    with pytest.warns(UserWarning, match="unstable"):
        emulator = sg.emulate(f, space, 56, checkpoint=tmp_path / "runs.json")
    X = sg.design(space | {"rate": (1e-6, 0.3, "log")}, 50, random_state=1)
    np.testing.assert_allclose(
        emulator.predict(X), pd.DataFrame(map(f, X.to_dict("records"))), atol=0.05
    )
    assert emulator.history_["a"].isna().tolist() == (emulator.history_["rate"] > 0.5).tolist()
    assert "unseen runs" in emulator.summary()
    with pytest.warns(UserWarning, match="unstable"):
        again = sg.emulate(pytest.fail, space, 56, checkpoint=tmp_path / "runs.json")
    pd.testing.assert_frame_equal(again.validation_, emulator.validation_)


def test_active_runs_spread_along_the_input_that_matters(rng):
    design = sg.ActiveDesign([(0.0, 1.0)] * 2)
    X = np.column_stack([np.linspace(0, 0.5, 12), rng.random(12)])
    design.tell(X, np.sin(20 * X[:, 0]))
    batch = np.sort(np.array(design.ask(3))[:, 0])
    assert batch.min() > 0.5 and np.diff(batch).min() > 0.03


def linear(rng, inputs, output, slopes, noise):
    X = pd.DataFrame(rng.uniform(-3, 3, (30, len(inputs))), columns=inputs)
    return sg.BayesianLinearRegression().fit(
        X, (X @ slopes + noise * rng.normal(size=30)).rename(output)
    )


def test_links_keep_the_dependence_of_two_paths(rng, tmp_path):
    first = linear(rng, ["x"], "a", [0.5], 0.3)
    left = linear(rng, ["a"], "b", [2.0], 1e-4)
    right = linear(rng, ["a", "x"], "c", [1.0, 1.0], 1e-4)
    linked = sg.LinkedEmulator(
        [linear(rng, ["b", "c"], "d", [1.0, -1.0], 1e-4), left, first, right]
    )
    sg.save(linked, tmp_path / "linked.sgp")
    X = pd.DataFrame({"x": [-1.0, 2.0]})
    dist, a = sg.load(tmp_path / "linked.sgp").predict_dist(X), first.predict_dist(X)
    assert linked.inputs == ["x"] and dist.names == ["d"]
    np.testing.assert_allclose([dist.mean, dist.std], [a.mean - X["x"], a.std], atol=2e-3)
    np.testing.assert_allclose(
        linked.predict_dist(X[1:], ["a", "b"]).std, [[a.std[1], 2 * a.std[1]]], rtol=0.01
    )
    with pytest.raises(ValueError, match="circle"):
        sg.LinkedEmulator([first, linear(rng, ["a"], "x", [1.0], 0.1)]).fit()


@pytest.mark.parametrize("choices", [["u", None], ["abc", "ABC"], [(1, 2), (3, 4)]])
def test_choices_that_a_regressor_would_confuse_are_refused_before_any_run(choices):
    with pytest.raises(ValueError, match=r"'kind'.*numbers or words"):
        sg.emulate(pytest.fail, {"a": (0, 1), "kind": choices}, 12)


@pytest.mark.slow
def test_links_keep_the_skew_of_a_warped_output(rng):
    X = pd.DataFrame({"x": rng.normal(size=60)})
    a = np.exp(X["x"] + rng.normal(size=60)).rename("a")
    warped, new = sg.GPRegressor(likelihood="warped").fit(X, a), X[:2]
    found = sg.LinkedEmulator([warped, linear(rng, ["a"], "b", [2.0], 0.1)]).predict_dist(new, "a")
    np.testing.assert_allclose(found.interval(), warped.predict_dist(new).interval())
    last = sg.LinkedEmulator([linear(rng, ["w"], "x", [1.0], 0.3), warped])
    assert last.predict_dist(pd.DataFrame({"w": [0.0]})).quantile(0.001) > 0
