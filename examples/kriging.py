"""Kriging on longitude and latitude, with a linear trend from north to south."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import stratagp as sg

rng = np.random.default_rng(0)
sites = pd.DataFrame({"lon": rng.uniform(-10, 30, 80), "lat": rng.uniform(40, 65, 80)})
temperature = 45 - 0.7 * sites["lat"] + 3 * np.sin(sites["lon"] / 5) * np.cos(sites["lat"] / 4)
temperature += 0.3 * rng.normal(size=80)

kernel = sg.kernels.Chordal(columns=["lon", "lat"]) + sg.kernels.Trend(columns="lat")
model = sg.GPRegressor(kernel).fit(sites, temperature)
lon, lat = np.meshgrid(np.linspace(-15, 35, 80), np.linspace(35, 70, 60))
dist = model.predict_dist(pd.DataFrame({"lon": lon.ravel(), "lat": lat.ravel()}))

figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for ax, title, values in zip(
    axes, ["Mean", "Standard deviation"], [dist.mean, dist.std], strict=True
):
    figure.colorbar(ax.contourf(lon, lat, values.reshape(lon.shape), 12), label="°C")
    ax.plot(sites["lon"], sites["lat"], "w.")
    ax.set(title=title, xlabel="longitude", ylabel="latitude")
figure.savefig("kriging.png", dpi=80)
