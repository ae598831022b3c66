"""A magnetic map from most of a walk, and positioning on it for the rest, with odometry."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "file", nargs="?", help="a walk of your own, in order; default: a simulated one"
)
parser.add_argument("--columns", nargs=5, default=["x", "y", "bx", "by", "bz"])
parser.add_argument("--rows", type=int, help="use only the first so many")
options, rng = parser.parse_args(), np.random.default_rng(0)

if options.file:
    table = sg.read_table(options.file, expect=options.columns)[: options.rows]
    rows = sg.as_numbers(table, options.columns)
    X, readings = np.hsplit(rows[~np.isnan(rows[:, :2]).any(axis=1)], [2])
else:
    X = 2.5 * np.sin(np.linspace(0, 60, 6000)[:, None] * [1, 0.77] + [0, 1])
    poles = rng.uniform([-4, -4, -1.5, -9], [4, 4, -0.8, 9], (80, 4))
    apart = np.pad(X, [(0, 0), (0, 1)])[:, None] - poles[:, :3]
    readings = poles[:, 3] @ (apart / np.linalg.norm(apart, axis=2, keepdims=True) ** 3)
    readings += [20, 0, -40] + 0.5 * rng.normal(size=readings.shape)

split = int(0.85 * len(X))
model = sg.MagneticMap().fit(X[:split], readings[:split])
print(model.summary())

true = X[split:]
steps = np.diff(true, axis=0, prepend=true[:1]) @ [1, 1j]
path = np.cumsum(1.03 * steps * np.exp(0.4j * np.linspace(0, 1, len(true))))
odometry = true[0] + np.column_stack([path.real, path.imag])
found = model.locate(odometry, readings[split:], start=true[0])

figure, (left, right) = plt.subplots(1, 2, figsize=(11.5, 4.8), layout="constrained")
sg.plots.field_map(model, ax=left).set(xlabel=options.columns[0], ylabel=options.columns[1])
right.plot(*true.T, color="lightgrey", linewidth=5, label="true path")
for name, track in {"on the map": found.mean, "dead reckoning": odometry}.items():
    worst = np.linalg.norm(track - true, axis=1).max()
    right.plot(*track.T, linewidth=1, label=f"{name}: off by up to {worst:.2f}")
right.set(aspect="equal", title="Positioning")
figure.legend(loc="outside lower right", frameon=False, ncols=3)
figure.savefig("magnetic_map.png", dpi=80)
