"""Cars against buses, planted detours, and false alarms."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import stratagp as sg
from benchmarks import problems
from benchmarks.tasks.timing import timed

STEP = 15  # seconds: longer than the usual step of both kinds of trip, which would tell them apart
DETOURS = [("shift", 300), ("shift", 500), ("arc", 500), ("arc", 1000)]


def _split(mode, seed):
    """Seven tenths of one kind's trips, the rest of them, and all trips of the other kind."""
    table = pd.read_csv(problems.data_file("trajectories/gotrack_car_bus"))
    # Many trips are in the file twice, and would be both learned and tested.
    table = table[
        table["trajectory"] == table.groupby(["time", "lon", "lat"])["trajectory"].transform("min")
    ]
    table = table[table.groupby("trajectory")["time"].transform("size") >= 30]
    own = table["mode"] == mode
    trips = np.random.RandomState(seed).permutation(np.unique(table["trajectory"][own]))
    train = table["trajectory"].isin(trips[: int(0.7 * len(trips))])
    return table[train], table[own & ~train], table[~own]


def _separation(usual, odd):
    """AUROC, and the false positives at which 80% of the odd ones are found."""
    usual, odd = usual.dropna(), odd.dropna()
    labels = np.arange(len(usual) + len(odd)) >= len(usual)
    return roc_auc_score(labels, np.append(usual, odd)), np.mean(
        usual >= np.quantile(odd, 0.2, method="lower")
    )


def modes(mode, window, density, seeds):
    found = {"window": [], "mean": [], "median": [], "deviation": [], "seconds": []}
    for seed in range(int(seeds)):
        train, *tests = _split(mode, seed)
        model = sg.AnomalyDetector(int(window), density=density, step=STEP, random_state=seed)
        found["seconds"].append(timed(model.fit, train)[1])
        windows = [model.score_windows(each) for each in tests]
        found["window"].append(_separation(*(each["score"] for each in windows)))
        found["deviation"].append(_separation(*(model.score_tracks(e)["score"] for e in tests)))
        for name in ("mean", "median"):
            found[name].append(
                _separation(*(e.groupby("track")["score"].agg(name) for e in windows))
            )
    return found


def _with_detour(trip, shape, metres, rng):
    """Two minutes of the trip moved sideways: all by `metres`, or in an arc that reaches as far."""
    starts = max(1, np.sum(trip["time"] < trip["time"].max() - 120))
    phase = (trip["time"] - trip["time"].iloc[rng.integers(starts)]) / 120
    ends, odd = trip[phase.between(0, 1)].iloc[[0, -1]], phase.between(0, 1, "neither")
    angle = np.arctan2(*np.diff(ends[["lat", "lon"]], axis=0)[0]) + np.pi / 2 * rng.choice([-1, 1])
    degrees = odd * metres / 111_195 * (np.sin(np.pi * phase) if shape == "arc" else 1)
    east = degrees * np.cos(angle) / np.cos(np.radians(trip["lat"]))
    return trip.assign(lat=trip["lat"] + degrees * np.sin(angle), lon=trip["lon"] + east, odd=odd)


def detours(density, seeds):
    """AUROC of the trips by their peak score, and of the rows within the trips that have one."""
    found = {f"{shape} {metres}": [] for shape, metres in DETOURS}
    for seed in range(int(seeds)):
        (train, test, _), rng = _split("car", seed), np.random.default_rng(seed)
        model = sg.AnomalyDetector(density=density, step=STEP, random_state=seed).fit(train)
        for kind, scores in zip(DETOURS, found.values(), strict=True):
            moved = pd.concat(
                _with_detour(trip, *kind, rng) for _, trip in test.groupby("trajectory")
            )
            trips = _separation(*(model.score_tracks(each)["peak"] for each in (test, moved)))
            rows = pd.Series(model.score_rows(moved), moved.index)
            scores.append([trips[0], _separation(rows[~moved["odd"]], rows[moved["odd"]])[0]])
    return found


def false_alarms(tail, drift, seeds):
    """The rate of false alarms over the risk, in batch and streaming, after 10,000 scores."""
    found = {}
    for risk in (1e-3, 1e-4):
        ratios = found[str(risk)] = []
        for seed in range(int(seeds)):
            rng, size = np.random.default_rng(seed), 510_000
            scores = {
                "student": rng.standard_t(2.5, size),
                "pareto": rng.pareto(1.5, size),
                "lognormal": rng.lognormal(0, 1, size),
                "normal": rng.normal(size=size),
            }[tail] + (10 * np.sin(np.arange(size) / 10_000) if int(drift) else 0)
            model = sg.ExtremeThreshold(risk, drift=int(drift) or None).fit(scores[:10_000])
            batch, (alarms, seconds) = (
                model.predict(scores[10_000:]),
                timed(model.stream, scores[10_000:]),
            )
            ratios.append([batch.mean() / risk, alarms.mean() / risk])
    return found | {"rate": len(alarms) / seconds}
