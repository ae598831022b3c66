"""How much each trained candidate counts in the ensemble, given its trials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stratagp.estimators.dynamics.refining import Candidate, Trial

MEMBERS = 16
_SHARPNESS = 3  # A candidate with twice the square error has an eighth of the weight.


class Entry(NamedTuple):
    fold: int
    candidate: Candidate
    trials: list[Trial]  # as `Course.trials` gives them
    straying: float


class Ensemble(NamedTuple):
    candidates: list[Candidate]
    counts: np.ndarray  # of each among the members
    held_out: Trial  # of each fold's members together


def size_of(trial: Trial, robust: bool) -> float:
    """The mean square error, or a geometric mean on which a few huge errors have little effect."""
    squares = np.minimum(trial.errors[~np.isnan(trial.errors)] ** 2, 1e6)
    if not len(squares):
        return 1.0
    return float(np.exp(np.mean(np.log(squares + 0.01))) if robust else np.mean(squares) + 1e-12)


def is_short_sighted(entries: Sequence[Entry], robust: bool) -> bool:
    """Whether even the best simulations explain little, so that only a few steps can count."""
    sizes = np.array([size_of(entry.trials[1], robust) for entry in entries])
    folds = np.array([entry.fold for entry in entries])
    return bool(np.mean([sizes[folds == fold].min() for fold in set(folds)]) > 0.6)


def weigh(entries: Sequence[Entry], robust: bool, short: bool) -> np.ndarray:
    """Half of a score is that of its like on all folds. Folds count alike, strays aside."""
    sizes = np.log([[size_of(trial, robust) for trial in entry.trials] for entry in entries])
    scores = sizes @ ([0.25, 0, 0.75] if short else [0.5, 0.5, 0])
    strays = np.log1p((not short) * np.array([e.straying for e in entries]) / np.exp(scores))
    scores += strays
    folds = np.array([entry.fold for entry in entries])
    labels = np.array([f"{e.candidate.kind} {e.candidate.level}" for e in entries])
    scores -= [scores[folds == fold].min() for fold in folds]
    scores = (scores + [np.mean(np.minimum(scores[labels == each], 2)) for each in labels]) / 2
    weights = np.exp(-_SHARPNESS * scores)
    weights *= np.exp(-strays) / [weights[folds == fold].sum() for fold in folds]
    return weights / weights.sum()


def leaders(entries: Sequence[Entry], weights: np.ndarray, varied: bool) -> list[Entry]:
    """The heaviest first; or with `varied`, the best of each kind, then their second best."""
    ranked = [entries[at] for at in np.argsort(-weights)]
    kinds = [entry.candidate.kind for entry in ranked]
    places = [varied * kinds[:at].count(kind) for at, kind in enumerate(kinds)]
    return [ranked[at] for at in np.argsort(places, kind="stable")]


def members(entries: Sequence[Entry], weights: np.ndarray) -> tuple[list[Entry], np.ndarray]:
    """The entries that get places among the members, in proportion, and how many each gets."""
    order = np.lexsort([weights, np.array([entry.fold for entry in entries])])
    drawn = np.searchsorted(np.cumsum(weights[order]), (np.arange(MEMBERS) + 0.5) / MEMBERS)
    chosen, counts = np.unique(order[drawn], return_counts=True)
    return [entries[at] for at in chosen], counts


def pooled(entries: Sequence[Entry], counts: np.ndarray, short: bool) -> Trial:
    """The members' held-out errors. The claim includes the spread between their simulations."""
    trials = [entry.trials[2 if short else 0] for entry in entries]
    known = np.array([~np.isnan(trial.errors) for trial in trials]) * counts[:, None, None]
    shares = known / np.where(known.any(axis=0), known.sum(axis=0), np.nan)
    errors, claimed = np.sum(shares[:, None] * np.nan_to_num(trials), axis=0)
    paths = np.repeat([np.nan_to_num(entry.trials[1].errors) for entry in entries], counts, axis=0)
    return Trial(errors, claimed + (not short) * paths.var(axis=0))
