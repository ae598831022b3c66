"""Drive a skeleton with a speed signal: it walks, breaks into a run, and walks again.

    python walk_and_run.py subject.asf motion.csv --sequences 1 2 3 4 17 18 20
    python walk_and_run.py subject.asf walk_1.amc walk_2.amc run_1.amc run_2.amc

The motion is recorded at 120 frames a second. A table has the columns `sequence`, `frame` and one
for each channel. The script writes walk_and_run.gif, and some of its frames as walk_and_run.png.
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d
from skeleton import METRES, Skeleton

import stratagp as sg

RATE = 30  # frames a second that are kept

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("skeleton")
parser.add_argument("motion", nargs="+")
parser.add_argument("--sequences", nargs="+", type=int, help="those of a table to learn from")
options = parser.parse_args()

skeleton, trials = Skeleton(options.skeleton), []
for path in options.motion:
    if path.lower().endswith(".amc"):
        trials.append(skeleton.read(path))
    else:
        groups = pd.read_csv(path).groupby("sequence")
        trials += [trial for key, trial in groups if key in (options.sequences or [key])]
trials = [trial[:: 120 // RATE] for trial in trials]


def speed_of(trial):
    travelled = np.hypot(
        *(trial[["root_tx", "root_tz"]].iloc[-1] - trial[["root_tx", "root_tz"]].iloc[0])
    )
    return travelled * METRES * RATE / (len(trial) - 1)


speeds = [np.full(len(trial), speed_of(trial)) for trial in trials]
poses = [trial.filter(regex=r"_r[xyz]$|^root_ty$") for trial in trials]
# No trial changes gait, so the posture alone would tell a walk from a run, and the speed would go
# unused. The posture is therefore a line in the speed, and the model learns the swing around it.
line = np.polyfit(np.concatenate(speeds), pd.concat(poses), 1)
swings = [
    pose - np.polyval(line, speed[:, None]) for pose, speed in zip(poses, speeds, strict=True)
]
limbs = pd.concat(swings).std().nlargest(14).index
# Speed does not fix the phase of a stride, so no long simulation can be scored against a record.
model = sg.RecurrentGP(3, input_lags=0, depth=1, width=3, method="revarb", n_inducing=60)
print(model.fit(speeds, [swing[limbs] for swing in swings]).summary())

slow, fast = np.quantile([each[0] for each in speeds], [0.2, 0.9])
first = swings[np.argmin([abs(each[0] - slow) for each in speeds])][limbs][:10]
speed = np.interp(np.arange(280), [0, 95, 105, 185, 195], [slow, slow, fast, fast, slow])
# One path, since the mean of many blurs once their strides fall out of step.
swing, speed = model.sample(speed, y_init=first)[0], speed[len(first) :]
path = pd.DataFrame(np.polyval(line, speed[:, None]), columns=poses[0].columns)
path[limbs] += gaussian_filter1d(swing, 0.7, axis=0)  # less the sensor noise
ends = skeleton.positions(path)
place = np.column_stack([np.cumsum(speed) / RATE, path["root_ty"] * METRES])
colours = [
    "#1f6fb2" if name.startswith("l") and "lower" not in name else "#555555"
    for _, name in skeleton.links
]


def bones(frame):
    return [[ends[name][frame, [2, 1]] + place[frame] for name in link] for link in skeleton.links]


def stage(size):
    figure = Figure(figsize=size, layout="constrained")
    above, below = figure.subplots(2, 1, height_ratios=[2.5, 1])
    above.set(aspect="equal", ylim=(-0.1, 1.9), yticks=[])
    below.plot(place[:, 0], speed, color="black")
    below.set(xlabel="metres", ylabel="speed, m/s", xlim=(-0.5, place[-1, 0] + 0.5))
    return figure, above, below


figure, above, _ = stage((14, 3.4))
for frame in np.searchsorted(place[:, 0], np.arange(0.3, place[-1, 0], 0.62)):
    above.add_collection(LineCollection(bones(frame), colors=colours, linewidths=1))
above.set_xlim(-0.5, place[-1, 0] + 0.5)
figure.savefig("walk_and_run.png", dpi=100)

figure, above, below = stage((5, 4))
body, now = above.add_collection(LineCollection([], colors=colours)), below.axvline(0)


def draw(frame):
    body.set_segments(bones(frame))
    above.set_xlim(place[frame, 0] - 1.7, place[frame, 0] + 1.7)
    now.set_xdata([place[frame, 0]])


draw(0)
figure.draw_without_rendering()
figure.set_layout_engine("none")
FuncAnimation(figure, draw, range(0, len(speed), 2)).save(
    "walk_and_run.gif", PillowWriter(RATE // 2), dpi=80
)
