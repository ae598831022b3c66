"""Situations that users of other Gaussian-process libraries have reported, recreated here."""

import copy
import gc
import itertools
import pickle

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import stratagp as sg
from stratagp import kernels
from tests.helpers import smooth_problem

pytestmark = pytest.mark.slow

X, y = smooth_problem(30)
NEW, y_new = smooth_problem(30, seed=1)
Y = np.column_stack([y, 300 * np.cos(X[:, 1]) + 20 * y_new])
SQUARE = [(0.0, 1.0), (0.0, 1.0)]
RUNS = (X[:10] + 2) / 4


def rbf(A, B, lengthscale, variance=1.0):
    return variance * np.exp(-np.sum(((A[:, None] - B) / lengthscale) ** 2, axis=-1) / 2)


def conditioned(kernel, noise, X, y, new=NEW):
    """The latent mean and covariance under an RBF kernel and a zero mean."""
    settings = kernel.lengthscale, kernel.variance
    cross = rbf(X, new, *settings)
    gain = np.linalg.solve(rbf(X, X, *settings) + noise * np.eye(len(X)), cross).T
    return gain @ y, rbf(new, new, *settings) - gain @ cross


def regressor(kernel=None, **settings):
    return sg.GPRegressor(kernel or kernels.RBF(), **{"mean": sg.means.Zero()} | settings)


def held(value):
    return sg.Parameter(value, fixed=True)


def assert_is_dense(model, X, y, known=0.0):
    mean, covariance = conditioned(model.kernel_, model.likelihood_.variance + known, X, y)
    dist = model.predict_dist(NEW, latent=True)
    assert_allclose(dist.mean, mean, atol=1e-4 * y.std())
    assert_allclose(dist.variance, np.diag(covariance), atol=1e-4 * y.var())


def assert_moments(draws, mean, covariance):
    """Within five standard errors."""
    std, error = np.sqrt(np.diag(covariance)), 5 / np.sqrt(len(draws))
    assert np.all(np.abs(draws.mean(axis=0) - mean) < error * std)
    assert np.all(np.abs(np.cov(draws.T) - covariance) < error * np.sqrt(2) * np.outer(std, std))


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, y)


@pytest.fixture(scope="module")
def two_targets():
    return regressor().fit(X, Y)


@pytest.fixture(scope="module")
def sparse():
    return regressor(method="sparse", n_inducing=30, max_iter=20).fit(X, 1e3 * y)


@pytest.fixture(scope="module")
def given():
    """A sloping mean and a white term, with nothing left to learn."""
    kernel = kernels.RBF(held([0.7, 2.0]), held(1.5)) + kernels.White(held(0.2))
    mean = sg.means.Linear(held([3.0, -1.0]), held(10.0))
    return regressor(kernel, mean=mean, likelihood=sg.likelihoods.Gaussian(held(0.1))).fit(X, y)


@pytest.fixture(scope="module")
def classifier():
    """Every input occurs twice, once with each label."""
    return sg.GPClassifier(max_iter=20).fit(np.tile(X[:15], (2, 1)), np.repeat([7, -1], 15))


# Variances, covariances and draws


def test_each_target_has_its_own_standard_deviation(two_targets):
    # scikit-learn/scikit-learn#22174
    std = two_targets.predict(NEW, return_std=True)[1]
    alone = [regressor().fit(X, each).predict(NEW, return_std=True)[1] for each in Y.T]
    assert_allclose(std, np.column_stack(alone), rtol=1e-6)


def test_each_target_has_its_own_covariance(two_targets):
    # scikit-learn/scikit-learn#18065
    found = two_targets.predict_cov(NEW, latent=True)
    for at, target in enumerate(Y.T):
        noise = two_targets.likelihood_[at].variance
        expected = conditioned(two_targets.kernel_[at], noise, X, target)[1]
        assert_allclose(found[..., at], expected, atol=1e-5 * target.var())


def test_draws_of_two_targets_keep_their_scales_and_are_independent(two_targets):
    # scikit-learn/scikit-learn#22175
    draws = two_targets.sample(NEW, 2000).transpose(0, 2, 1).reshape(2000, -1)
    mean, covariance = two_targets.predict(NEW, return_cov=True)
    joint = np.zeros((60, 60))
    joint[:30, :30], joint[30:, 30:] = covariance.transpose(2, 0, 1)
    assert_moments(draws, mean.T.ravel(), joint)


def test_a_constant_target_beside_a_varying_one_is_reproduced(model):
    # scikit-learn/scikit-learn#19703
    both = regressor().fit(X, np.column_stack([y, np.full(30, 2.0)]))
    assert_allclose(both.predict(NEW), np.c_[model.predict(NEW), np.full(30, 2.0)], atol=1e-3)


def test_noise_is_added_to_the_diagonal_alone(sparse):
    # GPflow/GPflow#1461
    added = sparse.predict_cov(NEW) - sparse.predict_cov(NEW, latent=True)
    assert_allclose(added / sparse.likelihood_.variance, np.eye(30), atol=1e-6)


def test_a_sparse_fit_answers_in_the_units_of_the_target(sparse):
    # SheffieldML/GPy#590
    expected = conditioned(sparse.kernel_, sparse.likelihood_.variance, X, 1e3 * y)[0]
    assert_allclose(sparse.predict(NEW), expected, atol=1e3 * y.std() / 100)


def test_a_variance_is_the_same_alone_and_in_a_batch(model):
    # cornellius-gp/gpytorch#635
    together = model.predict_dist(NEW, latent=True).variance
    alone = [model.predict_dist(row[None], latent=True).variance[0] for row in NEW[:4]]
    assert_allclose(alone, together[:4], rtol=1e-8)


def test_one_row_is_enough_to_condition_on():
    # SheffieldML/GPy#748
    assert_allclose(sg.GPRegressor().fit(X[:1], [4.0]).predict(NEW), 4.0, rtol=1e-6)


def test_without_noise_the_rows_are_interpolated_and_drawn_exactly():
    # GPflow/GPflow#503
    line = np.repeat(X[:, :1], 2, axis=1)
    fitted = regressor(likelihood=sg.likelihoods.Gaussian(held(0.0))).fit(line, line.sum(axis=1))
    mean, std = fitted.predict(line, return_std=True)
    assert_allclose(mean, line.sum(axis=1), atol=1e-2)
    assert np.all((std >= 0) & (std < 1e-2))
    assert_allclose(fitted.sample(line, 2000) - mean, 0, atol=5e-2)


def test_the_prior_mean_returns_far_from_the_rows(given):
    # thomaspinder/GPJax#36
    assert_allclose(given.predict(NEW + 100), (NEW + 100) @ [3, -1] + 10)


def test_white_noise_counts_once_at_the_training_inputs(given):
    # scikit-learn/scikit-learn#22945
    trend = X @ [3, -1] + 10
    mean, covariance = conditioned(kernels.RBF([0.7, 2.0], 1.5), 0.3, X, y - trend, X)
    found = given.predict(X, return_cov=True)
    assert_allclose(found[0], trend + mean, atol=1e-4)
    assert_allclose(found[1], covariance + 0.3 * np.eye(30), atol=1e-5)


def test_prior_draws_have_the_mean_and_the_kernel(given):
    # cornellius-gp/gpytorch#2582
    covariance = rbf(NEW, NEW, [0.7, 2.0], 1.5) + 0.3 * np.eye(30)
    assert_moments(given.sample(NEW, 2000, prior=True), NEW @ [3, -1] + 10, covariance)


# State: copies, new rows and the caller's arrays


def test_the_callers_arrays_are_neither_changed_nor_kept(model):
    # scikit-learn/scikit-learn#24340
    inputs, targets, new = X.copy(), y.copy(), NEW.copy()
    fitted = regressor().fit(inputs, targets)
    dist = fitted.predict_dist(new)
    for array, original in [(inputs, X), (targets, y), (new, NEW)]:
        assert_array_equal(array, original)
        array[:] = 0
    assert_allclose(dist.std, model.predict_dist(NEW).std)
    assert_allclose(fitted.predict(NEW), model.predict(NEW))
    assert_allclose(fitted.leave_one_out().mean, model.leave_one_out().mean)


def test_a_refit_on_another_number_of_rows_forgets_the_first(model):
    # SheffieldML/GPy#241
    fitted = copy.deepcopy(model)
    fitted.predict(NEW)
    assert_is_dense(fitted.fit(NEW[:26], y_new[:26]), NEW[:26], y_new[:26])


def test_new_settings_take_effect_whole_and_only_at_the_next_fit(model):
    # cornellius-gp/gpytorch#1556
    fitted = copy.deepcopy(model).set_params(kernel__lengthscale=held(0.3))
    assert_array_equal(fitted.predict(NEW), model.predict(NEW))
    assert_is_dense(fitted.fit(X, y), X, y)
    assert_allclose(fitted.kernel_.lengthscale, 0.3)


def test_a_model_and_its_results_pickle_after_predicting(two_targets):
    # meta-pytorch/botorch#1697
    dist = two_targets.predict_dist(NEW)
    fitted, same = pickle.loads(pickle.dumps((two_targets, dist)))
    assert_array_equal(fitted.predict(NEW), dist.mean)
    assert_array_equal(same.std, dist.std)


def test_rows_added_one_by_one_give_the_dense_posterior(model):
    # cornellius-gp/gpytorch#2660
    fitted = copy.deepcopy(model)
    for at in range(3):
        fitted.update(NEW[[at]], y_new[[at]])
    assert_is_dense(fitted, np.vstack([X, NEW[:3]]), np.append(y, y_new[:3]))


def test_updating_a_copy_leaves_the_original(model):
    # cornellius-gp/gpytorch#705
    copy.copy(model).update(NEW[:1], [50.0], noise_variance=0.3)
    assert_is_dense(model, X, y)


def test_known_noise_of_an_added_row_is_in_the_targets_units():
    # meta-pytorch/botorch#2011
    known = np.linspace(1e3, 1e5, 31)
    fitted = regressor().fit(X, 1e3 * y, noise_variance=known[:30])
    fitted.update(NEW[:1], [900.0], noise_variance=known[30:])
    assert_is_dense(fitted, np.vstack([X, NEW[:1]]), np.append(1e3 * y, 900), known)


def test_discarded_updates_leave_no_arrays_or_programs(model, compilations):
    # cornellius-gp/gpytorch#2631
    def after_trying(rows):
        for at in rows:
            copy.copy(model).update(NEW[[at]], y_new[[at]]).predict(NEW)
        gc.collect()
        return len(jax.live_arrays()), len(compilations)

    before = after_trying(range(2))
    assert after_trying(range(2, 12)) == before


def test_narrow_types_give_what_their_values_do():
    # GPflow/GPflow#1051
    inputs, targets = (60 * (X + 2)).astype(np.uint8), y.astype(np.float32)
    narrow = regressor().fit(inputs, targets).predict(inputs)
    wide = regressor().fit(inputs.astype(float), targets.astype(float)).predict(1.0 * inputs)
    assert_allclose(narrow, wide, atol=1e-5)


# Parameters, bounds and priors


def test_a_zero_mean_stays_zero():
    # thomaspinder/GPJax#330
    assert_is_dense(fitted := regressor().fit(X, y + 5), X, y + 5)
    assert_allclose(fitted.predict(NEW + 1e9), 0, atol=1e-12)


def test_a_parameter_that_starts_on_its_bound_can_leave_it():
    # SheffieldML/GPy#593
    def noise(start):
        likelihood = sg.likelihoods.Gaussian(sg.Parameter(start, bounds=(1e-5, 1.0)))
        return regressor(likelihood=likelihood).fit(X, y).likelihood_.variance

    assert_allclose([noise(1.0), noise(1e-5)], noise(0.02), rtol=0.05)


def test_each_lengthscale_keeps_its_own_bounds(model):
    # scikit-learn/scikit-learn#2798
    lower, upper = model.kernel_.lengthscale * np.array([[0.1, 20], [0.5, 30]])
    fitted = regressor(kernels.RBF(sg.Parameter(bounds=(lower, upper)))).fit(X, y)
    found = fitted.kernel_.lengthscale
    assert np.all((found >= lower * (1 - 1e-9)) & (found <= upper * (1 + 1e-9)))


def test_one_starting_lengthscale_becomes_one_for_each_column():
    # thomaspinder/GPJax#352
    fast, slow = regressor(kernels.RBF(1.0, columns=[0, 1])).fit(X, y).kernel_.lengthscale
    assert slow > 2 * fast


@pytest.mark.parametrize("form", [np.array, list])
def test_a_prior_may_differ_between_columns(form):
    # cornellius-gp/gpytorch#1317
    prior = sg.priors.LogNormal(form([0.5, 3.0]), 1e-3)
    fitted = regressor(kernels.RBF(sg.Parameter(prior=prior))).fit(X, y)
    assert_allclose(fitted.kernel_.lengthscale, [0.5, 3.0], rtol=1e-2)


def test_a_prior_with_more_values_than_its_parameter_is_refused():
    # cornellius-gp/gpytorch#1317
    prior = sg.priors.LogNormal(np.array([0.5, 3.0]), 1e-3)
    with pytest.raises(ValueError, match="lengthscale"):
        regressor(kernels.RBF(sg.Parameter(prior=prior), ard=False)).fit(X, y)


def test_several_lengthscales_without_ard_are_refused():
    # GPflow/GPflow#544
    with pytest.raises(ValueError, match="lengthscale has 2 values"):
        regressor(kernels.RBF([1.0, 2.0], ard=False)).fit(X, y)


# Kernels


def test_a_kernel_refuses_more_lengthscales_than_columns(float64):
    # cornellius-gp/gpytorch#333
    with pytest.raises(ValueError, match="lengthscale"):
        kernels.RBF([1.0, 2.0], 1.0, columns=[0]).gram(X)


def test_each_term_of_a_sum_sees_its_own_columns_in_their_order(float64):
    # GPflow/GPflow#1445
    kernel = kernels.RBF([0.5, 3.0], 1.0, columns=[1, 0]) + kernels.RBF(1.0, 2.0, columns=1)
    expected = rbf(X, NEW, [3.0, 0.5]) + rbf(X[:, 1:], NEW[:, 1:], 1.0, 2.0)
    assert_allclose(kernel.cross(X, NEW), expected)


def test_a_product_ignores_a_column_that_neither_factor_names(float64):
    # SheffieldML/GPy#325
    kernel = kernels.RBF(0.5, 2.0, columns=0) * kernels.RBF(3.0, 1.0, columns=2)
    assert_allclose(kernel.gram(np.insert(X, 1, y, axis=1)), rbf(X, X, [0.5, 3.0], 2.0))


@pytest.mark.parametrize("wrapper", [kernels.Stretched, kernels.Paciorek])
def test_a_wrapper_never_drops_the_columns_of_its_base(wrapper):
    # cornellius-gp/gpytorch#523
    try:
        fitted = regressor(wrapper(base=kernels.RBF(columns=[0])), max_iter=3).fit(X, y)
    except ValueError as refusal:
        assert "columns" in str(refusal)
    else:
        assert_allclose(fitted.predict(NEW * [1, -1]), fitted.predict(NEW), atol=1e-9)


def test_a_sum_keeps_a_product_inside_it(float64):
    # thomaspinder/GPJax#591
    smooth, plane = kernels.RBF(0.8, 2.0), kernels.Linear(0.5, 0.0)
    assert_allclose((smooth + smooth * plane).gram(X), rbf(X, X, 0.8, 2.0) * (1 + X @ X.T / 2))


def test_a_sum_can_be_multiplied_by_itself(float64):
    # thomaspinder/GPJax#428
    total = kernels.RBF(0.8, 2.0) + kernels.Constant(0.5)
    assert_allclose((total * total).gram(X), (rbf(X, X, 0.8, 2.0) + 0.5) ** 2)


def test_a_periodic_kernel_of_two_columns_is_a_valid_product(float64):
    # scikit-learn/scikit-learn#19343
    gram = np.asarray(kernels.Periodic([1.0, 1.7], 0.9, 1.0).gram(X))
    sines = np.sin(np.pi * (X[:, None] - X) / [1.0, 1.7])
    assert_allclose(gram, np.prod(np.exp(-2 * (sines / 0.9) ** 2), axis=-1))
    assert np.linalg.eigvalsh(gram).min() > -1e-12


def test_a_polynomial_kernel_follows_its_formula(float64):
    # SheffieldML/GPy#103
    assert_allclose(kernels.Polynomial(3, 2.0, 0.5, 0.0).gram(X), (1 + X @ X.T / 4) ** 3 / 2)


def test_white_noise_is_independent_on_repeated_rows(float64):
    # GPflow/GPflow#987
    twice = np.tile(X[:15], (2, 1))
    kernel = kernels.RBF(1.0, 1.0) + kernels.White(0.3)
    assert_allclose(kernel.gram(twice), rbf(twice, twice, 1.0) + 0.3 * np.eye(30))


def test_matern_is_accurate_on_nearly_equal_rows_far_from_the_origin(float64):
    # GPflow/GPflow#421
    rows = 1e6 + np.tile(np.c_[X, y][:15], (2, 1)) + 1e-8 * NEW[:, :1]
    s = np.sqrt(5) * np.linalg.norm(rows[:, None] - rows, axis=-1) / 0.01
    expected = (1 + s + s**2 / 3) * np.exp(-s)
    assert_allclose(kernels.Matern52(0.01, 1.0).gram(rows), expected, atol=1e-8)


# Labels


def test_equal_rows_with_opposite_labels_get_even_odds(classifier):
    # scikit-learn/scikit-learn#18683
    assert_array_equal(classifier.classes_, [-1, 7])
    assert_allclose(classifier.predict_proba(NEW), 0.5, atol=1e-2)


def test_the_variance_of_a_label_is_that_of_a_coin(classifier):
    # SheffieldML/GPy#176
    dist = classifier.predict_dist(NEW)
    assert_allclose(dist.variance, stats.bernoulli.var(dist.probabilities[:, 1]))


# Optimisation


def test_tied_runs_all_stay_on_the_front():
    # meta-pytorch/botorch#2201
    optimizer = sg.Optimizer(SQUARE, n_objectives=2)
    optimizer.tell(list(RUNS[:5]), [[1, 2], [2, 1], [1, 2], [2, 2], [1, 3]])
    assert sorted(optimizer.result().front.index) == [0, 1, 2]


def test_batches_take_each_remaining_choice_once():
    # meta-pytorch/botorch#1430
    choices = [[0.001, 0.1, 0.7], [300, 2000, 9000]]
    grid, optimizer = list(itertools.product(*choices)), sg.Optimizer(choices, n_initial=4)
    optimizer.tell([list(each) for each in grid[:5]], y[:5])
    assert sorted(map(tuple, optimizer.ask(2) + optimizer.ask(5))) == grid[5:]


def test_without_a_feasible_run_a_batch_is_distinct_and_heads_for_the_constraint():
    # meta-pytorch/botorch#3009
    optimizer = sg.Optimizer(SQUARE, n_constraints=1)
    optimizer.tell(list(RUNS / 2), [[a + b, 1.5 - a - b] for a, b in RUNS / 2])
    batch = np.array(optimizer.ask(3))
    assert len(np.unique(batch.round(6), axis=0)) == 3
    assert batch[0].sum() > RUNS.sum(axis=1).max() / 2


def test_a_whole_batch_respects_a_constraint_that_is_well_known():
    # meta-pytorch/botorch#898
    optimizer, runs = sg.Optimizer(SQUARE, n_constraints=1), (X[:16] + 2) / 4
    optimizer.tell(list(runs), [[-a - 2 * b, a + b - 1] for a, b in runs])
    batch = np.array(optimizer.ask(4))
    assert np.all((batch >= 0) & (batch <= 1)) and batch.sum(axis=1).max() < 1.05
