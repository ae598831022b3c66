import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import stratagp as sg
from stratagp.applications.ranging.likelihood import nakagami_log_prob
from tests.helpers import reloaded

SQUARE = np.array([[0.0, 0], [10, 0], [10, 10], [0, 10]])
LINE = np.array([[0.0, 0], [3, 0], [7, 0], [10, 0]])


def distances(points, anchors):
    return np.linalg.norm(np.asarray(points)[..., None, :] - anchors, axis=-1)


@pytest.mark.parametrize("std", [2.0, 0.1, 1e-3])
def test_the_density_is_nakagami(std, float64):
    d, power = 3 + std * np.array([-1.2, 0, 2]), 9 + 2 * std**2
    expected = stats.nakagami(power / (4 * std**2), scale=power**0.5).logpdf(d)
    np.testing.assert_allclose(nakagami_log_prob(d, 3.0, std**2, 0.0, 2), expected, atol=1e-7)


def test_an_anchors_error_is_integrated_out(rng, float64):
    true, d = (
        np.linalg.norm([3, 0, 0] + 0.3 * rng.normal(size=(200_000, 3)), axis=1),
        np.array([2.5, 3, 3.6]),
    )
    expected = np.exp(np.asarray(nakagami_log_prob(d[:, None], true, 0.04, 0.0, 3))).mean(axis=1)
    np.testing.assert_allclose(
        np.exp(nakagami_log_prob(d, 3.0, 0.04, 0.09, 3)), expected, rtol=0.04
    )


def test_mirror_images_are_shown_and_a_prior_settles_them():
    ranges, far = distances([4, 3], LINE), [5e5, 6e6]
    found = sg.multilaterate(LINE + far, ranges, range_std=0.05)
    assert found.ambiguous and found.contains(np.add([[4, 3], [4, -3], [4, 0]], far)).tolist() == [
        True,
        True,
        False,
    ]
    np.testing.assert_allclose(found.weights, 0.5, atol=0.01)
    assert np.mean(found.samples[:, 1] > far[1]) == pytest.approx(0.5, abs=0.04)
    fast = sg.multilaterate(LINE, [ranges], range_std=0.05)
    np.testing.assert_allclose(np.sort(fast.modes[0], axis=0), [[4, -3], [4, 3]], atol=0.01)
    np.testing.assert_allclose(np.diag(fast.covariance[0]), np.diag(found.covariance), rtol=0.15)
    assert (
        fast.ambiguous[0]
        and not sg.multilaterate(LINE, ranges, range_std=0.05, prior=([5, 4], 1)).ambiguous
    )
    assert len(sg.plots.position(found, ax=Figure().subplots()).texts) == 2


def test_one_range_gives_a_ring():
    found = sg.multilaterate(SQUARE, [3, np.nan, np.nan, np.nan], range_std=0.05)
    assert not found.located and found.contains([[3, 0], [0, -3], [0, 0]]).tolist() == [
        True,
        True,
        False,
    ]
    fast = sg.multilaterate(SQUARE, [[3, np.nan, np.nan, np.nan], [np.nan] * 4], range_std=0.05)
    assert fast.ambiguous.all() and fast.contains([-3, 0]).all()


@pytest.mark.slow
@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("given", [{"range_std": 0.1}, {}])
def test_regions_cover(dimensions, given, rng):
    anchors, points = rng.uniform(0, 10, (6, dimensions)), rng.uniform(2, 8, (1000, dimensions))
    true = anchors + 0.15 * rng.normal(size=(1000, *anchors.shape))
    ranges = np.abs(distances(points, true) + 0.1 * rng.normal(size=(1000, 6)))
    ranges[::3, 0] = np.nan
    assert (
        0.91
        < sg.multilaterate(anchors, ranges, anchor_std=0.15, **given).contains(points).mean()
        < 0.98
    )
    each = (sg.multilaterate(anchors, own, anchor_std=0.15, **given) for own in ranges[:60])
    assert (
        np.mean([found.contains(point) for found, point in zip(each, points, strict=False)]) > 0.86
    )


@pytest.mark.slow
def test_a_calibration_learns_the_bias_and_the_detours(rng, tmp_path):
    points, bias = rng.uniform(1, 9, (1000, 2)), [0.3, -0.1, 0, 0.2]
    ranges = 1.02 * distances(points, SQUARE) + bias + 0.05 * rng.normal(size=(1000, 4))
    ranges += (rng.random((1000, 4)) < 0.1) * rng.normal(0.6, 0.2, (1000, 4))
    model = reloaded(sg.RangeCalibration().fit(SQUARE, ranges[:500], points[:500]), tmp_path)
    np.testing.assert_allclose(model.errors_.offset, bias, atol=0.02)
    np.testing.assert_allclose(
        [model.errors_.slope, model.errors_.detours], [0.02, 1 / 9], rtol=0.25
    )
    found = sg.multilaterate(SQUARE, ranges[500:], calibration=model)
    assert np.median(np.linalg.norm(found.position - points[500:], axis=1)) < 0.06
    assert 0.9 < found.contains(points[500:]).mean() < 0.99
    with pytest.raises(ValueError, match="another order"):
        sg.multilaterate(SQUARE[::-1], ranges[500:, ::-1], calibration=model)
    anchors, true = (pd.DataFrame(each, columns=["x", "y"]) for each in (SQUARE, points[:500]))
    assert (
        model.summary()
        == sg.RangeCalibration().fit(anchors, ranges[:500], true[["y", "x"]]).summary()
    )


@pytest.mark.slow
def test_one_faulty_range_leaves_the_other_fixes_alone(rng):
    ranges = distances(rng.uniform(1, 9, (500, 2)), SQUARE) + 0.05 * rng.normal(size=(500, 4))
    ranges[7, 1] = 65_535
    np.testing.assert_allclose(sg.multilaterate(SQUARE, ranges).range_std, 0.05, rtol=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ranges": [1, 2, 3]}, "4 anchors"),
        ({"ranges": [1, 2, 3, -1]}, "NaN for a missing"),
        ({"ranges": [np.nan] * 4}, "every range"),
        ({"ranges": pd.Series(["1", "2", "x", "3"])}, "not a number"),
        ({"range_std": 0}, "above 0"),
        ({"anchors": SQUARE.T}, "2 or 3 coordinates"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sg.multilaterate(**{"anchors": SQUARE, "ranges": [7.0] * 4} | arguments)
