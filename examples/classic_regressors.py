"""A line learned in batches, LS-SVR, and a mixture that keeps two branches apart."""

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

rng = np.random.default_rng(0)
x, grid = rng.uniform(-3, 3, size=(400, 1)), np.linspace(-3, 3, 200)[:, None]
noise = 0.1 * rng.normal(size=400)
figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")

line, y = sg.BayesianLinearRegression(), x[:, 0] / 2 + 8 * noise
for rows, colour in [(slice(0, 6), "grey"), (slice(6, 100), "C0")]:
    dist = line.partial_fit(x[rows], y[rows]).predict_dist(grid, latent=True)
    sg.plots.band(grid, dist, ax=axes[0], color=colour, label=f"after {rows.stop} rows")
axes[0].plot(x[:100], y[:100], "k.", markersize=3)
axes[0].legend(frameon=False)
axes[0].set_title("BayesianLinearRegression")

y = np.sinc(x[:80, 0]) + noise[:80]
sg.plots.band(grid, sg.BayesianLSSVR().fit(x[:80], y).predict_dist(grid), ax=axes[1])
axes[1].plot(x[:80], y, "k.", markersize=3)
axes[1].set_title("BayesianLSSVR")

y, levels = rng.choice([-1, 1], 400) * (1 + np.sin(x[:, 0]) / 2) + noise, np.linspace(-2, 2, 150)
dist = sg.GaussianMixtureRegressor().fit(x, y).predict_dist(grid)
axes[2].pcolormesh(grid[:, 0], levels, np.exp([dist.log_prob(at) for at in levels]), cmap="Blues")
axes[2].plot(x, y, "k.", markersize=2)
axes[2].set_title("GaussianMixtureRegressor")
figure.savefig("classic_regressors.png", dpi=80)
