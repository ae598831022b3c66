"""Eight rows leave the parameters open, and integrating them out says so."""

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

rng = np.random.default_rng(3)
X, grid = rng.uniform(0, 6, size=(8, 1)), np.linspace(-1, 7, 256)[:, None]
y = np.sin(X[:, 0]) + 0.2 * rng.normal(size=8)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, how in zip(axes, ["evidence", "nuts"], strict=False):
    model = sg.GPRegressor(hyperparameters=how).fit(X, y)
    sg.plots.band(grid, model.predict_dist(grid), ax=ax).plot(X, y, "k.")
    ax.set(title=f'hyperparameters="{how}"', ylim=(-3, 3))
print(model.diagnostics_)
axes[2].loglog(
    model.draws_["kernel.lengthscale"], model.draws_["likelihood.variance"], ".", alpha=0.3
)
axes[2].set(title="Draws", xlabel="lengthscale", ylabel="noise variance")
figure.savefig("hyperparameters.png", dpi=80)
