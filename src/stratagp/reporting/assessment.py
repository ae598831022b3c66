"""The numbers of a report: held-out predictions, baselines, importances and suspect rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from stratagp import metrics
from stratagp.decisions.validation import group_numbers, places, time_column, units
from stratagp.estimators.classifier import read_labels
from stratagp.estimators.encoding import read_targets
from stratagp.estimators.summary import relevances
from stratagp.likelihoods import Gaussian
from stratagp.predictive import Marginals, Predictive
from stratagp.tables.labels import find_labels

FEWEST_ROWS = 10
_HELD_ROWS, _BASELINE_ROWS, _CHECKED_ROWS = 5000, 200_000, 50_000
_SHUFFLED_ROWS, _SHUFFLED_COLUMNS = 1000, 30


@dataclass(frozen=True)
class Rows:
    """A table with its targets as numbers, or as positions among the classes."""

    table: pd.DataFrame
    given: Any  # the targets as the user gave them
    Y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None

    @staticmethod
    def of(model: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Rows":
        table = pd.DataFrame(model._table_for(X, y))
        if is_classifier(model):
            given = read_labels(y)
            Y = find_labels(given, model.classes_)
            if (Y < 0).any():
                raise ValueError(f"{given[Y < 0].iloc[0]!r} is none of the model's classes")
        else:
            Y, names = read_targets(y, model.target_names_)
            given = pd.DataFrame(Y, columns=names) if Y.ndim > 1 else pd.Series(Y, name=names[0])
        weights = np.broadcast_to(1.0 if sample_weight is None else sample_weight, len(table))
        rows = Rows(
            table,
            given,
            Y.reshape(len(table), -1),
            np.asarray(weights, float),
            group_numbers(groups, len(table)),
        )
        return rows.take(~np.isnan(rows.Y).all(axis=1) & (rows.weights > 0))

    def take(self, rows: Any) -> "Rows":
        parts = self.table.iloc[rows], self.given.iloc[rows], self.Y[rows], self.weights[rows]
        return Rows(*parts, None if self.groups is None else self.groups[rows])

    def thinned(self, most: int) -> "Rows":
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self.Y))[:most]))


@dataclass(frozen=True)
class Trial:
    """A model with the rows that it learned from, and rows that it has not seen."""

    model: Any
    seen: Rows
    held: Rows
    words: str
    refitted: bool  # Its training rows are then known to be `seen`, in that order.


def hold_out(model: Any, rows: Rows) -> Trial:
    """Fit a copy of the model without a fifth of the rows, chosen as `AutoRegressor` would."""
    if len(rows.Y) < FEWEST_ROWS:
        raise ValueError(f"a report needs {FEWEST_ROWS} rows with a target, not {len(rows.Y)}")
    codes, groups = model._codes(rows.table), rows.groups
    at = (
        None
        if groups is not None
        else time_column(model.encoder_, codes, getattr(model, "time", "auto"))
    )
    unit = units(codes) if groups is None else units(codes, np.arange(len(codes)), groups)
    place = places(unit, None if at is None else codes[:, at], 0)
    held = place >= min(1 - min(0.2, _HELD_ROWS / len(codes)), place.max())
    if is_classifier(model):  # A class that is only held out could not be predicted at all.
        held &= np.isin(rows.Y[:, 0], rows.Y[~held, 0])
    if held.all() or not held.any():
        raise ValueError("no rows can be held out for a report; give it test rows")
    seen, more = rows.take(~held), {}
    if groups is not None and has_fit_parameter(model, "groups"):
        more["groups"] = groups[~held]
    copy = clone(model).fit(seen.table, seen.given, seen.weights, **more)
    how = "at random" if at is None else f"the latest by {model.encoder_.used[at].name}"
    words = (
        f"{held.sum():,} rows were held out ({how}, with "
        f"{'equal inputs' if groups is None else 'groups'} kept together), and a copy of the model "
        f"was fitted to the other {len(seen.Y):,}."
    )
    return Trial(copy, seen, rows.take(held), words, True)


def _only(target: int, Y: np.ndarray) -> np.ndarray:
    return np.where(np.arange(Y.shape[1]) == target, Y, np.nan)


def _baselines(trial: Trial, target: int) -> tuple[dict[str, Any], Any, Any, Any]:
    seen = trial.seen.take(~np.isnan(trial.seen.Y[:, target])).thinned(_BASELINE_ROWS)
    encoder, classes = trial.model.encoder_, is_classifier(trial.model)
    X, new = (encoder.inputs(trial.model._codes(each.table)) for each in (seen, trial.held))
    linear = (
        linear_model.LogisticRegression(max_iter=1000) if classes else linear_model.BayesianRidge()
    )
    trees = (
        ensemble.HistGradientBoostingClassifier
        if classes
        else ensemble.HistGradientBoostingRegressor
    )
    models = {
        "Linear model": make_pipeline(StandardScaler(), linear),
        "Boosted trees": trees(random_state=0, early_stopping=False if classes else "auto"),
    }
    return models, X, seen, new


def _fitted(model: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
    step = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
    return model.fit(X, y, **{f"{step}sample_weight": weights / weights.mean()})


def regression_scores(trial: Trial, target: int) -> pd.DataFrame:
    """A baseline's intervals are Gaussian, with the size of its cross-validated errors."""
    (models, X, seen, new), held = _baselines(trial, target), trial.held
    dist, y = trial.model.predict_dist(held.table), seen.Y[:, target]
    found = {type(trial.model).__name__: metrics.scores(_only(target, held.Y), dist)}
    for name, model in models.items():
        errors = cross_val_predict(model, X, y, cv=3) - y if len(y) > 2 else y - y.mean()
        mean = _fitted(model, X, y, seen.weights).predict(new)[:, None, None]
        noise = Gaussian(np.mean(errors**2) + 1e-300)
        dist = Predictive([Marginals.held([noise], mean, 0 * mean)], (len(new),))
        found[name] = metrics.scores(held.Y[:, target], dist)
    names = ["RMSE", "Log-likelihood", "CRPS", "95% coverage"]
    return pd.DataFrame(found).T.set_axis(names, axis=1)


def class_scores(trial: Trial) -> pd.DataFrame:
    (models, X, seen, new), held, ours = _baselines(trial, 0), trial.held, trial.model
    y, actual = find_labels(seen.given, ours.classes_), find_labels(held.given, ours.classes_)
    chances = {type(ours).__name__: ours.predict_proba(held.table)}
    for name, model in models.items():
        chances[name] = np.zeros((len(new), len(ours.classes_)))
        fitted = _fitted(model, X, y.astype(int), seen.weights)
        chances[name][:, fitted.classes_] = fitted.predict_proba(new)
    right = np.arange(len(new)), actual.astype(int)
    found = {
        name: (np.mean(p.argmax(axis=1) == actual), -np.log(p[right].clip(1e-15)).mean())
        for name, p in chances.items()
    }
    return pd.DataFrame(found, ["Accuracy", "Log-loss"]).T


def importances(trial: Trial, target: int) -> pd.Series:
    """How much the held-out error grows when one input is shuffled, as a multiple of that error."""
    model, held = trial.model, trial.held.take(~np.isnan(trial.held.Y[:, target]))
    held = held.thinned(_SHUFFLED_ROWS)
    codes, used = model._codes(held.table), model.encoder_.used
    relevance = relevances(model.encoder_, model.fits_[target])
    order = np.random.default_rng(0).permutation(len(codes))

    def error(codes: np.ndarray) -> float:
        dist = model.predict_codes(codes)
        if is_classifier(model):
            return metrics.brier(held.given, dist) ** 0.5
        return metrics.rmse(_only(target, held.Y), dist)

    usual, found = error(codes) + 1e-300, {}
    for at, column in enumerate(used):
        if column.name in list(relevance)[:_SHUFFLED_COLUMNS]:
            shuffled = np.where(np.arange(len(used)) == at, codes[order], codes)
            found[column.name] = error(shuffled) / usual
    return pd.Series(found).sort_values(ascending=False, kind="stable")


def suspects(trial: Trial, target: int) -> tuple[pd.DataFrame, int]:
    """The rows that are too unlikely for a table of this size, worst first; and how many were seen.

    Rows that the model learned from have pulled it their way, unless it can leave each one out.
    """
    model, found = trial.model, []
    for rows in (trial.held, trial.seen.thinned(_CHECKED_ROWS)):
        leaves_out = (
            rows is not trial.held and trial.refitted and getattr(model, "codes_", None) is not None
        )
        dist = model.leave_one_out() if leaves_out else model.predict_dist(rows.table)
        if is_classifier(model):
            labels = dist.classes[dist.probabilities.argmax(axis=1)]
            columns = {"actual": rows.given.to_numpy(), "predicted": labels}
            chance = np.exp(dist.log_prob(rows.given))
        else:
            mean, low, high, ranks, below = (
                each.reshape(rows.Y.shape)[:, target]
                for each in (
                    dist.mean,
                    *dist.interval(),
                    dist.cdf(rows.Y),
                    dist.cdf(np.nextafter(rows.Y, -np.inf)),
                )
            )
            columns = {"actual": rows.Y[:, target], "predicted": mean, "lower": low, "upper": high}
            chance = np.minimum(2 * np.minimum(ranks, 1 - below), 1)
        frame = pd.DataFrame({"row": rows.table.index.map(str), **columns, "chance": chance})
        found.append(
            pd.concat([frame, rows.table.reset_index(drop=True)], axis=1, keys=["own", "inputs"])
        )
    every = pd.concat(found, ignore_index=True)
    chances = every["own", "chance"]
    limit = 0.02 if is_classifier(model) else min(0.003, 0.1 / chances.count())
    return every.loc[chances[chances < limit].sort_values().index], int(chances.count())
