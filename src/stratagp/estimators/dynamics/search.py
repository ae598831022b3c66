"""The default way to fit a recurrent GP: many starts, weighed by how they simulate unseen steps."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from stratagp.estimators.dynamics import starts, weighing
from stratagp.estimators.dynamics.records import Records
from stratagp.estimators.dynamics.refining import Candidate, Course
from stratagp.estimators.dynamics.variational import Shape, start_revarb, train_whole
from stratagp.estimators.dynamics.weighing import Ensemble, Entry
from stratagp.models.dynamics.revarb import DF
from stratagp.numerics.scope import one_blas_thread, precision
from stratagp.training import FitError, Progress

_FOLDS = 4
_SEARCH_STEPS = 1300
# Stages on a longer record: the steps, the candidates that go on to them, and the iterations.
_GROWTH = (8000, 6, 25), (10**12, 2, 8)


def on_threads(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """Compiled code releases the interpreter's lock, so threads keep all cores busy."""

    def run(job: Callable[[], Any]) -> Any:
        with precision():
            return job()

    with one_blas_thread:
        return Parallel(n_jobs=-1, backend="threading", batch_size=1)(map(delayed(run), jobs))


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

    def _is_short(self, records: Records, entries: Sequence[Entry]) -> bool:
        return not records.u.size or weighing.is_short_sighted(entries, self.shape.robust)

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
        weights = weighing.weigh(entries, self.shape.robust, self._is_short(records, entries))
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

    def _completed(self, records: Records, entry: Entry, short: bool) -> tuple[Candidate, float]:
        """Trained on all steps, unless that spoils its simulation of them; and that one's error."""
        course, old = self._course(records, np.zeros(len(records), bool)), entry.candidate
        steps = min(self.max_steps or 8, 8 if len(records) < 10_000 else 3)
        both = [course.train(old, old.level, count, self.progress) for count in (0, steps)]
        sizes = [weighing.size_of(course.simulation(each), self.shape.robust) for each in both]
        better = int(np.isfinite(both[1].noise).all() and (short or sizes[1] < 1.1 * sizes[0]))
        return both[better], sizes[better]

    def run(self, records: Records) -> Ensemble:
        used = records.sample(_SEARCH_STEPS)
        entries = self.explore(used)
        short = self._is_short(records, entries)
        weigh = functools.partial(weighing.weigh, robust=self.shape.robust, short=short)
        for size, count, steps in _GROWTH:
            if len(used) < min(size, len(records)) and not self.progress.interrupted:
                # A ranking on few steps favours the simplest kind, so at first all kinds go on.
                best = weighing.leaders(entries, weigh(entries), varied=count > 2)[:count]
                entries = self._grown(used := records.sample(size), best, steps)
        entries, counts = weighing.members(entries, weigh(entries))
        self.progress.stage = "Fitting to all steps"
        completed = on_threads(
            [functools.partial(self._completed, records, e, short) for e in entries]
        )
        sizes = np.array([size for _, size in completed])
        # One that has lost its way on the whole record hands its places to the best.
        kept = (sizes <= 10 * np.median(np.repeat(sizes, counts))) | short
        counts[np.argmin(sizes)] += counts[~kept].sum()
        held_out = weighing.pooled(list(itertools.compress(entries, kept)), counts[kept], short)
        return Ensemble(
            [each for each, _ in itertools.compress(completed, kept)], counts[kept], held_out
        )
