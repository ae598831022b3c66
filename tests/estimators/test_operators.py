import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import stratagp as sg
from stratagp import kernels
from stratagp.models.fields.functionals import Functionals, Operated
from stratagp.operators import Operator, curl, derivative, divergence, solutions, value
from tests.helpers import reloaded

POSITIONS = {at: (at,) for at in range(3)}


def operated(base, outputs, width=1, averaged=()):
    return Operated(base, Functionals.of([[each] for each in outputs], width, averaged))


@pytest.mark.parametrize(
    ("base", "order", "variance"),
    [(kernels.Matern32(), 1, 3), (kernels.Matern52(), 1, 5 / 3), (kernels.Matern52(), 2, 25)],
)
def test_a_matern_derivative_has_its_variance_at_zero_distance(base, order, variance):
    rows = np.array([[0.3, -1, 2, 0]] * 2)
    gram = operated(base, [derivative(*[1] * order)], 3).gram(rows)
    np.testing.assert_allclose(gram, variance)


def test_an_average_of_a_combination_equals_numerical_integration():
    def covariance(a, b):  # of 2 f + f' at a, with f at b
        return (2 - (a - b)) * np.exp(-((a - b) ** 2) / 2)

    kernel = operated(kernels.RBF(), [2 + derivative(0), value], averaged=[0])
    expected = integrate.dblquad(lambda b, a: covariance(a, b), -1, 2, 1, 2)[0] / 3
    np.testing.assert_allclose(kernel.cross([[0.5, 3, 0]], [[1.5, 1, 1]]), expected)


@pytest.mark.parametrize(
    "base",
    [kernels.Matern12(), kernels.RBF() + kernels.White(), kernels.Stretched(kernels.Brownian())],
)
def test_a_rough_kernel_is_refused(base):
    with pytest.raises(ValueError, match="allows up to order 0"):
        operated(base, [derivative(0)])


@pytest.mark.parametrize(
    ("equations", "vectors"),
    [
        (curl(0, 1, 2), 1),
        (divergence(0, 1), 1),
        (divergence(0, 1, 2), 3),
        ([[derivative(0), derivative(1), 0]], 2),
        ([[derivative(0), 0, derivative(1)], [0, derivative(1), derivative(0)]], 1),
        ([[derivative(0, 0) - 3, 1]], 1),
    ],
)
def test_solutions_meet_their_equations(equations, vectors):
    equations = [[Operator.of(each).among(POSITIONS) for each in row] for row in equations]
    found = solutions(equations, np.array([1e3, 1, 1e-2]))
    assert len(found) == vectors
    for row in equations:
        for vector in found:
            products = sum(map(Operator.__mul__, row, vector))
            size = max((abs(factor) for factor, _ in products.terms), default=1)
            assert all(abs(factor) < 1e-9 * size for factor, _ in products.among(POSITIONS).terms)


@pytest.fixture(scope="module")
def sine():
    """Dates, with a level known at some and its daily change at others."""
    days, noise = np.linspace(0, 30, 24), 0.01 * np.random.default_rng(0).normal(size=(24, 2))
    y = np.column_stack([100 + np.sin(days / 3), np.cos(days / 3) / 3]) + noise
    y[4:, 0] = np.nan
    X = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    return X, days, sg.OperatorRegressor(observed=[value, derivative("day")]).fit(X, y)


def test_slopes_give_the_level(sine, tmp_path):
    X, days, model = sine
    mean, std = reloaded(model, tmp_path).predict(X, return_std=True)
    errors = np.abs(mean[:, 0] - 100 - np.sin(days / 3))
    assert errors.max() < 0.15 and np.all(errors < 4 * std[:, 0])


@pytest.mark.slow
def test_new_operators_are_predicted(sine):
    X, days, model = sine
    np.testing.assert_allclose(model.apply(derivative("day"), X).mean, model.predict(X)[:, 1])
    second = model.apply(derivative("day", "day"), X)
    assert np.all(np.abs(second.mean + np.sin(days / 3) / 9) < 4 * second.std + 1e-3)
    # The average slope over an interval is the difference of its ends.
    ends = [model.predict(X + pd.Timedelta(days=each))[:, 0] for each in (-2, 2)]
    average = model.apply(derivative("day"), X, width=4).mean
    np.testing.assert_allclose(average, (ends[1] - ends[0]) / 4, atol=1e-5)
    with pytest.raises(ValueError, match="lengthscales"):
        model.apply(value, X, width=1e4)


@pytest.mark.slow
def test_averages_give_the_function():
    x, grid = np.arange(0.5, 12)[:, None], np.linspace(1, 11, 40)[:, None]
    model = sg.OperatorRegressor().fit(x, np.sin(1.5 * x[:, 0]) * np.sin(0.75) / 0.75, width=1)
    assert np.abs(model.predict(grid) - np.sin(1.5 * grid[:, 0])).std() < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("method", ["exact", "sparse"])
def test_a_constrained_field_beats_separate_components(method, rng):
    def field(X):
        x, y = X.T
        return np.column_stack([5 + np.sin(2 * x) * np.cos(2 * y), -np.cos(2 * x) * np.sin(2 * y)])

    X, new = rng.uniform(0, 3, (2, 25, 2))
    y = field(X) + 0.03 * rng.normal(size=(25, 2))
    model = sg.OperatorRegressor(constraint="divergence_free", method=method).fit(X, y)
    errors = [
        np.std(each.predict(new) - field(new)) for each in (model, sg.GPRegressor().fit(X, y))
    ]
    assert errors[0] < 0.6 * errors[1]
    step = 1e-5 * np.eye(2)
    slopes = [(model.predict(new + e) - model.predict(new - e)) @ e / 2e-10 for e in step]
    assert np.abs(sum(slopes)).max() < 1e-5 < np.abs(slopes[0]).max()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "observed names 1"),
        ({"constraint": "smooth"}, "constraint must be"),
        ({"constraint": [[1, 0], [0, 1]]}, "leaves nothing free"),
        ({"observed": [value, derivative("z")]}, "column 'z'"),
        ({"observed": [value, value], "constraint": "curl_free"}, "not both"),
    ],
)
def test_bad_settings_are_named(settings, message, rng):
    with pytest.raises(ValueError, match=message):
        sg.OperatorRegressor(**settings).fit(*rng.normal(size=(2, 9, 2)))


@pytest.mark.slow
def test_a_width_may_be_a_duration():
    X, y = (
        pd.DataFrame({"when": pd.date_range("2020", periods=24, freq="30D")}),
        np.sin(np.arange(24) / 2),
    )
    model = sg.OperatorRegressor().fit(X, y, width=X["when"].diff().bfill())
    expected = sg.OperatorRegressor().fit(X, y, width=30).apply(value, X, width=2).mean
    for width in (np.timedelta64(48, "h"), pd.Timedelta(days=2), {"when": pd.Timedelta(days=2)}):
        np.testing.assert_allclose(model.apply(value, X, width=width).mean, expected)
