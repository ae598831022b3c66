"""The approximations for many rows, in the limits where they are exact."""

import jax
import numpy as np
import pytest

import stratagp as sg
from stratagp import kernels as k
from stratagp.layers import Fourier, Hilbert, Weights
from stratagp.models import ExactGP, KalmanGP, SparseGP, VecchiaGP
from stratagp.models.shallow.vecchia import gathered
from stratagp.numerics.neighbours import Index, earlier_rows, other_rows
from stratagp.parameters import step_limits
from stratagp.training.quasi_newton import loss_and_gradient, slope_of

PARTS = sg.means.Constant(0.3), sg.likelihoods.Gaussian(0.1)
slow = pytest.mark.slow


def rows(count, width, rng):
    """Unsorted and irregular, with a repeated input, weights, known noise and a missing target."""
    X = rng.uniform(0, 20 / width, (count, width))
    X[1] = X[0]
    y = np.where(np.arange(count) == 5, np.nan, np.sin(X.sum(axis=1)))
    return sg.Data.of(X, y, rng.uniform(0.2, 2, count), rng.uniform(0, 0.1, count))


def loss_and_slope(model, data, like):
    model = model.initialise(like)
    with sg.precision():
        steps = np.zeros(step_limits(model).shape[1])
        return np.hstack(loss_and_gradient(sg.models.Model.loss, steps, model, data))


def assert_same_posterior(found, expected, X, atol=1e-9):
    for query in ("marginals", "joint"):
        for a, b in zip(getattr(found, query)(X), getattr(expected, query)(X), strict=True):
            np.testing.assert_allclose(a, b, atol=atol)


def test_kalman_evidence_equals_the_dense_one(rng):
    data, kernel = rows(70, 1, rng), k.Matern32(1.3, 2.0)
    found, expected = (model(kernel, *PARTS).objective(data) for model in (KalmanGP, ExactGP))
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@slow
@pytest.mark.parametrize(
    "kernel",
    [
        k.Matern52(1.3, 2.0) + k.White(0.1),
        k.Matern12(1.0, 0.5) * k.Matern32(2.0, 1.0) + k.Constant(0.4),
        k.Matern12(9.0, 1.0) * k.Periodic(3.0, 1.0, 1.0) + k.Matern32(1.0, 0.2),
    ],
    ids=["white", "product", "periodic"],
)
def test_kalman_equals_dense_in_gradient_and_posterior(kernel, rng):
    data, models = rows(70, 1, rng), (KalmanGP(kernel, *PARTS), ExactGP(kernel, *PARTS))
    np.testing.assert_allclose(*(loss_and_slope(m, data, data) for m in models), rtol=1e-7)
    X = np.vstack([[[-4.0], [25.0]], rng.uniform(0, 20, (5, 1)), data.X[:2]])
    assert_same_posterior(*(model.condition(data) for model in models), X)


@slow
def test_kalman_stays_accurate_with_little_noise_and_a_long_lengthscale(rng):
    t = np.sort(rng.uniform(0, 10, (600, 1)), axis=0) + 2e4
    data, parts = sg.Data.of(t, np.sin(t)), (k.Matern52(5.0, 9.0), PARTS[0])
    models = [model(*parts, sg.likelihoods.Gaussian(1e-6)) for model in (KalmanGP, ExactGP)]
    np.testing.assert_allclose(*(model.objective(data) for model in models), rtol=1e-6)
    assert_same_posterior(*(model.condition(data) for model in models), t[::99] + 1e-3, 1e-7)


@slow
@pytest.mark.parametrize("kernel", [k.Matern52([1.0, 2.0], 2.0), k.RBF(2.0, 1.0) + k.White(0.1)])
def test_vecchia_with_all_neighbours_equals_dense(kernel, rng):
    data, order = rows(20, 2, rng), np.arange(20)
    near = gathered(data, np.column_stack([earlier_rows(data.X, order, 19), order]))
    local, exact = VecchiaGP(kernel, *PARTS), ExactGP(kernel, *PARTS)
    found, expected = loss_and_slope(local, near, data), loss_and_slope(exact, data, data)
    np.testing.assert_allclose(found, expected, rtol=1e-8)
    assert_same_posterior(local.condition(data), exact.condition(data), rng.uniform(0, 9, (5, 2)))


@pytest.mark.parametrize("width", [2, 20])
def test_neighbours_are_earlier_or_other_rows_and_near(width, rng):
    X, chosen = rng.normal(size=(500, width)), np.arange(500)
    earlier, others = earlier_rows(X, chosen, 5), other_rows(X, chosen, 5)
    assert (earlier < chosen[:, None]).all() and (others != chosen[:, None]).all()
    np.testing.assert_array_equal((earlier >= 0).sum(axis=1)[:15], np.minimum(chosen[:15], 5))
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    found = np.take_along_axis(distances, others, axis=1)
    assert (found <= 1.5 * np.sort(distances)[:, 1:6]).all()
    np.testing.assert_array_equal(Index(X[:2]).nearest(X[:1], 3), [[0, 1, -1]])


@slow
@pytest.mark.parametrize(
    ("basis", "base", "count", "atol"),
    [
        (Hilbert, k.RBF(1.5, 2.0), 60, 1e-4),
        (Hilbert, k.Matern52(1.5, 2.0), 200, 3e-3),
        (Fourier, k.Matern52(1.5, 2.0), 2000, 0.05),
    ],
)
def test_a_large_basis_approaches_the_kernel(basis, base, count, atol, rng):
    data, X = rows(70, 1, rng), np.linspace(1, 19, 7)[:, None]
    kernel = basis.around(base, data.X, count)
    model = SparseGP(Weights(), kernel, *PARTS)
    np.testing.assert_allclose(model.objective(data), ExactGP(kernel, *PARTS).objective(data), 1e-7)
    assert_same_posterior(model.condition(data), ExactGP(base, *PARTS).condition(data), X, atol)


@pytest.mark.parametrize("name", ["kalman", "vecchia", "sparse"])
def test_a_training_step_is_one_program_that_never_calls_the_host(name, rng, float64):
    data = rows(40, 1, rng)
    sparse = SparseGP(sg.layers.InducingPoints(data.X[:5]))
    model = {"kalman": KalmanGP(), "vecchia": VecchiaGP(), "sparse": sparse}[name].initialise(data)
    if name == "vecchia":
        data = gathered(data, np.arange(40).reshape(8, 5))
    steps = np.zeros(step_limits(model).shape[1])
    program = jax.make_jaxpr(slope_of, 0)(sg.models.Model.loss, steps, model, data)
    assert "callback" not in str(program) and "dot_general" in str(program)
