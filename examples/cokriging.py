"""A target with a long gap is filled in from a related one."""

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

rng = np.random.default_rng(0)
x, grid = np.linspace(0, 10, 80)[:, None], np.linspace(0, 10, 256)[:, None]
f = np.sin(2 * x[:, 0]) * np.cos(x[:, 0] / 2)
Y = np.column_stack([f + 0.1 * rng.normal(size=80), 50 - 20 * f + 2 * rng.normal(size=80)])
Y[35:65, 0] = np.nan

alone, together = sg.GPRegressor().fit(x, Y), sg.Cokriging().fit(x, Y)
print(together.correlation_)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
panels = [
    ("The related target", together, 1),
    ("GPRegressor", alone, 0),
    ("Cokriging", together, 0),
]
for ax, (title, model, target) in zip(axes, panels, strict=True):
    sg.plots.band(grid, model.predict_dist(grid), target=target, ax=ax).set_title(title)
    ax.plot(x, Y[:, target], "k.", markersize=3)
figure.savefig("cokriging.png", dpi=80)
