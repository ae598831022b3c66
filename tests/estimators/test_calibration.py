import numpy as np
import pytest

from benchmarks.tasks import prior, structured_prior


@pytest.mark.slow
@pytest.mark.parametrize("name", ["exact", "kalman", "fourier", "metropolis"])
def test_intervals_cover_data_from_the_models_own_prior(name):
    covered = np.array(prior.coverage(name, 20)["covered"])
    errors = np.abs(covered.mean(axis=0) - [0.5, 0.95, 0.5, 0.95])
    assert np.all(errors < np.minimum(3 * covered.std(axis=0, ddof=1) / 20**0.5, 0.1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear", "cokriging"])
def test_so_do_those_of_models_with_more_structure(name):
    covered = np.mean(structured_prior.coverage(name, 10)["covered"], axis=0)
    assert np.all(np.abs(covered - [0.5, 0.95, 0.5, 0.95]) < [0.1, 0.05, 0.05, 0.025])
