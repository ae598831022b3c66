"""A field learned from a stream, and its prediction at a station that was left out."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import stratagp as sg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="readings of your own; default: simulated ones")
parser.add_argument("--columns", nargs=4, default=["lon", "lat", "date", "value"])
parser.add_argument("--stations", help="a table with the places, joined on the columns in common")
options, rng = parser.parse_args(), np.random.default_rng(0)

if options.file:
    table = sg.read_table(options.file, expect=options.columns[2:])
    table = table.merge(sg.read_table(options.stations)) if options.stations else table
    rows = sg.as_numbers(table, options.columns)
else:
    places = pd.DataFrame(rng.uniform(0, 10, (100, 2)))
    day, x, y = pd.DataFrame({"day": range(200)}).merge(places, "cross").to_numpy().T
    value = x / 10 * np.sin(day / 4) + y / 10 * np.cos(day / 13) + 0.2 * rng.normal(size=len(x))
    rows = np.column_stack([x, y, day, value])
rows = rows[~np.isnan(rows).any(axis=1)]
X, y = (rows := rows[np.argsort(rows[:, 2], kind="stable")])[:, :3], rows[:, 3]

station = X[np.linalg.norm(X[:, :2] - X[:, :2].mean(axis=0), axis=1).argmin(), :2]
held, box = np.all(X[:, :2] == station, axis=1), np.quantile(X[:, :2], [0, 1], axis=0)
model = sg.SpatioTemporalRegressor(bounds=box.T)
for batch in np.array_split(np.flatnonzero(~held), 1 + len(X) // 100):
    model.partial_fit(X[batch], y[batch])
print(model.summary())

figure, (left, right) = plt.subplots(
    1, 2, figsize=(12, 4), width_ratios=[2, 3], layout="constrained"
)
grid = np.meshgrid(*np.linspace(*box, 60).T, X[-1, 2])
field = model.predict(np.reshape(grid, (3, -1)).T).reshape(60, 60)
figure.colorbar(
    left.contourf(grid[0][..., 0], grid[1][..., 0], field, 12), label=options.columns[3]
)
left.plot(*np.unique(X[:, :2], axis=0).T, "w.", *station, "r*")
left.set(title="The latest field", xlabel=options.columns[0], ylabel=options.columns[1])
last = np.flatnonzero(held)[-100:]
sg.plots.band(
    X[last, 2] - X[-1, 2], model.predict_dist(X[last]), ax=right, label="mean, with 95% interval"
)
right.plot(X[last, 2] - X[-1, 2], y[last], "k.", markersize=4, label="readings")
right.set(title="The station left out", xlabel="time before the latest reading")
right.legend(frameon=False)
figure.savefig("streaming_field.png", dpi=80)
