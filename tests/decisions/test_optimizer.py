import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import stratagp as sg
from benchmarks.objectives import branin
from stratagp.decisions.optimisation.pareto import hypervolume

BOX, SQUARE = [(-5.0, 10.0), (0.0, 15.0)], [(0.0, 1.0)] * 2
slow = pytest.mark.slow


def bowl(x):
    return (x[0] - 0.3) ** 2 + 2 * (x[1] - 0.6) ** 2


def test_branin_is_solved_without_compiling_again(compilations):
    sg.minimize(bowl, SQUARE, 9)
    compilations.clear()
    result = sg.minimize(branin, BOX, n_calls=40, random_state=0)
    assert result.fun == branin(result.x) == result.history["value"].min()
    assert result.fun - 5 / (4 * np.pi) < 1e-3
    assert len(result.history.drop_duplicates()) == 40 and not compilations


def test_units_and_direction_change_nothing():
    plain = sg.minimize(bowl, SQUARE, 9).history
    box = [(1e6, 1e6 + 8), (0.0, 2.0**-20)]
    other = sg.minimize(
        lambda x: 5 - 1e9 * bowl((x - [1e6, 0]) / [8, 2**-20]), box, 9, maximize=True
    )
    np.testing.assert_allclose(other.history["x1"] * 2**20, plain["x1"], atol=2e-3)
    assert other.fun == other.history["value"].max()


@pytest.mark.parametrize(
    "acquisition",
    ["ei", "noisy_ei", "pi", "lcb", pytest.param("thompson", marks=slow), "hedge", "no_past"],
)
def test_each_acquisition_finds_the_bottom_of_a_bowl(acquisition):
    assert sg.minimize(bowl, SQUARE, 25, acquisition=acquisition).fun < 2e-3


def test_a_portfolio_learns_to_drop_a_harmful_member():
    class Worst(sg.acquisitions.Acquisition):
        def log_gain(self, mean, std, best):
            return mean

    for kind in (sg.acquisitions.NoPast, sg.acquisitions.Hedge):
        weights = sg.minimize(bowl, SQUARE, 14, acquisition=kind([Worst(), "ei"])).optimizer.weights
        assert weights.iloc[0].tolist() == [0.5, 0.5] and weights.iloc[-1, 1] > 0.95


@slow
def test_the_default_leaves_shallow_wells_that_hold_improvement_alone():
    from benchmarks.practice import OBJECTIVES

    def stuck(seed, acquisition):
        well = OBJECTIVES["wells6"](seed)
        found = sg.minimize(
            well.function, well.space, 80, acquisition=acquisition, random_state=seed
        )
        return found.fun - well.minimum >= well.trap

    # In each of these the first descent ends in a shallow well, though the deepest is wide.
    seeds = [7, 12, 88, 103, 169, 175, 229, 231]
    auto, plain = (sum(stuck(seed, each) for seed in seeds) for each in ("auto", "ei"))
    assert auto < plain - 1


@slow
def test_all_kinds_of_dimension_by_name():
    def f(x):
        assert type(x["n"]) is int and x["size"] in (16, 64, 256)
        kind = {"a": 1, "b": 0, None: 2}[x["kind"]]
        return (np.log10(x["rate"]) + 3) ** 2 + (x["n"] - 37) ** 2 / 400 + kind + (x["size"] != 64)

    space = {
        "rate": (1e-6, 1.0, "log"),
        "n": range(1, 101),
        "kind": ["a", "b", None],
        "size": [256, 16, 64],
    }
    result = sg.minimize(f, space, 45)
    assert (result.x["kind"], result.x["size"]) == ("b", 64) and result.fun < 0.02


def test_a_small_space_ends_cleanly():
    result = sg.minimize(lambda x: (x[0] - 2) ** 2 + (x[1] == "a"), [range(5), ["a", "b"]], 30)
    assert (
        result.x == [2, "b"] and len(result.history.drop_duplicates()) == len(result.history) == 10
    )
    assert result.optimizer.exhausted and result.optimizer.ask(3) == []
    with pytest.raises(sg.ExhaustedError, match="all 10 points"):
        result.optimizer.ask()


def test_an_optimum_in_a_corner_and_a_flat_function_are_not_asked_twice():
    for f in (sum, lambda x: 7.0):
        assert len(sg.minimize(f, SQUARE, 16).history.drop_duplicates(["x0", "x1"])) == 16


@pytest.mark.parametrize("failure", [np.nan, np.inf, None, RuntimeError("diverged")])
def test_failures_are_recorded_and_avoided(failure):
    def f(x):
        if x[0] > 0.5 and isinstance(failure, Exception):
            raise failure
        return failure if x[0] > 0.5 else bowl(x)

    with pytest.warns(UserWarning, match="runs failed"):
        result = sg.minimize(f, SQUARE, 25)
    failed = result.history["error"] != ""
    assert failed.tolist() == (result.history["x0"] > 0.5).tolist()
    assert result.fun < 1e-3 and failed[8:].sum() <= 4


def test_a_function_that_never_works_and_ctrl_c():
    with pytest.raises(ValueError, match=r"3 of 3 runs failed.*IndexError"):
        sg.minimize(lambda x: x[5], SQUARE, 3)
    values = [1.0, 0.5, 2.0]

    def f(x):
        if not values:
            raise KeyboardInterrupt
        return values.pop()

    with pytest.warns(UserWarning, match="Interrupted"):
        assert sg.minimize(f, SQUARE, 9).fun == 0.5


@pytest.mark.parametrize("acquisition", ["auto", "no_past"])
def test_a_killed_search_resumes_to_the_same_sequence(acquisition, tmp_path):
    calls = []

    def dying(x):
        calls.append(x)
        if len(calls) == 10:
            raise SystemExit
        return bowl(x)

    settings = {"acquisition": acquisition, "checkpoint": tmp_path / "runs.json"}
    with pytest.raises(SystemExit):
        sg.minimize(dying, SQUARE, 13, **settings)
    sg.Optimizer(SQUARE, **settings).result()
    resumed = sg.minimize(dying, SQUARE, 13, **settings)
    whole = sg.minimize(bowl, SQUARE, 13, acquisition=acquisition)
    pd.testing.assert_frame_equal(resumed.history, whole.history, check_exact=True)
    assert len(calls) == 14
    copy = pickle.loads(pickle.dumps(whole.optimizer))
    np.testing.assert_array_equal(copy.ask(), resumed.optimizer.ask())


def test_another_file_is_never_overwritten(tmp_path):
    path = tmp_path / "runs.json"
    sg.Optimizer(SQUARE, checkpoint=path).tell([0.1, 0.2], 3)
    saved = json.loads(path.read_text())
    cases = [(BOX, saved, "another space"), (SQUARE, {"a": 1}, "not a checkpoint")]
    for space, content, message in [*cases, (SQUARE, saved | {"results": []}, "damaged")]:
        path.write_text(json.dumps(content))
        with pytest.raises(ValueError, match=message):
            sg.Optimizer(space, checkpoint=path)
        assert json.loads(path.read_text()) == content


def test_a_batch_spreads_out_and_rounded_results_clear_it():
    optimizer = sg.Optimizer(BOX)
    for _ in range(11):
        batch = optimizer.ask(2) + optimizer.ask(2)
        assert len(optimizer.pending) == 4
        assert len(optimizer.history) > 12 or pdist(batch).min() > 0.1
        optimizer.tell(np.round(batch, 3)[::-1], [branin(x) for x in np.round(batch, 3)[::-1]])
    assert not optimizer.pending and optimizer.result().fun < 0.41


def test_noise_is_judged_by_the_posterior_mean(rng):
    result = sg.minimize(lambda x: bowl(x) + 0.05 * rng.normal(), SQUARE, 45, noisy=True)
    assert bowl(result.x) < 0.015 and abs(result.fun - bowl(result.x)) < 0.04
    assert result.history["value"].min() < result.fun - 0.04


def test_repeats_that_differ_reveal_noise():
    optimizer = sg.Optimizer(SQUARE)
    optimizer.tell([[0, 0], [0, 0], [1, 1]], [1, 1, 2])
    assert not optimizer.noisy
    optimizer.tell([1, 1], 2.5)
    assert optimizer.noisy


def test_a_constraint_is_met_from_an_infeasible_start():
    result = sg.minimize(
        lambda x: (sum(x), np.hypot(*(x - 0.7)) - 0.1), SQUARE, 25, n_constraints=1
    )
    assert (result.history["constraint0"][:4] > 0).all()
    assert result.feasible and 0 <= result.fun - (1.4 - 0.1 * 2**0.5) < 0.01
    never = sg.minimize(lambda x: (sum(x), 2 - x[0]), SQUARE, 10, n_constraints=1)
    assert not never.feasible and never.x[0] == 1


@pytest.mark.parametrize("count", [2, pytest.param(3, marks=slow)])
def test_several_objectives_approach_their_front(count, rng):
    centres = np.array([[0.2, 0.2], [0.6, 0.3], [0.3, 0.6]])[:count]

    def f(x):
        return np.sum((x - centres) ** 2, axis=1)

    result, reference = sg.minimize(f, SQUARE, 30, n_objectives=count), np.full(count, 0.2)
    np.testing.assert_array_equal(result.fun, list(map(f, result.x)))
    # The front is the hull of the centres, and runs chosen blindly on it are the ones to beat.
    ideal = np.array(list(map(f, rng.dirichlet(np.ones(count), 24) @ centres)))
    assert hypervolume(result.fun, reference) > hypervolume(ideal, reference)
    assert sg.plots.pareto_front(result, ax=Figure().subplots()).get_xlabel() == "value0"


@slow
@pytest.mark.parametrize(
    "surrogate",
    [
        sg.GPRegressor(sg.kernels.RBF()),
        sg.DeepGPRegressor(fallback=False, n_inducing=16, max_iter=200),
    ],
    ids=["exact", "deep"],
)
def test_any_regressor_can_be_the_surrogate(surrogate):
    optimizer = sg.Optimizer(SQUARE, surrogate=surrogate)
    X = sg.design(SQUARE, 20).to_numpy()
    optimizer.tell(X, list(map(bowl, X)))
    batch = optimizer.ask(2)
    assert min(map(bowl, batch)) < 0.02 and pdist(batch) > 1e-3
    assert not hasattr(surrogate, "fits_")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.minimize(lambda x: (1, 2), SQUARE), "2 values, but n_objectives is 1"),
        (lambda: sg.minimize(lambda x: "1", SQUARE), "must be a number"),
        (lambda: sg.minimize(bowl, SQUARE, 10**6), "n_calls"),
        (lambda: sg.Optimizer(SQUARE, acquisition="best"), "one of"),
        (lambda: sg.Optimizer(SQUARE, acquisition="pi", n_objectives=2), "hypervolume"),
        (lambda: sg.Optimizer(SQUARE, maximize="yes"), "maximize"),
        (lambda: sg.Optimizer(SQUARE).tell([1, 2, 3], 0), "2 values here"),
        (lambda: sg.Optimizer(SQUARE).tell([1, np.nan], 0), "'x1'.*finite"),
        (lambda: sg.Optimizer({"k": ["a"]}).tell({"k": "b"}, 0), "not among"),
        (lambda: sg.Optimizer(SQUARE).result(), "no run"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_plots_show_the_runs():
    result = sg.minimize(bowl, SQUARE, 10, acquisition="no_past")
    axes, values = Figure().subplots(1, 4), result.history["value"]
    best = sg.plots.convergence(result, ax=axes[0]).lines[-1].get_ydata()
    np.testing.assert_array_equal(best, values.cummin())
    curve = sg.plots.surrogate(result, "x1", ax=axes[1]).lines[0].get_xydata()
    assert np.interp(result.x[1], *curve.T) == pytest.approx(result.fun, abs=0.02)
    np.testing.assert_array_equal(
        sg.plots.surrogate(result, ax=axes[2]).lines[1].get_xydata(), [result.x]
    )
    assert len(sg.plots.portfolio(result, ax=axes[3]).collections) == 3


def test_labelled_results_are_read_by_name():
    optimizer = sg.Optimizer([(0, 1)], n_constraints=1)
    optimizer.tell([0.1], {"constraint0": -1, "value": 1})
    optimizer.tell(np.array([0.2, 0.3]), [pd.Series({"constraint0": -5, "value": 2}), pd.NA])
    np.testing.assert_array_equal(optimizer.history["value"], [1, 2, np.nan])
    with pytest.raises(ValueError, match="names"):
        optimizer.tell([0.4], {"cost": 1, "limit": 0})


def test_objects_as_choices_survive_frames_and_are_told_apart(tmp_path):
    space, path = {"kind": ["a", None, "b"], "n": range(200)}, tmp_path / "runs.json"
    optimizer = sg.Optimizer(space)
    batch = optimizer.ask(5)
    optimizer.tell(pd.DataFrame(batch[1:]), range(4))
    optimizer.tell(batch[0] | {"n": batch[0]["n"] + 1}, 0)
    assert optimizer.points[:4] == batch[1:] and optimizer.pending == batch[:1]
    choices = [sg.GPRegressor(max_iter=1), sg.GPRegressor(max_iter=2)]
    sg.Optimizer([choices], checkpoint=path)
    with pytest.raises(ValueError, match="another space"):
        sg.Optimizer([choices[::-1]], checkpoint=path)


def test_a_slope_into_a_failing_region_is_followed_only_to_its_edge():
    with pytest.warns(UserWarning, match="runs failed"):
        result = sg.minimize(
            lambda x: np.nan if x[0] > 0.7 else (x[1] - 0.5) ** 2 - x[0], SQUARE, 35
        )
    assert result.fun < -0.69 and (result.history["x0"][20:] > 0.8).sum() <= 3


def test_declared_noise_is_not_explained_away(rng):
    optimizer = sg.Optimizer([range(10), (0, 0)], noisy=True)
    optimizer.tell([[n, 0] for n in range(10)], (np.arange(10) - 3) ** 2 + rng.normal(size=10))
    found = optimizer.predict([[2, 0]])["value"]
    assert (found["upper"] - found["lower"]).item() > 0.3
