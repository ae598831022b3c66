"""What two views share, and a motion filled in and continued."""

import numpy as np
from matplotlib import pyplot

import stratagp as sg

rng = np.random.default_rng(0)
figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 3.8), layout="constrained")

common, first, second = rng.normal(size=(3, 150, 1))
views = [
    np.tanh(np.hstack([common, own]) @ rng.normal(size=(2, 8)) / 2)
    + 0.03 * rng.normal(size=(150, 8))
    for own in (first, second)
]
sg.plots.dimensions(sg.MRD(5).fit(views), ax=left)

time = np.arange(160.0)
circle = np.column_stack([np.sin(time / 5), np.cos(time / 5)])
frames = np.tanh(circle @ rng.normal(size=(2, 6)) + 0.5) + 0.05 * rng.normal(size=(160, 6))
seen = (time < 50) | ((time > 75) & (time < 120))
model = sg.DynamicalGPLVM(2, dynamics=sg.kernels.Periodic(), n_inducing=20)
mean, std = model.fit(frames[seen], time=time[seen]).generate(time, return_std=True)
right.fill_between(time, *(mean[:, 0] + 1.96 * sign * std[:, 0] for sign in (-1, 1)), alpha=0.2)
right.plot(time, mean[:, 0], label="generated")
right.plot(time[seen], frames[seen, 0], "k.", markersize=4, label="seen")
right.plot(time[~seen], frames[~seen, 0], "x", color="tab:orange", markersize=4, label="held out")
right.set(xlabel="time", title="One of six channels")
right.legend(frameon=False, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.15))
figure.savefig("views_and_motion.png", dpi=90)
