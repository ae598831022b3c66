"""Odd stretches in the last quarter of some trips, or of a series, given the rest."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import stratagp as sg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="tracks or a series of your own; default: simulated")
parser.add_argument("--track", help="the column that tells tracks apart, if its name is unusual")
parser.add_argument("--time", help="the same for the times")
options, rng = parser.parse_args(), np.random.default_rng(0)

if options.file:
    table = sg.read_table(options.file)
else:
    trip, time = np.repeat(range(40), 120), np.tile(5.0 * np.arange(120), 40)
    along = time / 600 * rng.uniform(0.85, 1.15, 40)[trip]
    lat = 0.01 * np.where(trip % 2, np.sin(4 * along), -(along**2))
    lat += (trip == 37) * 0.006 * np.exp(-(((time - 330) / 30) ** 2))  # one detour
    place = np.column_stack([10 + 0.06 * along, 50 + lat]) + 5e-5 * rng.normal(size=(len(trip), 2))
    table = pd.DataFrame(place, columns=["lon", "lat"]).assign(trip=trip, time=time)

ordinary, new = table[: 3 * len(table) // 4], table[3 * len(table) // 4 :]
detector = sg.AnomalyDetector(track=options.track, time=options.time).fit(ordinary)
print(detector.summary(), detector.score_tracks(new).nlargest(5, "peak"), sep="\n\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.5), layout="constrained")
sg.plots.tracks(detector, new, ax=left)
right.plot(detector.score_windows(new)["score"], linewidth=0.8)
right.axhline(detector.threshold_, color="C3", label=f"threshold for a risk of {detector.risk}")
right.set(xlabel="window", ylabel="score")
right.legend(frameon=False)
figure.savefig("anomalies.png", dpi=80)
