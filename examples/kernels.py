"""Each kernel on data that it suits, carried beyond them."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.mixture import GaussianMixture

import stratagp as sg
from stratagp import kernels

rng = np.random.default_rng(0)
x, grid = np.sort(rng.uniform(0, 10, 120)), np.linspace(-1, 13, 400)
clumps = np.concatenate([rng.normal(2, 0.5, 60), rng.normal(8, 0.8, 60)])
mixture = GaussianMixture(4, random_state=0).fit(clumps[:, None])
cases = [
    (kernels.Brownian(), x, np.cumsum(rng.normal(size=120) * np.diff(x, prepend=0) ** 0.5)),
    (kernels.Polynomial(degree=2), x, (x - 4) ** 2 / 15),
    (kernels.SpectralMixture(), x, np.sin(3 * x) + np.cos(7.3 * x) / 2),
    (kernels.Gibbs(), x, np.sin(np.exp(x / 3))),
    (
        kernels.Generative.of(mixture),
        clumps,
        np.exp(-((clumps - 2) ** 2)) - np.exp(-((clumps - 8) ** 2)),
    ),
    (kernels.Dictionary(), x, x / 3 + np.sin(2 * x)),
]
figure, axes = plt.subplots(2, 3, figsize=(12, 6), layout="constrained")
for ax, (kernel, inputs, f) in zip(axes.flat, cases, strict=True):
    y = f + 0.1 * rng.normal(size=120)
    model = sg.GPRegressor(kernel).fit(inputs[:, None], y)
    sg.plots.band(grid, model.predict_dist(grid[:, None]), ax=ax).plot(
        inputs, y, "k.", markersize=3
    )
    ax.set_title(kernel.name)
figure.savefig("kernels.png", dpi=80)
