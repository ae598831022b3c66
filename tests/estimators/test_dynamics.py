import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import stratagp as sg
from benchmarks import systems
from stratagp.estimators.dynamics import variational
from stratagp.estimators.dynamics.records import Records
from stratagp.training import Progress

MODELS = {
    "narx": sg.NARX(2),
    "recurrent": sg.RecurrentGP(2, depth=1, n_inducing=8),
    "state space": sg.StateSpaceGP(n_states=2, n_basis=32, max_iter=80),
}
NOISE = 0.05


def plant(steps, seed):
    """A resonance behind a saturation: the inputs, and the outputs with and without noise."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-2, 2, steps), 3)[:steps]
    clean = lfilter([0, 0.4], [1, -1.1, 0.5], np.tanh(u))
    return u, clean + NOISE * rng.normal(size=steps), clean


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=pytest.mark.slow) for name in MODELS]
)
def model(request):
    """Fitted to two records with gaps."""
    (u, y, _), (v, z, _) = plant(140, 0), plant(100, 1)
    y[30:36], z[::11] = np.nan, np.nan
    return clone(MODELS[request.param]).fit([u, v], [y, z])


def test_a_simulation_is_accurate_and_honest(model):
    u, y, clean = plant(600, 2)
    dist = model.simulate(u, y_init=y[:10])
    assert dist.shape == (590,)
    assert sg.metrics.rmse(clean[10:], dist) < 0.1 * clean.std()
    assert sg.metrics.coverage(y[10:], dist) > 0.88 and dist.std.mean() < 4 * NOISE


def test_a_prediction_reads_nothing_later_and_no_earlier_call(model):
    u, y, _ = plant(300, 2)
    whole = model.simulate(u, y[:10])
    part = model.simulate(np.append(u[:100], 1e3), y[:10])
    np.testing.assert_allclose([part.mean[:90], part.std[:90]], [whole.mean[:90], whole.std[:90]])
    ahead, changed = (
        model.predict_ahead(u, each, 3).mean for each in (y, y + 9 * (np.arange(300) >= 50))
    )
    np.testing.assert_allclose(ahead[:53], changed[:53])
    assert abs(ahead[53] - changed[53]) > 1e-3


def test_fewer_first_outputs_widen_the_first_bands(model):
    u, y, _ = plant(100, 2)
    known, few, none = (model.simulate(u, y[:count]).std for count in (10, 1, 0))
    assert none[0] > 3 * known[0] and few[0] > 1.5 * known[0]
    assert none[-1] == pytest.approx(known[-1], rel=0.5)


def test_steps_ahead_are_honest_across_gaps(model):
    u, y, _ = plant(300, 2)
    dist = model.predict_ahead(u, np.where(np.arange(300) % 9 == 0, np.nan, y))
    assert np.sqrt(np.mean((dist.mean - y)[10:] ** 2)) < 2 * NOISE
    assert sg.metrics.coverage(y, dist) > 0.88


def test_paths_have_the_moments_of_the_bands(model):
    u, y, _ = plant(40, 2)
    paths, dist = model.sample(u, 1000, y_init=y[:10]), model.simulate(u, y[:10])
    assert paths.shape == (1000, 30)
    assert np.all(np.abs(paths.mean(axis=0) - dist.mean) < 0.4 * dist.std)
    assert np.mean(paths.std(axis=0) / dist.std) == pytest.approx(1, abs=0.15)


def test_a_forecast_continues_the_last_record(model):
    u, y, _ = plant(100, 1)
    y[::11], coming = np.nan, np.linspace(-1, 1, 20)
    expected = model.simulate(np.append(u, coming), y).mean
    np.testing.assert_allclose(model.forecast(20, coming).mean, expected)


def test_wild_inputs_give_finite_answers(model):
    dist = model.simulate(1e6 * plant(300, 2)[0], [1e9, np.nan, -1e9])
    assert np.isfinite([dist.mean, dist.std]).all()


def test_saving_and_pickling(model, tmp_path):
    u, y, _ = plant(40, 2)
    sg.save(model, tmp_path / "model.sgp")
    for copy in (sg.load(tmp_path / "model.sgp"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.simulate(u, y[:3]).std, model.simulate(u, y[:3]).std)
        assert copy.summary() == model.summary()


def test_bad_requests_name_their_cause(model):
    u, y, _ = plant(40, 2)
    for call, message in [
        (lambda: model.simulate(u, y), "u must cover y_init"),
        (lambda: model.simulate(np.append(u, np.nan)), "missing.*row 40"),
        (lambda: model.simulate(np.c_[u, u]), "2 features"),
        (lambda: model.simulate(u, np.ones((3, 2))), "2 outputs a step"),
        (lambda: model.forecast(5), "give u"),
        (lambda: model.predict_ahead(u, y, 41), "steps must be"),
        (lambda: model.fit(u[:10], y[:10]), "needs 20"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert model.n_steps_ == 240


@pytest.mark.parametrize("kind", [sg.NARX, sg.RecurrentGP, sg.StateSpaceGP])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda u, y: (u[1:], y), "39 steps, but y has 40"),
        (lambda u, y: (y, None), r"fit\(None, y\)"),
        (lambda u, y: ([u, u], y), "y must be a list"),
        (lambda u, y: (u, [y, y]), "u must be a list"),
        (lambda u, y: ([u, np.c_[u, u]], [y, y]), "input columns"),
        (lambda u, y: (np.where(u > 1.5, np.nan, u), y), "Only outputs may have gaps"),
        (lambda u, y: (None, np.tile(y[:, None], 101)), "limit of 100"),
        (lambda u, y: (None, np.split(y, 10)), "longest record has 4 steps"),
    ],
)
def test_bad_records_are_refused(kind, change, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(*change(*plant(40, 0)[:2]))
    with pytest.raises(NotFittedError):
        kind().simulate([1.0, 2.0])


@pytest.mark.parametrize(
    "bad",
    [sg.NARX(0), sg.NARX(rule="mean"), sg.RecurrentGP(method="em"), sg.StateSpaceGP(n_particles=1)],
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match="must be"):
        bad.fit(*plant(40, 0)[:2])


@pytest.mark.slow
@pytest.mark.parametrize(
    "rule", ["sampling", "analytic", "unscented", "gauss_hermite", "monte_carlo"]
)
def test_every_rule_gives_the_variance_of_a_linear_system(rule, rng):
    poles, u = [1, -1.5, 0.7], rng.normal(size=500)
    y = 50 + 20 * lfilter([1], poles, u + 0.3 * rng.normal(size=500))
    model = sg.NARX(2, input_lags=0, kernel=sg.kernels.Linear(), rule=rule).fit(u, y)
    model.widening_ = type(model.widening_)()
    expected = 6 * np.sqrt(np.cumsum(lfilter([1], poles, np.eye(30)[0]) ** 2))
    assert np.mean(model.simulate(u[:32], y[:2]).std / expected) == pytest.approx(1, abs=0.12)


@pytest.mark.slow
def test_a_trend_and_a_season_go_on_without_inputs(rng):
    t = np.arange(144)
    y = 300 + 0.2 * t + 3 * np.sin(t * np.pi / 6) + 0.2 * rng.normal(size=144)
    model = sg.NARX().fit(None, y[:120])
    dist = model.forecast(24)
    assert sg.metrics.rmse(y[120:], dist) < 0.6 and sg.metrics.coverage(y[120:], dist) > 0.85
    assert model.sample(steps=24, n_samples=3).shape == (3, 24)
    np.testing.assert_allclose(model.forecast(24, y_init=y[:120]).mean, dist.mean)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_frames_with_several_inputs_and_outputs_in_any_units(name):
    (a, first, _), (b, second, _) = plant(260, 0), plant(260, 1)
    u = pd.DataFrame({"valve": 1e4 + 1e-3 * a, "heater": b})
    y = pd.DataFrame({"level": 1e6 * first, "heat": 5 + 1e-4 * (second - first)})
    y.loc[50:55, "heat"] = np.nan
    model = (
        clone(MODELS[name])
        .set_params(**{"n_states": 4} if "state" in name else {})
        .fit(u[:200], y[:200])
    )
    dist = model.simulate(u[200:].iloc[:, ::-1], y[200:210].iloc[:, ::-1])
    assert dist.names == ["level", "heat"]
    assert np.all(np.sqrt(np.mean((dist.mean - y[210:]) ** 2, axis=0)) < 0.3 * y.std())


@pytest.mark.slow
def test_a_folded_output_is_found_though_no_linear_model_sees_it(rng):
    u = np.repeat(rng.choice([-1.0, 1.0], 80), 5)
    y = np.abs(lfilter([0, 0.2], [1, -1.5, 0.7], u))
    model = clone(MODELS["recurrent"]).fit(u[:240], y[:240] + 0.03 * rng.normal(size=240))
    assert (
        np.sqrt(np.mean((model.simulate(u[240:], y[240:250]).mean - y[250:])[20:] ** 2))
        < 0.2 * y.std()
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["simulation", "revarb"])
def test_student_t_finds_the_outliers_and_ignores_them(method):
    (u, y, _), (new, _, clean) = plant(240, 0), plant(200, 2)
    added = systems.outliers(y, 0, share=0.2)
    model = (
        clone(MODELS["recurrent"])
        .set_params(likelihood="student_t", method=method)
        .fit(u, y + added)
    )
    assert model.outliers_[np.abs(added) > y.std()].mean() >= 0.9
    assert model.outliers_[added == 0].mean() < 0.05
    assert sg.metrics.rmse(clean[10:], model.simulate(new, clean[:10])) < 0.15 * clean.std()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["local", "global"])
def test_long_records_go_to_minibatches(method, monkeypatch):
    monkeypatch.setattr(variational, "WHOLE_STEPS", 400)
    monkeypatch.setattr(variational, "LOCAL_STEPS", 2000 if method == "local" else 1000)
    monkeypatch.setattr(variational, "_SLAB", 512)
    (u, y, _), (new, _, clean) = plant(1500, 0), plant(200, 2)
    model = sg.RecurrentGP(2, depth=1, method="variational", n_inducing=16, max_iter=600).fit(u, y)
    assert model.method_ == method and (model.n_parameters_ > 3000) == (method == "local")
    assert sg.metrics.rmse(clean[10:], model.simulate(new, clean[:10])) < 0.12 * clean.std()


@pytest.mark.slow
def test_the_state_space_posterior_holds_a_known_transition_and_its_noise():
    covered, noises = [], []
    for seed in range(10, 13):  # Errors along one curve go together, so one record says little.
        u, x, y = systems.known_system(400, seed)
        model, grid = (
            sg.StateSpaceGP(max_iter=200).fit(u, y),
            np.linspace(*np.quantile(x, [0.02, 0.98]), 50),
        )
        dist, true = model.transition(grid, np.zeros(50)), systems.known_transition(grid)
        covered.append(sg.metrics.coverage(true, dist))
        assert sg.metrics.rmse(true, dist) < 0.06
        noises.append([model.process_noise_.mean(), model.observation_noise_.mean()])
        assert np.std(model.states_[:, 0] - x) < 0.9 * np.std(y - x)
    assert np.mean(covered) > 0.8
    # So does its split of the noise: given the true f, the first record's likelihood peaks at 0.07.
    np.testing.assert_allclose(np.sqrt(noises).mean(axis=0), 0.1, rtol=0.2)
    np.testing.assert_allclose(model.output(grid, np.zeros(50)).mean, grid, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_ctrl_c_keeps_a_working_model(name, monkeypatch):
    calls = iter(range(10**6))

    def update(*_):
        if next(calls) == 10:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "update", update)
    u, y, _ = plant(240, 0)
    with pytest.warns(UserWarning, match="interrupted"):
        model = clone(MODELS[name]).fit(u, y)
    assert np.isfinite(model.simulate(u, y[:5]).std).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_constant_output_stays_constant(name):
    u = plant(240, 0)[0]
    dist = clone(MODELS[name]).fit(u, np.full(240, 7.0)).simulate(u[:50])
    np.testing.assert_allclose(dist.mean, 7, atol=0.05)
    assert np.all(dist.std > 0)


@pytest.mark.slow
def test_the_defaults_on_a_real_drive(real_data):
    u, y, new, measured = systems.record("drive")
    dist = sg.RecurrentGP().fit(u, y).simulate(new, measured[:10])
    assert sg.metrics.rmse(measured[10:], dist) < 0.332


@pytest.mark.slow
def test_later_outputs_do_not_loosen_the_hold_on_a_growing_system(rng):
    u, y = rng.normal(size=150), np.append(1.04 ** np.arange(80), np.full(70, np.nan))
    model = sg.NARX(2).fit(u[:80], y[:80] + 0.01 * rng.normal(size=80))
    spiked = np.where(np.arange(150) == 100, 1e3, y)
    np.testing.assert_array_equal(*(model.predict_ahead(u, each, 60).mean for each in (y, spiked)))


@pytest.mark.parametrize("observation", ["auto", "direct"])
def test_states_that_stand_for_outputs_start_at_them(observation, rng):
    u = rng.normal(size=(400, 1))
    y = np.hstack([lfilter([1], [1, -1.8 * np.cos(k / 2), 0.81], u, axis=0) for k in range(6)])
    records = Records(u, y / y.std(axis=0), np.arange(400))
    path = sg.StateSpaceGP(observation=observation)._first_path(records)
    np.testing.assert_array_equal(path[:, :6], records.y)
