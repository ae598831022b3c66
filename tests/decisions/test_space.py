import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import qmc

import stratagp as sg
from stratagp.decisions.experiments.space import Space


@given(st.integers(1, 10**6), st.integers(0, 300), st.integers(1, 7), st.booleans())
def test_each_whole_number_has_a_place_that_leads_back_to_it(low, span, step, log):
    space = Space.of([sg.Integer(low, low + span, step=step, log=log)])
    assert space.codes(space.everywhere())[:, 0].tolist() == list(range(low, low + span + 1, step))


@given(st.floats(1e-30, 1e30), st.floats(1, 1e6), st.booleans(), st.floats(0, 1))
def test_a_real_never_leaves_its_range(low, ratio, log, place):
    space = Space.of([sg.Real(low, low * ratio, log=log)])
    first, value, last = space.codes(np.array([[0], [place], [1]]))[:, 0]
    assert low == first <= value <= last == low * ratio


def test_steps_are_written_as_people_would():
    space = Space.of([sg.Real(0.1, 0.75, step=0.1)])
    assert space.codes(space.everywhere())[:, 0].tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]


def test_points_keep_their_types():
    space = Space.of({"a": (0, 1), "b": range(2, 9, 3), "c": [(8, 8), None, "x", True, 1]})
    for choice in space.dimensions[2].choices:
        point = space.point(space.read({"A": 0.5, "b": 5, "c": choice, "note": ""}))
        assert list(map(repr, point.values())) == ["0.5", "5", repr(choice)]
    assert isinstance(Space.of(np.array([[0, 1], [2, 3]])).point([0.5, 2]), np.ndarray)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ([(1.0, 0.0)], "low end above"),
        ([(0.0, np.inf)], "finite"),
        ({"rate": (0.0, 1.0, "log")}, "'rate'.*above zero"),
        ([[0, 1]], "bounds or choices"),
        ([["a", "a"]], "twice"),
        ((0.0, 1.0), "not a dimension"),
        ([], "from 1 to 200"),
        ("abc", "not a dimension"),
    ],
)
def test_a_bad_space_is_refused_with_its_cause(space, message):
    with pytest.raises(ValueError, match=message):
        Space.of(space)


def test_a_latin_design_has_a_point_in_each_stretch_and_is_spread_out():
    X = sg.design([(0.0, 1.0)] * 3, 30).to_numpy()
    assert (np.sort((30 * X).astype(int), axis=0) == np.arange(30)[:, None]).all()
    plain = [pdist(qmc.LatinHypercube(3, rng=seed).random(30)).min() for seed in range(20)]
    assert pdist(X).min() > max(plain)


def test_a_sobol_design_can_be_lengthened_and_balances_choices():
    space = {"rate": (1e-4, 1.0, "log"), "kind": ["a", "b", "c", "d"]}
    short, long = (sg.design(space, n, "sobol") for n in (10, 64))
    pd.testing.assert_frame_equal(short, long[:10])
    assert set(long["kind"].value_counts()) == {16} and (long["rate"] < 0.01).sum() == 32
