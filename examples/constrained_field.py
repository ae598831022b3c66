"""A flow without divergence from a few arrows, beside separate GPs for its two components."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a table of your own; default: a simulated flow")
parser.add_argument("--columns", nargs=4, default=["x", "y", "u", "v"], help="place, then vector")
parser.add_argument("--constraint", default="divergence_free", help="or curl_free")
options = parser.parse_args()

if options.file:
    table = sg.read_table(options.file, expect=options.columns)
    X, vectors = np.hsplit(sg.as_numbers(table, options.columns), 2)
else:
    rng = np.random.default_rng(0)
    x, y = (X := rng.uniform(0, 3, (20, 2))).T
    vectors = np.column_stack([np.sin(2 * x) * np.cos(2 * y), -np.cos(2 * x) * np.sin(2 * y)])
    vectors += 0.03 * rng.normal(size=vectors.shape)

models = {
    options.constraint: sg.OperatorRegressor(constraint=options.constraint),
    "separate": sg.GPRegressor(),
}
grid = np.meshgrid(*np.linspace(X.min(axis=0), X.max(axis=0), 40).T)
figure, axes = plt.subplots(1, 2, figsize=(10, 4.8), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    flow = model.fit(X, vectors).predict(np.reshape(grid, (2, -1)).T)
    ax.streamplot(*grid, *flow.T.reshape(2, 40, 40), linewidth=0.7, density=1.2)
    every = 1 + len(X) // 200
    ax.quiver(*X[::every].T, *vectors[::every].T, angles="xy", zorder=3)
    ax.set(title=name.replace("_", " "), xlabel=options.columns[0], ylabel=options.columns[1])
figure.savefig("constrained_field.png", dpi=80)
