import numpy as np
import pytest
from scipy import integrate, stats

import stratagp as sg
from stratagp.decisions.numerical import quadrature
from stratagp.decisions.numerical.ode import Wiener
from stratagp.numerics.square_root import Rooted, advanced, given
from stratagp.parameters import unwrap


def test_kernel_means_equal_sums_over_a_grid(float64):
    kernel, X = unwrap(sg.kernels.Blend([0.3, 0.15], 2.0, 1.5)), np.array([[0.1, 0.4], [1.2, 0.9]])
    (a, u), (b, v) = np.polynomial.legendre.leggauss(40), np.polynomial.legendre.leggauss(50)
    grid = np.stack(np.meshgrid((a + 1) / 2, 0.5 + 0.7 * b), -1).reshape(-1, 2)
    weights = np.outer(0.7 * v * stats.norm.pdf(0.7 * b, 0, quadrature.STD), u / 2).ravel()
    once, twice = quadrature.kernel_means(kernel, X, np.array([False, True]))
    np.testing.assert_allclose(once, kernel.cross(X, grid) @ weights, rtol=1e-5)
    np.testing.assert_allclose(twice, weights @ kernel.gram(grid) @ weights, rtol=1e-5)


@pytest.mark.slow
def test_an_integral_over_an_interval_and_a_normal():
    measure = {"a": (1.0, 4.0), "b": sg.priors.Normal(2.0, 0.5)}
    found = sg.integrate(lambda x: x["a"] ** 2 * np.cos(x["b"]), measure, 40)
    exact, (low, high) = 21 * np.cos(2) * np.exp(-1 / 8), found.interval(0.99)
    assert low < exact < high and high - low < 0.01 and len(found.history) == 40
    with pytest.raises(ValueError, match="plain interval"):
        sg.integrate(sum, [range(4)], n_initial=3)


@pytest.mark.slow
def test_integrals_of_random_functions_are_covered_about_as_claimed():
    from benchmarks.integrands import genz

    cases = [
        genz(family, 2, seed)
        for family in ("oscillatory", "product", "corner", "gaussian", "kink", "jump")
        for seed in range(100, 106)
    ]
    found = [(sg.integrate(f, [(0.0, 1.0)] * 2, 25), exact) for f, exact in cases]
    inside = [
        np.mean([abs(r.mean - exact) < np.ptp(r.interval(p)) / 2 for r, exact in found])
        for p in (0.5, 0.95)
    ]
    assert 0.3 <= inside[0] <= 0.8 and inside[1] >= 0.86


def test_square_root_steps_equal_the_dense_formulas(rng):
    state, A, noise = (
        Rooted(rng.normal(size=4), rng.normal(size=(4, 4))),
        *rng.normal(size=(2, 3, 4)),
    )
    error, P = Rooted(rng.normal(size=3), rng.normal(size=(3, 3))), state.root @ state.root.T
    S = A @ P @ A.T + noise @ noise.T
    G = P @ A.T @ np.linalg.inv(S)
    after = given(state, A, noise, error)
    ahead = advanced(state, A, noise)
    np.testing.assert_allclose(ahead.root @ ahead.root.T, S)
    np.testing.assert_allclose(after.mean, state.mean + G @ error.mean)
    np.testing.assert_allclose(
        after.root @ after.root.T, P + G @ (error.root @ error.root.T - S) @ G.T
    )


def test_the_prior_is_integrated_white_noise():
    from scipy.linalg import expm

    drift, (A, root) = np.eye(4, k=1), Wiener(3, 1).over(0.7, np.array([2.0]))
    np.testing.assert_allclose(A, expm(0.7 * drift), atol=1e-15)
    noise = integrate.quad_vec(lambda t: 4 * np.outer(*[expm(t * drift)[:, -1]] * 2), 0, 0.7)[0]
    np.testing.assert_allclose(root @ root.T, noise)


@pytest.mark.parametrize("rtol", [1e-2, 1e-5])
def test_an_oscillator_is_solved_with_honest_bars(rtol):
    t = np.linspace(0.1, 12, 150)
    found = sg.solve_ode(
        lambda t, y: [1e6 * y[1], -y[0] / 1e6],
        (0, 12),
        [0, 1],
        t,
        rtol=rtol,
        atol=[rtol * 1e3, rtol / 1e3],
    )
    exact = np.column_stack([1e6 * np.sin(t), np.cos(t)])
    assert np.all(np.abs(found.mean - exact).max(axis=0) < rtol * np.array([1e6, 1]))
    assert 0.85 <= sg.metrics.coverage(exact, found) <= 0.99


def test_backwards_unsorted_and_stiff():
    def f(t, y):
        return -1e5 * (y - np.cos(t)) - np.sin(t)

    stiff = sg.solve_ode(f, (0, 3), 1.0)
    assert stiff.steps < 300 and stiff.t[[0, -1]].tolist() == [0, 3]
    np.testing.assert_allclose(stiff.mean[:, 0], np.cos(stiff.t), atol=1e-4)
    back = sg.solve_ode(lambda t, y: 2 * t * y, (1, 0), [np.e], [0.2, 1, 0, 0.7])
    np.testing.assert_allclose(back.mean[:, 0], np.exp(back.t**2), rtol=1e-4)
    assert sg.solve_ode(lambda t, y: 0 * y, (0, 1), [2.0], [1]).mean == pytest.approx(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda t, y: y**2, (0, 2), [1.0]), r"stopped at t = (1|0.9999)"),
        ((lambda t, y: [1, 2], (0, 1), [1.0]), "gives 2 values"),
        ((lambda t, y: y, (0, 1), [1.0], [2]), "t_eval"),
        ((lambda t, y: 1j * y, (0, 1), [1.0]), "complex"),
        ((lambda t, y: y, (1, 1), [1.0]), "t_span"),
        ((lambda t, y: y, (0, 1), [np.nan]), "y0"),
    ],
)
def test_a_problem_without_a_solution_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        sg.solve_ode(*arguments)


def test_a_pulse_after_a_rest_is_not_stepped_over():
    found = sg.solve_ode(lambda t, y: 10.0 * (4 < t < 6) - y / 10, (0, 24), [0.0], [6])
    assert found.mean.item() == pytest.approx(100 * (1 - np.exp(-0.2)), rel=1e-3)


def test_an_integral_across_a_jump_is_in_its_interval():
    edges = np.random.default_rng(0).uniform(0.1, 0.9, 20)
    found = [sg.integrate(lambda x, at=at: float(x[0] < at), [(0.0, 1.0)], 16) for at in edges]
    widths = np.array([np.ptp(each.interval(0.95)) for each in found])
    assert np.mean(np.abs([each.mean for each in found] - edges) < widths / 2) >= 0.9
    assert np.median(widths) < 4 / 16
