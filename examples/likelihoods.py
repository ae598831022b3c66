"""Targets that constant Gaussian noise would describe badly, with 95% intervals."""

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

rng = np.random.default_rng(0)
x, grid = rng.uniform(0, 6, 250), np.linspace(0, 6, 256)
f, scale = np.sin(1.5 * x), 0.05 * np.exp(x / 2.2)
targets = {
    "student_t": f + rng.normal(size=250) * np.where(rng.random(250) < 0.1, 2, 0.1),
    "heteroscedastic": f + scale * rng.normal(size=250),
    "heteroscedastic_student_t": f + scale * rng.standard_t(3, 250),
    "warped": np.exp(f + 0.4 * rng.normal(size=250)),
    "poisson": rng.poisson(np.exp(1 + f)),
    "negative_binomial": rng.negative_binomial(4, 4 / (4 + np.exp(3 + f))),
}
figure, axes = plt.subplots(2, 3, figsize=(12, 6), layout="constrained")
for ax, (name, y) in zip(axes.flat, targets.items(), strict=True):
    model = sg.GPRegressor(likelihood=name).fit(x[:, None], y)
    sg.plots.band(grid, model.predict_dist(grid[:, None]), ax=ax).plot(x, y, "k.", markersize=3)
    ax.set_title(name)
figure.savefig("likelihoods.png", dpi=80)
