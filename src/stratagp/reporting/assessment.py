"""The numbers of a report: held-out predictions, baselines, importances and suspect rows."""

import copy
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model
from sklearn.base import clone, is_classifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from stratagp import metrics
from stratagp.decisions.validation import group_numbers, places, time_column, units
from stratagp.estimators.arguments import read_targets
from stratagp.estimators.classifier import read_labels
from stratagp.estimators.summary import relevances
from stratagp.estimators.supervised import per_target
from stratagp.likelihoods import Gaussian
from stratagp.predictive import Marginals, Predictive
from stratagp.tables.labels import find_labels

FEWEST_ROWS = 10
_HELD_ROWS, _BASELINE_ROWS, _CHECKED_ROWS = 5000, 200_000, 50_000
_SHUFFLED_ROWS, _SHUFFLED_COLUMNS = 1000, 30


def _own_columns(model: Any, table: Any) -> pd.DataFrame:
    """The model's columns under its own names, so that a copy of it learns from no others."""
    encoder, frame = model.encoder_, pd.DataFrame(table)
    where = iter(encoder.places(table, type(model).__name__))
    columns = {
        column.name: frame.iloc[:, next(where)] if column.used else frame.get(column.name, np.nan)
        for column in encoder.columns
    }
    found = pd.DataFrame(columns, index=frame.index)
    found.attrs = frame.attrs
    return found


@dataclass(frozen=True)
class Rows:
    """A table with its targets as numbers, or as positions among the classes."""

    table: pd.DataFrame
    given: Any  # the targets as the user gave them
    Y: np.ndarray
    weights: np.ndarray
    noise: np.ndarray
    groups: np.ndarray | None

    @staticmethod
    def of(
        model: Any, X: Any, y: Any, noise: Any = None, weights: Any = None, groups: Any = None
    ) -> "Rows":
        table = _own_columns(model, model._table_for(X, y))
        if is_classifier(model):
            given = read_labels(y)
            Y = find_labels(given, model.classes_)
            if (Y < 0).any():
                raise ValueError(f"{given[Y < 0].iloc[0]!r} is none of the model's classes")
        else:
            Y, names = read_targets(y, model.target_names_)
            given = pd.DataFrame(Y, columns=names) if Y.ndim > 1 else pd.Series(Y, name=names[0])
        Y = Y.reshape(len(table), -1)
        weights = per_target("sample_weight", weights, Y.shape, 1.0)
        noise, Y = (
            per_target("noise_variance", noise, Y.shape, 0.0),
            np.where(weights > 0, Y, np.nan),
        )
        rows = Rows(table, given, Y, weights, noise, group_numbers(groups, len(table)))
        return rows.take(~np.isnan(Y).all(axis=1))

    def take(self, rows: Any) -> "Rows":
        parts = (
            None if each is None else getattr(each, "iloc", each)[rows]
            for each in vars(self).values()
        )
        return Rows(*parts)  # type: ignore[arg-type]

    @property
    def known(self) -> dict[str, Any]:
        """The keyword for known noise, if there is any."""
        return {"noise_variance": self.noise} if self.noise.any() else {}

    def seen_by(self, model: Any) -> Any:
        """The model, with these rows' known noise in each of its distributions."""
        model = copy.copy(model)
        model.predict_dist = functools.partial(type(model).predict_dist, model, **self.known)
        return model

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


def _places(model: Any, rows: Rows) -> tuple[np.ndarray, int | None]:
    """Each row's place in the order in which rows are held out, and the time column if any."""
    codes = model._codes(rows.table)
    if rows.groups is not None:
        return places(units(codes, np.arange(len(codes)), rows.groups), None, 0), None
    at = time_column(model.encoder_, codes, getattr(model, "time", "auto"))
    return places(units(codes), None if at is None else codes[:, at], 0), at


def hold_out(model: Any, rows: Rows) -> Trial:
    """Fit a copy of the model without a fifth of the rows, chosen as `AutoRegressor` would."""
    if len(rows.Y) < FEWEST_ROWS:
        raise ValueError(f"a report needs {FEWEST_ROWS} rows with a target, not {len(rows.Y)}")
    (place, at), groups = _places(model, rows), rows.groups
    held = place >= min(1 - min(0.2, _HELD_ROWS / len(place)), place.max())
    if is_classifier(model):  # A class that is only held out could not be predicted at all.
        held &= np.isin(rows.Y[:, 0], rows.Y[~held, 0])
    if held.all() or not held.any():
        raise ValueError("no rows can be held out for a report; give it test rows")
    more = (seen := rows.take(~held)).known
    if groups is not None and has_fit_parameter(model, "groups"):
        more["groups"] = groups[~held]
    refitted = clone(model).fit(seen.table, seen.given, seen.weights, **more)
    how = "at random" if at is None else f"the latest by {model.encoder_.used[at].name}"
    words = (
        f"{held.sum():,} rows were held out ({how}, with "
        f"{'equal inputs' if groups is None else 'groups'} kept together), and a copy of the model "
        f"was fitted to the other {len(seen.Y):,}."
    )
    return Trial(refitted, seen, rows.take(held), words, True)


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
    dist, y = held.seen_by(trial.model).predict_dist(held.table), seen.Y[:, target]
    found = {type(trial.model).__name__: metrics.scores(_only(target, held.Y), dist)}
    folds = PredefinedSplit((3 * _places(trial.model, seen)[0]).astype(int))
    for name, model in models.items():
        errors = (
            cross_val_predict(model, X, y, cv=folds) - y
            if folds.get_n_splits() > 1
            else y - y.mean()
        )
        mean = _fitted(model, X, y, seen.weights[:, target]).predict(new)[:, None, None]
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
        fitted = _fitted(model, X, y.astype(int), seen.weights[:, 0])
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
        dist = model.leave_one_out() if leaves_out else rows.seen_by(model).predict_dist(rows.table)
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
