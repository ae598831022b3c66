"""Magnetic maps, and streams of temperatures."""

import numpy as np
import pandas as pd

import stratagp as sg
from benchmarks import problems
from benchmarks.tasks.timing import timed

PLACE, FIELD, WHERE = ["x", "y"], ["bx", "by", "bz"], ["lon", "lat", "date"]


def _walks():
    """The first four static sequences, and the fifth."""
    table = pd.read_csv(problems.data_file("fields/magnetic"))
    return table[table["sequence"] < 5], table[table["sequence"] == 5]


def _scores(dist, y):
    errors, ranks = dist.mean - np.asarray(y), dist.cdf(y)
    return np.sqrt(np.mean(errors**2)), np.mean(np.abs(ranks - 0.5) < 0.475)


def magnetic(model, rows, seeds):
    (train, test), found = _walks(), []
    for seed in range(int(seeds)):
        some = train.sample(int(rows), random_state=seed).sort_index() if int(rows) else train
        estimator = sg.MagneticMap() if model == "map" else sg.GPRegressor()
        seconds = timed(estimator.fit, some[PLACE], some[FIELD])[1]
        found.append([*_scores(estimator.predict_dist(test[PLACE]), test[FIELD]), seconds])
    return dict(zip(("rmse", "coverage", "seconds"), np.transpose(found).tolist(), strict=True))


def magnetic_speed(rows):
    table = pd.concat(_walks())
    table = table.iloc[np.arange(int(rows)) % len(table)]
    X, y, model = table[PLACE].to_numpy(), table[FIELD].to_numpy(), sg.MagneticMap()
    cold, warm = (timed(model.fit, X, y)[1] for _ in range(2))

    def updates(first, count, predicting):
        for at in range(first, first + count):
            model.partial_fit(X[at : at + 1], y[at : at + 1])
            if predicting or at == first + count - 1:
                model.predict(X[at : at + 1])

    rates = {"updates": 5000 / timed(updates, 0, 5000, False)[1]}
    updates(5000, 2, True)
    return {
        "cold": cold,
        "warm": warm,
        "with_predictions": 200 / timed(updates, 5002, 200, True)[1],
    } | rates


def dead_reckoning(X, rng):
    """Odometry whose heading wanders and veers, with an error of scale and noise on each step."""
    steps = np.diff(X, axis=0, prepend=X[:1]) @ [1, 1j]
    noise = np.sqrt(np.abs(steps)) * rng.normal(size=(3, len(X)))
    heading = np.cumsum(0.03 * noise[0] + 0.01 * rng.choice([-1, 1]) * np.abs(steps))
    path = np.cumsum(
        rng.normal(1, 0.03) * steps * np.exp(1j * heading) + 0.02 * (noise[1] + 1j * noise[2])
    )
    return X[0] + np.column_stack([path.real, path.imag])


def positioning(seeds):
    train, test = _walks()
    model, X, found = sg.MagneticMap().fit(train[PLACE], train[FIELD]), test[PLACE].to_numpy(), []
    for seed in range(int(seeds)):
        odometry = dead_reckoning(X, np.random.default_rng(seed))
        known, seconds = timed(lambda o=odometry: model.locate(o, test[FIELD], start=X[0]))
        unknown = model.locate(odometry, test[FIELD])
        errors = [np.linalg.norm(each - X, axis=1) for each in (odometry, known.mean, unknown.mean)]
        found.append(
            [
                errors[0].max(),
                np.median(errors[1]),
                errors[1].max(),
                errors[2][1000:].max(),
                seconds,
            ]
        )
    names = "odometry", "median", "largest", "largest_without_start", "seconds"
    return dict(zip(names, np.transpose(found).tolist(), strict=True))


def _temperatures():
    """Daily highs, with a tenth of the stations and a tenth of the weeks marked as held out."""
    table = pd.read_csv(problems.data_file("fields/noaa_daily"), parse_dates=["date"])
    table = table.merge(pd.read_csv(problems.data_file("fields/noaa_stations")))
    table, rng = table.dropna(subset="tmax").sort_values("date"), np.random.default_rng(0)
    week = (table["date"] - table["date"].min()).dt.days // 7
    stations = table["station"].isin(rng.choice(table["station"].unique(), 14, replace=False))
    return table, stations, week.isin(rng.choice(week.max(), 21, replace=False))


def _waves(table):
    angle = 2 * np.pi * table["date"].dt.day_of_year.to_numpy()[:, None] / 365.25 * [1, 2]
    return np.column_stack([np.ones(len(table)), np.sin(angle), np.cos(angle)])


def _seasonal(table, weeks):
    """Two harmonics of the year for each station, held out or not, from the weeks that are kept."""
    waves, mean = _waves(table), np.empty(len(table))
    for rows in table.groupby("station").indices.values():
        kept = rows[~weeks.to_numpy()[rows]]
        mean[rows] = waves[rows] @ np.linalg.lstsq(waves[kept], table["tmax"].to_numpy()[kept])[0]
    return mean


def temperatures(model):
    table, stations, weeks = _temperatures()
    parts = {"stations": stations & ~weeks, "weeks": weeks & ~stations, "both": stations & weeks}
    if model == "seasonal":
        squares = (_seasonal(table, weeks) - table["tmax"]) ** 2
        return {name: [squares[rows].mean() ** 0.5, np.nan] for name, rows in parts.items()} | {
            "seconds": 0
        }
    kept, estimator, y = ~stations & ~weeks, sg.SpatioTemporalRegressor(), table["tmax"]
    if model == "separable":  # on what is left by seasons that change linearly with the place
        space, time = sg.kernels.Matern32(columns=WHERE[:2]), sg.kernels.Matern12(columns="date")
        estimator, plane = (
            sg.GPRegressor(space * time, method="vecchia"),
            table[WHERE[:2]].assign(one=1),
        )
        terms = (_waves(table)[:, None] * plane.to_numpy()[..., None]).reshape(len(table), -1)
        y = y - terms @ np.linalg.lstsq(terms[kept], y[kept])[0]

    def run():
        estimator.fit(table[kept][WHERE], y[kept])
        return {n: _scores(estimator.predict_dist(table[r][WHERE]), y[r]) for n, r in parts.items()}

    scores, seconds = timed(run)
    return scores | {"seconds": seconds}


def stream(years):
    """Microseconds a reading in each quarter of a stream that repeats the four years."""
    table = _temperatures()[0]
    days = (table["date"] - table["date"].min()).dt.days
    X, y = table[WHERE].assign(date=days).to_numpy(float), table["tmax"].to_numpy()
    X = np.vstack([X + np.array([0, 0, 1461 * at]) for at in range(int(years) // 4)])
    y, model, times = np.resize(y, len(X)), sg.SpatioTemporalRegressor(), []
    for rows in np.array_split(np.arange(len(X)), 4):
        single, rest = rows[:20_000], rows[20_000:]
        seconds = timed(
            lambda s=single: [model.partial_fit(X[at : at + 1], y[at : at + 1]) for at in s]
        )[1]
        times.append(1e6 * seconds / len(single))
        model.partial_fit(X[rest], y[rest])
    return {"microseconds": times, "solve": timed(model.predict, X[:1])[1], "readings": len(X)}
