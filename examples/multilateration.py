"""Fixes from a record of ranges, and the posterior of one fix that hears only two anchors."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import stratagp as sg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "file", nargs="?", help="one range a row, the anchors in turn; default: simulated"
)
parser.add_argument("--columns", nargs=3, default=["anchor_x", "anchor_y", "range"])
parser.add_argument("--true", nargs=2, help="columns of the true position, to calibrate on a fifth")
options, rng = parser.parse_args(), np.random.default_rng(0)

calibration = None
if options.file:
    names = options.columns + (options.true or [])
    table = pd.DataFrame(sg.as_numbers(sg.read_table(options.file, expect=names), names))
    table.columns = ["x", "y", "range", "true x", "true y"][: len(names)]
    table["fix"] = table.index // len(table[["x", "y"]].drop_duplicates())
    wide = table.pivot_table("range", "fix", ["x", "y"])
    anchors, ranges = np.array(wide.columns.tolist()), wide.to_numpy()
    if options.true:
        true = table.groupby("fix")[["true x", "true y"]].mean().loc[wide.index]
        known = len(ranges) // 5
        calibration = sg.RangeCalibration().fit(anchors, ranges[:known], true[:known])
        print(calibration.summary())
else:
    anchors = np.array([[0.0, 0], [10, 0], [10, 8], [0, 8]])
    path = [5, 4] + 3 * np.sin(np.linspace(0, 2 * np.pi, 300)[:, None] * [1, 2] + [1, 2])
    ranges = np.linalg.norm(path[:, None] - anchors, axis=2) + 0.1 * rng.normal(size=(300, 4))

fixes = sg.multilaterate(anchors, ranges, calibration=calibration)
errors = {"calibration": calibration} if calibration else {"range_std": fixes.range_std}
one = ranges[np.isnan(ranges).sum(axis=1).argmin()]
found = sg.multilaterate(anchors, np.where(np.arange(len(one)) < 2, one, np.nan), **errors)

figure, (left, right) = plt.subplots(1, 2, figsize=(10.5, 5), layout="constrained")
left.plot(*fixes.position.T, ".", markersize=3)
left.plot(*anchors.T, "k^")
left.set(aspect="equal", title=f"{len(ranges):,} fixes")
sg.plots.position(found, ax=right)
figure.savefig("multilateration.png", dpi=80)
