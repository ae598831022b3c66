import numpy as np
import pytest

from benchmarks.tasks import prior


@pytest.mark.slow
@pytest.mark.parametrize("name", ["exact", "kalman", "metropolis"])
def test_intervals_cover_data_from_the_models_own_prior(name):
    covered = np.array(prior.coverage(name, 20)["covered"])
    errors = np.abs(covered.mean(axis=0) - [0.5, 0.95, 0.5, 0.95])
    assert np.all(errors < np.minimum(3 * covered.std(axis=0, ddof=1) / 20**0.5, 0.1))
