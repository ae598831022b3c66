"""Records of dynamical systems, as (u, y, u_test, y_test). Peers' environments can import it."""

import os
from pathlib import Path

import numpy as np

from benchmarks.problems import data_file

# The first and last training row, and the first and last test row.
_SPLITS = {
    "actuator": (0, 512, 512, 1024),
    "drive": (0, 250, 250, 500),
    "ballbeam": (0, 500, 500, 1000),
    "dryer": (0, 500, 500, 1000),
    "gas_furnace": (0, 148, 148, 296),
    "damper": (0, 2000, 2000, 3499),
    "ph": (0, 200, 200, 1000),
    "wiener_hammerstein": (5000, 100_000, 100_000, 184_000),
    "silverbox": (40_650, 105_712, 105_712, 127_400),
}


def _table(name):
    return np.genfromtxt(data_file(name), delimiter=",", names=True)


def opening(name):
    """How many test outputs a simulation is given."""
    return 50 if name in ("cascaded_tanks", "wiener_hammerstein", "silverbox") else 10


def narendra_li(u):
    """The two states at each step, and the output."""
    states, (a, b) = [], (0.0, 0.0)
    for push in u:
        states.append((a, b))
        driven = push**3 / (1 + push**2 + np.cos(a + b) / 2)
        a, b = (
            (a / (1 + a**2) + 1) * np.sin(b),
            b * np.cos(b) + a * np.exp(-(a**2 + b**2) / 8) + driven,
        )
    a, b = np.transpose(states)
    return np.array(states), a / (1 + np.sin(b) / 2) + b / (1 + np.sin(a) / 2)


def record(name, seed=0):
    if name == "narendra_li":
        rng, t = np.random.default_rng(seed), np.arange(300)
        u, new = (
            rng.uniform(-2.5, 2.5, 300),
            np.sin(2 * np.pi * t / 10) + np.sin(2 * np.pi * t / 25),
        )
        return u, narendra_li(u)[1] + 0.1**0.5 * rng.normal(size=300), new, narendra_li(new)[1]
    table = _table(f"sysid/{name}")
    if name == "cascaded_tanks":
        return tuple(table[each] for each in ("u_train", "y_train", "u_test", "y_test"))
    (a, b, c, d), u = _SPLITS[name], table["u2" if name == "ph" else "u"]
    return u[a:b], table["y"][a:b], u[c:d], table["y"][c:d]


def outliers(y, seed, share=0.3):
    """What to add to y: for a share of the steps, its standard deviation times Student's t(2)."""
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(y)) < share * len(y)
    return chosen * y.std() * rng.standard_t(2, len(y))


def airline():
    passengers = _table("series/airline")["passengers"]
    return passengers[:48], passengers[48:]


def known_transition(x):
    return 0.8 * x + 2.5 * np.tanh(-1.5 * x) + 1.5 * np.tanh(3 * x)


def known_system(steps, seed):
    """Inputs, states and outputs of x' = f(x) + u + N(0, 0.1²), y = x + N(0, 0.1²)."""
    rng, x = np.random.default_rng(seed), np.zeros(steps)
    u = rng.uniform(-2, 2, steps)
    for step in range(1, steps):
        x[step] = known_transition(x[step - 1]) + u[step - 1] + 0.1 * rng.normal()
    return u, x, x + 0.1 * rng.normal(size=steps)


def toe_and_pose(sequences):
    """For each trial, every fourth frame: the left toe's place from the root, and the angles."""
    import pandas as pd

    from examples.motion.skeleton import Skeleton

    skeleton = Skeleton(Path(os.environ["STRATAGP_DATA"]) / "latent" / "cmu_mocap_35_skeleton.asf")
    table = pd.read_csv(data_file("latent/cmu_mocap_35")).query("frame % 4 == 1")
    trials = [table[table["sequence"] == each] for each in sequences]
    angles = table.filter(regex="_r[xyz]$").std().loc[lambda std: std > 1e-6].index
    return [skeleton.positions(each)["ltoes"] for each in trials], [
        each[angles].to_numpy() for each in trials
    ]
