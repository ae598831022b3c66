"""Two fidelities, the sensitivities of an emulator, and the error bars of an ODE solver."""

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

figure, axes = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained")


def rough(x):
    return np.sin(8 * np.pi * x)


def fine(x):
    return (x - np.sqrt(2)) * rough(x) ** 2


many, few = (sg.design([(0.0, 1.0)], n).to_numpy() for n in (50, 14))
grid = np.linspace(0, 1, 300)[:, None]
models = {
    "14 accurate runs alone": sg.GPRegressor().fit(few, fine(few)),
    "With 50 rough runs": sg.MultiFidelityRegressor().fit([many, few], [rough(many), fine(few)]),
}
for ax, (title, model) in zip(axes[0], models.items(), strict=True):
    sg.plots.band(grid, model.predict_dist(grid), ax=ax)
    ax.plot(grid, fine(grid), "k--", linewidth=0.8)
    ax.plot(few, fine(few), "ko")
    ax.set(title=title, xlabel="x", ylim=(-1.7, 0.5))


def ishigami(x):
    return np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])


sg.plots.sensitivity(sg.emulate(ishigami, [(-np.pi, np.pi)] * 3, 64).sobol(), ax=axes[1, 0])

t = np.linspace(0, 20, 400)
solution = sg.solve_ode(lambda t, y: [y[1], -y[0]], (0, 20), [0, 1], t, rtol=0.01)
reach = 1.96 * solution.std[:, 0]
axes[1, 1].fill_between(t, -reach, reach, alpha=0.2, linewidth=0, label="95% band")
axes[1, 1].plot(t, np.sin(t) - solution.mean[:, 0], label="true error")
axes[1, 1].set(title="Solving y″ = −y", xlabel="t")
axes[1, 1].legend(frameon=False, loc="upper left")
figure.savefig("emulation.png", dpi=80)
