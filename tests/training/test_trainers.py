import functools
import pickle

import jax.numpy as jnp
import numpy as np
import pytest

import stratagp as sg
from stratagp.parameters import Gaussian, unwrap
from stratagp.training import FitError, Minibatch, Progress, descend, quasi_newton
from stratagp.training.natural import natural_step

TARGETS = np.random.default_rng(0).normal(3.0, 2.0, size=500)
DATA = sg.Data.of(np.zeros((500, 1)), TARGETS)
START = {
    "mean": sg.Parameter(0.0, unit=1.0),
    "std": sg.Parameter(1.0),
    "held": sg.Parameter(7.0, fixed=True),
}
TRAINER = Minibatch(batch_size=100, rate=0.05)


def normal_loss(parameters, data, key):
    values = unwrap(parameters)
    z = (data.y - values["mean"]) / values["std"]
    return jnp.sum(data.weights * (z**2 / 2 + jnp.log(values["std"]))) + values["held"]


@pytest.mark.parametrize("fit", [quasi_newton, TRAINER.fit])
def test_finds_the_optimum_and_honours_fixed_values_and_bounds(fit):
    trained = fit(normal_loss, START, DATA)
    found = unwrap(trained.parameters)
    assert trained.status == "converged"
    assert found == pytest.approx(
        {"mean": TARGETS.mean(), "std": TARGETS.std(), "held": 7}, rel=0.02
    )
    bounded = START | {"std": sg.Parameter(1.0, bounds=(0.5, 1.5))}
    assert unwrap(fit(normal_loss, bounded, DATA).parameters)["std"] == pytest.approx(1.5, rel=1e-3)


@pytest.mark.parametrize("fit", [quasi_newton, TRAINER.fit])
def test_a_start_without_a_finite_loss_is_an_error(fit):
    with pytest.raises(FitError, match="not positive definite"):
        fit(normal_loss, START | {"mean": sg.Parameter(np.nan, unit=1.0)}, DATA)


def test_a_failed_evaluation_shortens_the_step():
    def evaluate(steps):
        return (np.nan if steps[0] > 0.5 else 10 * (steps[0] - 0.4) ** 2), 20 * (steps - 0.4)

    trained = descend(evaluate, sg.Parameter(0.0, unit=1.0), 1.0)
    assert trained.parameters.value == pytest.approx(0.4, abs=1e-4)


def test_ctrl_c_keeps_the_best_point():
    seen, progress = [], Progress()

    def evaluate(steps):
        if len(seen) == 3:
            raise KeyboardInterrupt
        seen.append(float(np.sum((steps - 5) ** 4)))
        return seen[-1], 4 * (steps - 5) ** 3

    trained = descend(evaluate, sg.Parameter(0.0, unit=1.0), 1.0, progress=progress)
    assert (trained.status, trained.loss, progress.interrupted) == ("interrupted", min(seen), True)
    assert (trained.parameters.value - 5) ** 4 == pytest.approx(min(seen))


def test_minibatch_resumes_from_a_pickled_state():
    first = TRAINER.advance(normal_loss, TRAINER.start(START), DATA)
    direct, resumed = (
        TRAINER.advance(normal_loss, s, DATA) for s in (first, pickle.loads(pickle.dumps(first)))
    )
    assert direct.losses == resumed.losses
    assert unwrap(direct.parameters) == unwrap(resumed.parameters) != unwrap(first.parameters)


@pytest.mark.parametrize("shared", [False, True])
def test_natural_step_solves_a_conjugate_problem_and_survives_a_concave_one(shared, rng, float64):
    import jax

    A, targets = rng.normal(size=(6, 4)), rng.normal(size=(6, 2))
    q = unwrap(Gaussian.standard(4, 2, std=0.5, shared=shared))

    def loss(q, sign):
        spread = jnp.sum((A @ jnp.triu(q.root)) ** 2) * 2 / len(q.root)
        return sign * (jnp.sum((A @ q.mean - targets) ** 2) + spread) / 2 + q.kl()

    step = jax.jit(lambda sign: natural_step(q, jax.grad(loss)(q, sign), 1.0))
    found, covariance = step(1.0), np.linalg.inv(np.eye(4) + A.T @ A)
    np.testing.assert_allclose(found.mean, covariance @ A.T @ targets)
    np.testing.assert_allclose(found.root[-1] @ found.root[-1].T, covariance)
    assert np.isfinite(step(-1.0).root).all()


def test_progress_shows_on_a_terminal_only(monkeypatch, capsys):
    with Progress() as progress:
        monkeypatch.setattr("time.monotonic", lambda: 1e12)
        progress.update(1, 0.5)
    assert not capsys.readouterr().err
    monkeypatch.undo()
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with Progress() as progress:
        monkeypatch.setattr("time.monotonic", lambda: 1e12)
        progress.update(42, 0.5)
    assert "step 42" in capsys.readouterr().err


def _valley(parameters, data, key):
    """Curvatures from 1 to a million, with the optimum at data.y."""
    first, second = sg.parameters.unwrap(parameters)
    return (np.geomspace(1, 1e6, len(data)) @ (first - data.y[:, 0]) ** 2) + (second - 5) ** 2


def test_the_scaled_trainer_copes_with_uneven_curvature_and_keeps_bounds_and_held_parts(rng):
    data = sg.Data.of(np.zeros((200, 1)), rng.normal(size=200))
    start = sg.Parameter(np.zeros(200), unit=1.0), sg.Parameter(1.0, bounds=(0.5, 3.0))
    train = functools.partial(
        sg.training.scaled_quasi_newton, _valley, start, data, tolerance=1e-10
    )
    first, second = train(max_steps=600).parameters
    np.testing.assert_allclose(first.value, data.y[:, 0], atol=1e-3)
    assert second.value == pytest.approx(3)
    assert train(held=lambda tree: tree[1], max_steps=50).parameters[1].value == 1


def _own_means(parameters, batch, key):
    own, level = sg.parameters.unwrap(parameters)
    return (batch.weights * ((own - batch.y) ** 2 + (own - level) ** 2)).sum() / 2


@pytest.mark.parametrize("batch_size", [16, 512])
def test_local_parameters_follow_their_rows(batch_size, rng):
    data = sg.Data.of(np.zeros((50, 1)), 2 + rng.normal(size=50))
    start = sg.Parameter(np.zeros((50, 1)), unit=1.0, role="local"), sg.Parameter(0.0, unit=1.0)
    own, _ = (
        sg.training.Minibatch(batch_size, max_steps=1500).fit(_own_means, start, data).parameters
    )
    np.testing.assert_allclose(own.value, (data.y + data.y.mean()) / 2, atol=0.03)


def test_a_batch_of_all_the_rows_holds_them_in_order():
    def loss(level, batch, key):
        return jnp.sum(
            batch.weights * (level.value - batch.X + np.arange(len(batch))[:, None]) ** 2
        )

    data = sg.Data.of(np.arange(30.0)[:, None], np.zeros(30))
    assert Minibatch(30, max_steps=100).fit(loss, sg.Parameter(0.0, unit=1.0), data).loss < 1e-9


def test_a_resumed_fit_compiles_nothing(compilations):
    data = sg.Data.of(np.arange(8.0)[:, None], np.sin(np.arange(8.0)))
    model = sg.models.ExactGP().initialise(data)
    trained = sg.training.quasi_newton(sg.models.Model.loss, model, data, max_steps=2)
    compilations.clear()
    sg.training.quasi_newton(sg.models.Model.loss, trained.parameters, data)
    assert not compilations
