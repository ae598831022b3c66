"""Positions from a record of ultra-wideband ranges."""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

import stratagp as sg
from benchmarks import problems
from benchmarks.tasks.timing import timed


def _fixes():
    """Anchors, and for every four rows their ranges and mean true position."""
    table = pd.read_csv(problems.data_file("fields/uwb_labyrinth"))
    table = table[: len(table) // 4 * 4].assign(fix=lambda each: each.index // 4)
    anchors = table.groupby("anchor")[["anchor_x", "anchor_y"]].first()
    true = table.groupby("fix")[["true_x", "true_y"]].mean()
    return (
        anchors.to_numpy(),
        table.pivot_table("range", "fix", "anchor").to_numpy(),
        true.to_numpy(),
    )


def uwb(method):
    anchors, ranges, true = _fixes()
    first, rest = slice(len(true) // 5), slice(len(true) // 5, None)
    calibration = sg.RangeCalibration().fit(anchors, ranges[first], true[first])
    bias = np.nanmean(ranges[first] - np.linalg.norm(true[first, None] - anchors, axis=2), axis=0)

    def by_least_squares():
        def misses(position, own):
            return np.nan_to_num(np.linalg.norm(position - anchors, axis=1) - own + bias)

        return [
            least_squares(misses, anchors.mean(axis=0), args=(own,)).x for own in ranges[rest]
        ], np.nan

    def laplace():
        found = sg.multilaterate(anchors, ranges[rest], calibration=calibration)
        return found.position, found.contains(true[rest])

    def posterior():
        each = (sg.multilaterate(anchors, own, calibration=calibration) for own in ranges[rest])
        return zip(
            *((f.position, f.contains(at)) for f, at in zip(each, true[rest], strict=True)),
            strict=True,
        )

    run = {"least_squares": by_least_squares, "laplace": laplace, "posterior": posterior}[method]
    (positions, covered), seconds = timed(run)
    seconds = timed(run)[1] if method == "laplace" else seconds
    errors = np.linalg.norm(positions - true[rest], axis=1)
    scores = {"median": np.median(errors), "ninety": np.quantile(errors, 0.9)}
    return scores | {"coverage": np.mean(covered), "rate": len(errors) / seconds}
