import numpy as np
import pytest
from scipy import stats

import stratagp as sg
from stratagp import priors
from stratagp.parameters import free_parameters, log_prior, move, step_limits, unwrap
from stratagp.parts import Scales
from tests.helpers import smooth_problem

SCALES = Scales.of(*smooth_problem(20))


def test_steps_move_free_parameters_in_their_own_units():
    tree = sg.Parameter([2.0, 3.0]), sg.Parameter(5.0, fixed=True), sg.Parameter(-1.0, unit=10.0)
    positive, fixed, signed = unwrap(move(tree, np.array([1.0, 0.0, 0.5])))
    np.testing.assert_allclose(positive, [2 * np.e, 3])
    assert (fixed, signed) == (5.0, 4.0)


def test_step_limits_reach_the_bounds():
    tree = sg.Parameter(2.0, bounds=(0.5, 8)), sg.Parameter(0.0, unit=2.0, bounds=(-1, None))
    lowest, highest = (unwrap(move(tree, steps)) for steps in step_limits(tree))
    np.testing.assert_allclose([lowest, highest], [(0.5, -1), (8, np.inf)])


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (priors.Normal(1.0, 2.0), stats.norm(1, 2)),
        (priors.LogNormal(3.0, 0.5), stats.lognorm(0.5, scale=3)),
        (priors.Gamma(2.0, 4.0), stats.gamma(2, scale=0.25)),
    ],
)
def test_prior_is_a_density_of_the_step(prior, reference, float64):
    np.testing.assert_allclose(
        log_prior(sg.Parameter(1.5, prior=prior)), reference.logpdf(1.5) + np.log(1.5)
    )
    assert log_prior(sg.Parameter(1.5, prior=prior, fixed=True)) == 0


def test_left_out_values_start_from_the_data_and_given_ones_stay():
    kernel = sg.kernels.RBF(sg.Parameter(bounds=(7.0, 9.0)), sg.Parameter(3.0, fixed=True))
    started = kernel.initialise(SCALES)
    assert list(started.lengthscale.value) == [7.0, 7.0]
    assert started.variance.value == 3.0
    assert len(free_parameters(started)) == 1


@pytest.mark.parametrize(
    ("lengthscale", "message"),
    [
        (-1.0, "not negative"),
        (np.nan, "finite"),
        (0.0, "start of 0"),
        ([1.0, 2.0, 3.0], "3 values, but needs 1 or 2"),
        (sg.Parameter(1.0, bounds=(2, 3)), "outside its bounds"),
        (sg.Parameter(bounds=(3, 2)), "lower bound above"),
    ],
)
def test_bad_starts_are_named(lengthscale, message):
    with pytest.raises(ValueError, match=f"RBF.lengthscale.*{message}"):
        sg.kernels.RBF(lengthscale).initialise(SCALES)


def test_means():
    X = np.array([[1.0, 2.0], [3.0, 5.0]])
    np.testing.assert_allclose(sg.means.Linear([2.0, 1.0], 0.5)(X), [[4.5], [11.5]])
    np.testing.assert_allclose(
        sg.means.Linear([2.0, 1.0], 0.5).initialise(SCALES)(X), [[4.5], [11.5]]
    )
    np.testing.assert_allclose(sg.means.Constant(2.0)(X), [[2], [2]])
    np.testing.assert_allclose(sg.means.Identity()(X), X)
    assert not np.any(sg.means.Zero()(X))


def test_projection_keeps_the_principal_direction(rng):
    X = rng.normal(size=(200, 1)) * [1.0, 2.0, -1.0] + 5
    projected = np.asarray(sg.means.Linear.projection(X, 1, X.std(axis=0))(X))
    np.testing.assert_allclose([projected.mean(), projected.var()], [0, 3], atol=1e-10)
