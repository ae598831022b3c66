"""A monthly series split into its trend and its season."""

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

rng = np.random.default_rng(0)
month = np.arange(156.0)[:, None]
y = 100 + month[:, 0] ** 1.5 / 60 + 6 * np.sin(np.pi * month[:, 0] / 6) ** 3 + rng.normal(size=156)

kernel = sg.kernels.RBF() + sg.kernels.Periodic(period=12)
model = sg.GPRegressor(kernel).fit(month[:120], y[:120])
parts = model.decompose(month)

figure, axes = plt.subplots(3, sharex=True, figsize=(8, 6), layout="constrained")
sg.plots.band(month, model.predict_dist(month), ax=axes[0]).plot(
    month[:120], y[:120], "k.", markersize=3
)
axes[0].set_title("Data and forecast")
sg.plots.band(month, parts["RBF"], ax=axes[1]).set_title("Trend, about the mean")
sg.plots.band(month, parts["Periodic"], ax=axes[2]).set(title="Season", xlabel="month")
figure.savefig("trend_and_season.png", dpi=80)
