"""A turbine's curve from records with stops and curtailment."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import weibull_min

import stratagp as sg

rng, wind = np.random.default_rng(0), weibull_min(2, scale=8)
speed = wind.rvs(5000, random_state=rng)
power = 2000 * np.clip(((speed * rng.normal(1, 0.03, 5000)) ** 3 - 27) / 1700, 0, 1)
power = np.minimum(
    power + rng.normal(size=5000) * 8, rng.choice([0, 900, 3000], 5000, p=[0.02, 0.02, 0.96])
)

curve = sg.PowerCurve().fit(speed, power)
flagged, energy = curve.underperforming(speed, power), curve.expected_energy(wind)

figure, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
ax.plot(speed[~flagged], power[~flagged], ".", color="grey", markersize=1.5)
ax.plot(speed[flagged], power[flagged], ".", color="C3", markersize=3, label="under-performing")
grid = np.linspace(0, speed.max(), 256)
sg.plots.band(
    grid, curve.predict_dist(grid, faults=False), ax=ax, label="normal running, with 95% interval"
).legend(frameon=False)
ax.set(xlabel="wind speed, m/s", ylabel="power, kW")
ax.set_title(
    f"Expected energy: {energy.mean[0] / 1e3:,.0f} ± {energy.std[0] / 1e3:,.0f} MWh a year"
)
figure.savefig("power_curve.png", dpi=80)
