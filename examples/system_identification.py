"""Three simulators of a stiffening spring, learned from 400 noisy steps and run on new inputs."""

import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg

rng = np.random.default_rng(0)
force = np.repeat(rng.uniform(-1.5, 1.5, 60), 10)
position, x, v = np.empty(len(force)), 0.0, 0.0
for step, push in enumerate(force):
    position[step] = x
    v += 0.4 * (push - 0.6 * v - 0.4 * x - x**3)
    x += 0.4 * v
measured = position + 0.08 * rng.normal(size=len(force))
u, y, u_new, y_new = force[:400], measured[:400], force[400:], measured[400:]

figure, rows = plt.subplots(3, 2, figsize=(12, 8), width_ratios=[5, 2], layout="constrained")
for model, (left, right) in zip(
    (sg.NARX(3), sg.RecurrentGP(), sg.StateSpaceGP()), rows, strict=True
):
    dist = model.fit(u, y).simulate(u_new, y_init=y_new[:5])
    sg.plots.simulation(dist, y_new, ax=left)
    sg.plots.residual_correlation(model, u_new, y_new, ax=right)
    left.set_title(
        f"{type(model).__name__}: RMSE {sg.metrics.rmse(y_new[5:], dist):.3f}", loc="left"
    )
figure.savefig("system_identification.png", dpi=100)
