"""The default way to fit a recurrent GP: many starts, weighed by how they simulate unseen steps."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from stratagp.estimators.dynamics import starts
from stratagp.estimators.dynamics.records import Records
from stratagp.estimators.dynamics.refining import Candidate, Course, Trial
from stratagp.estimators.dynamics.variational import Shape, start_revarb, train_whole
from stratagp.models.dynamics.revarb import DF
from stratagp.numerics.scope import one_blas_thread, precision
from stratagp.training import FitError, Progress

MEMBERS = 16
_FOLDS = 4
_SEARCH_STEPS = 1200
_SHARPNESS = 3  # A candidate with twice the square error has an eighth of the weight.


class Entry(NamedTuple):
    """A trained candidate with its trials on one fold."""

    fold: int
    candidate: Candidate
    trials: list[Trial]
    straying: float


def on_threads(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """Compiled code releases the interpreter's lock, so threads keep all cores busy."""

    def run(job: Callable[[], Any]) -> Any:
        with precision():
            return job()

    with one_blas_thread:
        return Parallel(n_jobs=-1, backend="threading", batch_size=1)(map(delayed(run), jobs))


def _size(errors: np.ndarray, robust: bool) -> float:
    """The mean square, or a geometric mean on which a few huge errors have little effect."""
    squares = np.minimum(errors[~np.isnan(errors)] ** 2, 1e6)
    if not len(squares):
        return 1.0
    return float(np.exp(np.mean(np.log(squares + 0.01))) if robust else np.mean(squares) + 1e-12)


@dataclass
class Search:
    shape: Shape
    max_steps: int | None
    seed: int
    progress: Progress

    @property
    def df(self) -> float:
        return DF if self.shape.robust else np.inf

    def _kinds(self, records: Records) -> list[str]:
        shape = self.shape
        kinds = ["deep", *["shallow"] * (shape.shallow != shape), "linear"]
        if records.u.size and shape.width == records.y.shape[1] <= starts.RIDGED_WIDTH:
            kinds += ["one filter", *["two filters"] * (shape.depth > 1)]
        return kinds

    def _course(self, records: Records, held: np.ndarray) -> Course:
        return Course(records, held, self.shape.input_lags, self.df)

    def _start(self, course: Course, kind: str, seed: int) -> Callable[[], Candidate]:
        """Placing inducing points sets a process-wide thread limit, so that part is done here."""
        shape, rng, records = self.shape, np.random.default_rng(seed), course.training
        clean = records.despiked() if shape.robust else records
        if kind == "linear":
            return functools.partial(starts.from_linear, clean, shape, rng)
        if "filter" in kind:
            return functools.partial(starts.from_blocks, clean, shape, kind == "two filters", rng)
        own = shape.shallow if kind == "shallow" else shape
        # One size for all folds, though holding a stretch out can add a record.
        size = len(records) * 3 // 4 + 4 + own.lags * (np.sum(records.age == 0) + 1)
        records = records.take(~course.held)
        begun = start_revarb(records, own, seed, size=int(size))
        steps = min(self.max_steps or 300, 300)
        return lambda: starts.from_bound(
            records, shape, own, train_whole(*begun, steps, self.progress)
        )

    def _follow(self, fold: int, course: Course, start: Callable[[], Candidate]) -> list[Entry]:
        """Train through a start's levels, from short horizons to long, and try it after each."""
        entries, candidate = [], start()
        for level in candidate.levels:
            candidate = course.train(candidate, level, min(self.max_steps or 12, 12), self.progress)
            if not np.isfinite(candidate.noise).all() or not np.isfinite(candidate.states).all():
                break
            entries.append(
                Entry(fold, candidate, course.trials(candidate), course.straying(candidate))
            )
            if self.progress.interrupted:
                break
        return entries

    def _round(
        self, records: Records, folds: Sequence[int], kinds: Sequence[str]
    ) -> dict[Any, list[Entry]]:
        jobs = {}
        for index, kind in enumerate(kinds):
            for fold in folds:
                course = self._course(records, records.fold(fold, _FOLDS))
                start = self._start(course, kind, (self.seed + 10 * fold + index) % 2**31)
                jobs[kind, fold] = functools.partial(self._follow, fold, course, start)
        # Unlike kinds come side by side, so that they are compiled at the same time.
        order = sorted(
            jobs, key=lambda pair: (pair[1], kinds.index(pair[0]) % 2, pair[0] == "shallow")
        )
        return dict(zip(order, on_threads([jobs[each] for each in order]), strict=True))

    def is_short_sighted(self, entries: Sequence[Entry]) -> bool:
        """Whether even the best simulations explain little, so that only a few steps can count."""
        folds = {entry.fold for entry in entries}
        best = [
            min(_size(e.trials[1].errors, self.shape.robust) for e in entries if e.fold == f)
            for f in folds
        ]
        return bool(np.mean(best) > 0.6)

    def weights(self, entries: Sequence[Entry], short: bool) -> np.ndarray:
        """Half of a score is that of its like on all folds. Folds count alike, strays aside."""
        sizes = np.log([[_size(t.errors, self.shape.robust) for t in e.trials] for e in entries])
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

    def explore(self, records: Records) -> list[Entry]:
        """All kinds of start on two folds, then the two best kinds on the other two."""
        self.progress.stage = "Trying starts"
        kinds = self._kinds(records)
        found = self._round(records, (3, 1), kinds)
        entries = [entry for each in found.values() for entry in each]
        if not entries:
            raise FitError("no start gave a finite simulation; check the record for huge values")
        if self.progress.interrupted or self.shape.width > starts.RIDGED_WIDTH:
            return entries  # Each start of so wide a model takes as long as several.
        owners = np.array([kind for (kind, _), each in found.items() for _ in each])
        weights = self.weights(entries, not records.u.size or self.is_short_sighted(entries))
        best = sorted(kinds, key=lambda kind: -weights[owners == kind].sum())[:2]
        return entries + [e for each in self._round(records, (0, 2), best).values() for e in each]

    def _grown(self, records: Records, entries: Sequence[Entry], steps: int) -> list[Entry]:
        """The same candidates trained on more steps, with a stretch of them held out."""
        self.progress.stage = f"Fitting to {len(records):,} steps"
        course = self._course(records, records.fold(5, 8))

        def grow(entry: Entry) -> Entry:
            candidate = entry.candidate
            for _ in range(2):
                candidate = course.train(
                    candidate, candidate.level, min(self.max_steps or steps, steps), self.progress
                )
            return Entry(0, candidate, course.trials(candidate), course.straying(candidate))

        grown = on_threads([functools.partial(grow, entry) for entry in entries])
        return [e for e in grown if np.isfinite(e.candidate.noise).all()] or list(entries)

    def run(self, records: Records) -> "Ensemble":
        used = records.sample(max(_SEARCH_STEPS, min(len(records), 1300)))
        entries = self.explore(used)
        short = not records.u.size or self.is_short_sighted(entries)
        for size, count, steps in ((8000, 6, 25), (len(records), 2, 8)):
            if len(used) < min(size, len(records)) and not self.progress.interrupted:
                order = np.argsort(-self.weights(entries, short))
                # The best of each kind first: a ranking on few steps favours the simplest.
                ranks = [
                    sum(entries[j].candidate.kind == entries[i].candidate.kind for j in order[:at])
                    for at, i in enumerate(order)
                ]
                order = order[np.argsort(ranks, kind="stable")] if count > 2 else order
                used = records.sample(size)
                entries = self._grown(used, [entries[at] for at in order[:count]], steps)
        weights = self.weights(entries, short)
        order = np.lexsort([weights, np.array([entry.fold for entry in entries])])
        drawn = order[
            np.searchsorted(np.cumsum(weights[order]), (np.arange(MEMBERS) + 0.5) / MEMBERS)
        ]
        chosen, counts = np.unique(drawn, return_counts=True)
        entries = [entries[at] for at in chosen]
        self.progress.stage = "Fitting to all steps"
        jobs = [functools.partial(self._completed, records, entry, short) for entry in entries]
        completed = on_threads(jobs)
        candidates, sizes = [each[0] for each in completed], [each[1] for each in completed]
        # One that has lost its way on the whole record hands its places to the best.
        lost = (np.array(sizes) > 10 * np.median(np.repeat(sizes, counts))) & (not short)
        counts[np.argmin(sizes)] += counts[lost].sum()
        candidates, entries = (
            list(itertools.compress(each, ~lost)) for each in (candidates, entries)
        )
        return Ensemble(candidates, counts[~lost], _pooled(entries, counts[~lost], short))

    def _completed(self, records: Records, entry: Entry, short: bool) -> tuple[Candidate, float]:
        """Trained on all steps, unless that spoils its simulation of them; and that one's error."""
        course, old = self._course(records, np.zeros(len(records), bool)), entry.candidate
        steps = min(self.max_steps or 8, 8 if len(records) < 10_000 else 3)
        before, after = (course.train(old, old.level, n, self.progress) for n in (0, steps))
        sizes = [
            _size(course.simulation(each).errors, self.shape.robust) for each in (before, after)
        ]
        better = np.isfinite(after.noise).all() and (short or sizes[1] < 1.1 * sizes[0])
        return (after, sizes[1]) if better else (before, sizes[0])


class Ensemble(NamedTuple):
    candidates: list[Candidate]
    counts: np.ndarray  # of each among the members
    held_out: Trial  # of each fold's members together


def _pooled(entries: Sequence[Entry], counts: np.ndarray, short: bool) -> Trial:
    """The claim includes the spread between all members, which their simulations show."""
    trials = [entry.trials[2 if short else 0] for entry in entries]
    known = np.array([~np.isnan(trial.errors) for trial in trials]) * counts[:, None, None]
    shares = known / np.where(known.any(axis=0), known.sum(axis=0), np.nan)
    errors, claimed = (
        np.sum(shares * np.nan_to_num(each), axis=0) for each in zip(*trials, strict=True)
    )
    paths = np.repeat([np.nan_to_num(entry.trials[1].errors) for entry in entries], counts, axis=0)
    return Trial(errors, claimed + (not short) * paths.var(axis=0))
