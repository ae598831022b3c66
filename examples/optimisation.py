"""Minimising Branin's function with a portfolio, and trading two objectives against each other."""

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg


def branin(x):
    a, b = x["a"], x["b"]
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def beam(x):
    """A light, stiff beam that is no more than three times as high as it is wide."""
    width, height = x["width"], x["height"]
    return {"mass": width * height, "sag": 100 / (width * height**3), "tall": height - 3 * width}


result = sg.minimize(branin, {"a": (-5.0, 10.0), "b": (0.0, 15.0)}, 40, acquisition="no_past")
sizes = {"width": (1.0, 3.0), "height": (2.0, 6.0)}
beams = sg.minimize(beam, sizes, 30, n_objectives=2, n_constraints=1)

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
sg.plots.convergence(result, minimum=5 / (4 * np.pi), ax=axes[0, 0])
sg.plots.surrogate(result, ax=axes[0, 1])
sg.plots.portfolio(result, ax=axes[1, 0])
sg.plots.pareto_front(beams, ax=axes[1, 1])
figure.savefig("optimisation.png", dpi=80)
