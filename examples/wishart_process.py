"""Two series whose spread and correlation drift."""

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

rng = np.random.default_rng(1)
day = np.arange(1000.0)[:, None]
rho, std = 0.8 * np.cos(day[:, 0] / 90), np.exp(np.sin(day[:, 0] / 60) / 2)
a, b = rng.normal(size=(2, 1000))
Y = np.column_stack([std * a, rho * a + np.sqrt(1 - rho**2) * b])
Y[rng.random(Y.shape) < 0.05] = np.nan

model = sg.WishartProcess().fit(day[:750], Y[:750])
fitted, (low, high) = model.covariance(day[:750]), model.covariance_interval(day[:750])
forecast = model.forecast(day[750:], Y[750:]).covariance

figure, axes = plt.subplots(2, sharex=True, figsize=(9, 5), layout="constrained")
for ax, j, truth in zip(axes, [0, 1], [std**2, std * rho], strict=True):
    ax.plot(day, truth, "k--", label="truth")
    ax.plot(day[:750], fitted[:, 0, j], label="fit, with 95% interval")
    ax.fill_between(day[:750, 0], low[:, 0, j], high[:, 0, j], alpha=0.2)
    ax.plot(day[750:], forecast[:, 0, j], label="one day ahead")
axes[0].set_title("Variance of the first series")
axes[1].set(title="Covariance of the two", xlabel="day")
figure.legend(
    *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
)
figure.savefig("wishart_process.png", dpi=80)
