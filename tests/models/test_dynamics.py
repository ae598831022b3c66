from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import stratagp as sg
from stratagp.estimators.dynamics.linear import autocovariance, autoregression
from stratagp.estimators.dynamics.records import Records
from stratagp.estimators.dynamics.running import mixture_of
from stratagp.estimators.dynamics.variational import Shape, start_revarb
from stratagp.layers import HilbertBasis
from stratagp.models.dynamics import revarb
from stratagp.models.dynamics.multistep import Observer, weights_of, with_weights
from stratagp.models.dynamics.recurrent import Cell, Recurrent
from stratagp.models.dynamics.state_space import BasisFunction, BasisSystem, draw_path
from stratagp.numerics.chunks import scan_rows
from stratagp.numerics.kalman import Moments
from stratagp.numerics.scope import outermost_jit
from stratagp.parameters import unwrap
from stratagp.training import Progress
from stratagp.training.gauss_newton import Block, Expansion, gauss_newton

A, ROOT = np.array([[0.8, 0.3], [-0.3, 0.7]]), np.array([[0.4, 0], [0.1, 0.3]])
C, NOISE, STEPS = np.array([[1.0, 0.5], [0, 1]]), np.array([0.2, 0.3]), 12
pytestmark = pytest.mark.usefixtures("float64")


class Linear(sg.StateSpaceModel):
    def initial(self, key):
        return jax.random.normal(key, (2,))

    def transition(self, key, x, u):
        return A @ x + u + ROOT @ jax.random.normal(key, (2,))

    def log_transition(self, following, x, u):
        return -jnp.sum((np.linalg.inv(ROOT) @ (following - A @ x - u)) ** 2) / 2

    def log_observation(self, y, x, u):
        return jax.scipy.stats.norm.logpdf(y, C @ x, NOISE**0.5)


def linear_system():
    f = BasisFunction(None, np.vstack([A.T, np.ones(2), np.zeros(2)]))
    return BasisSystem(f, BasisFunction(None, np.vstack([C.T, np.zeros((2, 2))])), ROOT, NOISE, 1)


@pytest.fixture(scope="module")
def linear_record():
    rng = np.random.default_rng(0)
    u, y = 0.3 * rng.normal(size=(STEPS, 1)), rng.normal(size=(STEPS, 2))
    y[4], y[7, 0] = np.nan, np.nan
    return u, y


def dense_posterior(u, y):
    """Means and variances of all states and ln p(y), from one Gaussian over the whole record."""
    lags = np.subtract.outer(np.arange(len(y)), np.arange(len(y)))
    G = np.block([[np.linalg.matrix_power(A, abs(k)) * (k >= 0) for k in row] for row in lags])
    shocks = np.kron(np.eye(len(y)), ROOT @ ROOT.T)
    shocks[:2, :2] = np.eye(2)
    mean, K = G @ np.repeat(np.append(0, u[1:]), 2), G @ shocks @ G.T
    seen = ~np.isnan(y.ravel())
    H, values = np.kron(np.eye(len(y)), C)[seen], y.ravel()[seen]
    S = H @ K @ H.T + np.diag(np.tile(NOISE, len(y))[seen])
    gain, evidence = K @ H.T @ np.linalg.inv(S), stats.multivariate_normal(H @ mean, S)
    moments = mean + gain @ (values - H @ mean), np.diag(K - gain @ H @ K)
    return *(each.reshape(-1, 2) for each in moments), evidence.logpdf(values)


def test_the_kalman_filter_equals_the_dense_gaussian(linear_record):
    u, y = linear_record
    system, belief = linear_system(), Moments(np.zeros(2), np.eye(2))
    y, step = np.vstack([[np.nan, np.nan], y[1:]]), jax.jit(BasisSystem.filter)
    for at in range(1, STEPS):
        belief = step(system, belief, u[at], y[at], np.inf)[0]
    mean, variance, _ = dense_posterior(u, y)
    np.testing.assert_allclose([belief.mean, np.diag(belief.covariance)], [mean[-1], variance[-1]])


def test_the_particle_filter_agrees_with_the_kalman_filter(linear_record):
    u, y = linear_record
    found = sg.particle_filter(Linear(), y, u, n_particles=50_000)
    exact = [dense_posterior(u[:end], y[:end]) for end in range(1, STEPS + 1)]
    np.testing.assert_allclose(found.mean, [each[0][-1] for each in exact], atol=0.03)
    np.testing.assert_allclose(found.std**2, [each[1][-1] for each in exact], rtol=0.1)
    assert found.log_likelihood == pytest.approx(exact[-1][2], abs=0.1)


@pytest.mark.slow
def test_the_particle_smoother_agrees_with_the_dense_gaussian(linear_record):
    u, y = linear_record
    paths = sg.particle_smoother(Linear(), y, u, n_paths=1500, n_particles=8000)
    mean, variance, _ = dense_posterior(u, y)
    np.testing.assert_allclose(paths.mean(axis=0), mean, atol=0.07)
    np.testing.assert_allclose(paths.var(axis=0), variance, rtol=0.25)


@pytest.mark.slow
def test_particle_gibbs_keeps_the_posterior_with_three_particles_and_a_wrong_guide(linear_record):
    u, y = (np.vstack([each, each]) for each in linear_record)
    fresh, start = np.arange(2 * STEPS) % STEPS == 0, Moments(np.zeros(2), np.eye(2))

    def sweep(path, key):
        return (path := draw_path(3, linear_system(), start, 0.7 * C, key, path, u, y, fresh)), path

    paths = jax.lax.scan(sweep, np.zeros(y.shape), jax.random.split(jax.random.key(0), 30_000))[1]
    mean, variance, _ = dense_posterior(*linear_record)
    np.testing.assert_allclose(paths.mean(axis=0), np.vstack([mean, mean]), atol=0.03)
    np.testing.assert_allclose(paths.var(axis=0), np.vstack([variance, variance]), rtol=0.1)


def test_particle_methods_name_what_is_wrong():
    with pytest.raises(TypeError, match="instance"):
        sg.particle_filter(Linear, [1.0])
    with pytest.raises(ValueError, match="same steps"):
        sg.particle_filter(Linear(), np.ones((3, 2)), np.ones(2))
    with pytest.raises(ValueError, match="n_particles"):
        sg.particle_filter(Linear(), np.ones((3, 2)), n_particles=1)


def test_the_hilbert_basis_gives_the_kernel(rng):
    X, lengthscale = rng.uniform(-1, 1, (6, 2)), np.array([0.5, 1.5])
    basis = HilbertBasis.around(2 * X, lengthscale, 400)
    F = jax.jit(jax.vmap(lambda x: basis(x)))(X)
    first, second = (sg.kernels.Matern52(lengthscale[at], 2**0.5, columns=at) for at in range(2))
    expected = (first * second).gram(X)
    np.testing.assert_allclose(F * basis.variances(lengthscale, 2.0) @ F.T, expected, atol=0.01)


@pytest.mark.parametrize("precision", [0.02, 1.3])
def test_the_student_terms_equal_their_integrals(precision):
    alpha = revarb.DF / 2
    q, p = (
        stats.gamma(alpha + 0.5, scale=precision / (alpha + 0.5)),
        stats.gamma(alpha, scale=1 / alpha),
    )
    expected = integrate.quad(
        lambda t: q.pdf(t) * (np.log(t / precision) / 2 + p.logpdf(t) - q.logpdf(t)),
        0,
        q.isf(1e-12),
    )[0]
    assert revarb._student_terms(precision) == pytest.approx(expected, abs=1e-6)


def collapsed(mapping, mean, variance, t, spread, r):
    """The collapsed bound for an RBF kernel, straight from its formula."""
    Z, w, height = mapping.inducing.Z, mapping.kernel.lengthscale**-2, mapping.kernel.variance

    def expected(centres, w):
        stretch = 1 + w * variance[:, None]
        return np.prod(
            np.exp(-w * (mean[:, None] - centres) ** 2 / stretch / 2) / stretch**0.5, axis=2
        )

    apart, middles = (
        np.sum(w * (Z[:, None] - Z) ** 2, axis=2),
        (Z[:, None] + Z).reshape(-1, len(w)) / 2,
    )
    K = height * (np.exp(-apart / 2) + mapping.inducing.jitter * np.eye(len(Z)))
    P = height**2 * np.exp(-apart / 4) * (r @ expected(middles, 2 * w)).reshape(K.shape)
    c, log_dets = height * (r * t) @ expected(Z, w), np.linalg.slogdet([K, K + P])[1]
    total = np.sum(np.log(r / (2 * np.pi)) - r * (t**2 + spread + height)) + log_dets @ [1, -1]
    return (total + np.trace(np.linalg.solve(K, P)) + c @ np.linalg.solve(K + P, c)) / 2


@pytest.mark.slow
@pytest.mark.parametrize("robust", [False, True])
def test_revarb_equals_its_formula_over_two_records_with_a_gap(robust, rng):
    records = Records(rng.normal(size=(20, 1)), rng.normal(size=(20, 1)), np.arange(20) % 12)
    records.y[5] = np.nan
    model, rows, data = start_revarb(records, Shape(2, 1, 2, 1, 5, robust, (2, 1)), 0)
    model = unwrap(model)
    beliefs = tuple(
        replace(b, mean=rng.normal(size=(32, 1)), variance=rng.random((32, 1)))
        for b in model.beliefs
    )
    model = replace(model, beliefs=beliefs, precision=rng.random((32, 1)) if robust else None)
    steps, opening, seen = np.flatnonzero(rows.real), np.flatnonzero(~rows.real), records.seen[:, 0]
    below, total = [records.inputs(1), np.zeros((20, 2))], 0.0
    for mapping, belief in zip(model.mappings, beliefs, strict=False):
        m, v = moments = belief.mean[:, 0], belief.variance[:, 0]
        z = [
            np.column_stack([x[steps - 1], x[steps - 2], b])
            for x, b in zip(moments, below, strict=True)
        ]
        total += collapsed(
            mapping, *z, m[steps], v[steps], np.full(20, 1 / mapping.likelihood.variance)
        )
        total += np.log(2 * np.pi * np.e * v[np.append(steps, opening)]).sum() / 2
        total -= np.sum(np.log(2 * np.pi) + m[opening] ** 2 + v[opening]) / 2
        below = [np.column_stack([x[steps], x[steps - 1]]) for x in moments]
    tau, last = model.precision[steps[seen], 0] if robust else np.ones(19), model.mappings[-1]
    total += collapsed(
        last, *(each[seen] for each in below), records.y[seen, 0], 0, tau / last.likelihood.variance
    )
    total += robust * np.sum(revarb._student_terms(tau))
    assert outermost_jit(revarb.Revarb.objective, brief=True)(model, data) == pytest.approx(
        float(total), rel=1e-8
    )


@pytest.mark.slow
def test_the_multistep_expansion_equals_autodiff(rng):
    cells = [Cell.blank(inputs, 2, 3) for inputs in (6, 8, 4)]
    cells = jax.tree.map(lambda each: 0.3 * rng.normal(size=each.shape), cells)
    cells = [replace(each, noise=np.full(2, 0.05)) for each in cells]
    system = Recurrent(tuple(cells[:2]), cells[2])
    observer, weights = (
        Observer(system, Moments(np.zeros(8), np.eye(8)), np.inf),
        weights_of(system),
    )
    np.testing.assert_array_equal(weights_of(with_weights(system, 2 * weights)), 2 * weights)
    fresh, u, y = np.arange(11) % 7 == 0, rng.normal(size=(11, 2)), rng.normal(size=(11, 2))
    found, scale = observer.filter(observer.start, fresh, fresh, u, y)[1], rng.random((11, 2))

    def run(weights):
        return observer.errors(weights, observer.start.mean, fresh, fresh, u, y, found.gain)[1]

    states, errors = map(np.asarray, run(weights))
    np.testing.assert_allclose(errors, y - found.mean, atol=1e-12)
    J = jax.jit(jax.jacrev(lambda each: jnp.ravel(scale * run(each)[1])))(weights)
    zero = np.zeros((8, len(weights))), 0 * weights, np.zeros((len(weights),) * 2)
    steps = fresh, u, states, np.asarray(found.gain), errors, scale
    sums = scan_rows(lambda *each: observer.expand(weights, *each), zero, *steps, size=4)[0]
    np.testing.assert_allclose(sums[1], np.ravel(scale * errors) @ J, atol=1e-10)
    np.testing.assert_allclose(sums[2], J.T @ J, atol=1e-10)


def test_gauss_newton_finds_the_prior_strength_of_a_linear_model(rng):
    F = rng.normal(size=(400, 60))
    y, start = F @ (0.5 * rng.normal(size=60)) + rng.normal(size=400), np.append(np.zeros(60), 7)
    F = np.column_stack([F, np.zeros(400)])

    def misfit(x):
        return np.sum((F @ x - y) ** 2)

    def expand(x):
        return Expansion(misfit(x), F.T @ (F @ x - y), F.T @ F, misfit)

    x, blocks = start, [Block(np.arange(60), np.zeros(60), np.eye(60), 100.0, True)]
    for _ in range(4):
        x, blocks = gauss_newton(expand, x, blocks, 12, Progress())
    strength = blocks[0].strength
    assert strength == pytest.approx(4, rel=0.4) and x[-1] == 7
    np.testing.assert_allclose(
        x[:60], np.linalg.solve(F.T @ F + strength * np.eye(61), F.T @ y)[:60], atol=1e-3
    )


def test_a_mixture_keeps_the_moments_of_its_particles(rng):
    means, variances = rng.exponential(size=(2, 3, 64, 2))
    found = mixture_of(means, variances)
    np.testing.assert_allclose(found[0].mean(axis=1), means.mean(axis=1))
    total = variances.mean(axis=1) + means.var(axis=1)
    np.testing.assert_allclose(found[1].mean(axis=1) + found[0].var(axis=1), total)


def test_yule_walker_recovers_an_autoregression(rng):
    from scipy.signal import lfilter

    series = lfilter([0.5], [1, -1.2, 0.6], rng.normal(size=(50_000, 1)), axis=0)
    coefficients, variance = autoregression(autocovariance(series, 3))
    np.testing.assert_allclose([*coefficients[:, 0], *variance], [1.2, -0.6, 0.25], atol=0.02)


def test_windows_never_reach_into_another_record():
    values = np.arange(6.0)[:, None]
    records = Records(values, values, np.array([0, 1, 2, 0, 1, 2]))
    np.testing.assert_array_equal(records.inputs(1).T, [range(6), [0, 0, 1, 3, 3, 4]])
    np.testing.assert_array_equal(records.take([0, 2, 3, 4]).age, [0, 0, 0, 1])
