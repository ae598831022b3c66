"""Carrying out a plan: candidates are fitted, judged on held-out rows, and stacked."""

import functools
import time
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from joblib import Parallel, delayed

from stratagp.decisions.candidates import FOLDS, Candidate
from stratagp.decisions.stacking import (
    Stacking,
    Targets,
    Voices,
    learn_stacking,
    log_scores,
    together,
    voice,
)
from stratagp.decisions.validation import Validation
from stratagp.estimators.fitting.architecture import inducing_count
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.fitting.sites import condition_sites
from stratagp.estimators.fitting.sparse import condition_sparse
from stratagp.kernels import Matern52
from stratagp.metrics import balanced_score
from stratagp.models import Posterior, SparseGP
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import one_blas_thread, precision, to_numpy
from stratagp.parameters import unwrap, with_values
from stratagp.predictive import Marginals
from stratagp.registry import register
from stratagp.training import FitError

OVERRUN = 1.25  # times the budget, at which the clock stops a search


@register
@dataclass(frozen=True)
class Verdict:
    """How a candidate did on the held-out rows."""

    words: str
    method: str
    log_likelihood: float
    rmse: float
    share: float = 0.0  # in the stack's mean
    kept: bool = False


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    fit: Fit
    voice: Voices
    verdict: Verdict

    @property
    def parameters(self) -> int:
        posterior = self.fit.posterior
        numbers = jax.tree.leaves((posterior.kernel, posterior.likelihood))
        stretched = getattr(posterior.kernel, "ends", np.zeros(0))
        return (sum(map(np.size, numbers)) - stretched.size) * (self.candidate.method != "deep")

    @property
    def score(self) -> float:
        return float(balanced_score(self.verdict.log_likelihood, self.verdict.rmse**2 + 1e-300))


def _given(problem: Problem, fit: Fit, rows: Any) -> Posterior:
    """With its parameters as they are, and conditioned on these rows instead."""
    data, posterior = problem.rows.conditioning, fit.posterior
    # Other rows get weight zero, which keeps the shapes and so the compiled code.
    data = replace(data, weights=data.weights * np.reshape(rows, (-1, 1)))
    if fit.method == "vecchia":
        return posterior.given(data)  # type: ignore[attr-defined]
    if fit.method == "variational":
        found = condition_sites(problem, posterior, data.padded())
    elif fit.method == "sparse":
        process = posterior.processes[0]
        model = SparseGP(process.inducing, process.kernel, process.mean, posterior.likelihood)  # type: ignore[arg-type]
        found = condition_sparse(model, data, problem.progress)[0]
    else:
        found = posterior.model.condition(data.padded())  # type: ignore[attr-defined]
    return to_numpy(found)


class Search:
    def __init__(self, problem: Problem, validation: Validation, budget: float) -> None:
        self.problem, self.validation = replace(problem, columns=None), validation
        self.deadline = time.monotonic() + OVERRUN * budget
        self.trials: list[Trial] = []
        self.failures: list[str] = []
        self.not_refitted: list[str] = []
        self.held = problem.data.take(validation.rows)

    @functools.cached_property
    def targets(self) -> Targets:
        return Targets.of(self.held.y[:, 0], self.held.weights[:, 0], self.problem.data.y)

    def _borrowed(self, candidate: Candidate) -> Any:
        """The best kernel so far among those of a like method, started where it ended."""
        local = candidate.method == "vecchia"
        like = [
            trial
            for trial in self.trials
            if trial.candidate.kernel is not None and (trial.fit.method == "vecchia") == local
        ]
        if not like or candidate.method in ("deep", "neural"):
            return Matern52()
        best = max(like, key=lambda trial: trial.score)
        started = best.candidate.kernel.initialise(self.problem.scales)
        return with_values(started, unwrap(best.fit.posterior.kernel))

    def fit(self, candidate: Candidate, rows: np.ndarray) -> Fit:
        kernel = self._borrowed(candidate) if candidate.kernel is None else candidate.kernel
        problem = replace(self.problem.on_rows(rows), kernel=kernel)
        fewest = 2 * len(self.problem.data) // 3
        if candidate.method == "deep" and fewest < inducing_count(problem):
            # With as many points in each fold, the folds share a compilation.
            problem = replace(problem, n_inducing=max(fewest - 2, 1))
        if candidate.likelihood == "warped":  # Its support must hold the rows that are left out.
            return candidate.fit(problem, positive=bool(self.problem.data.y.min() > 0))
        return candidate.fit(problem)

    def _fold(self, candidate: Candidate, fit: Fit, given: np.ndarray, held: np.ndarray) -> Any:
        """The held rows' predictions and log scores, from a posterior that has not seen them."""
        with precision():
            if np.array_equal(given, self.validation.learning):
                posterior = fit.posterior
            elif candidate.method == "deep":
                posterior = self.fit(candidate, given).posterior
            else:
                posterior = _given(self.problem, fit, given)
            own = self.problem.data.take(held)
            means, variances = mixture = map_rows(posterior.mixture, own.X, size=256)
        found = Marginals.held(posterior.likelihoods, means, variances + own.noise[..., None])
        logs = log_scores(found.ask, self.targets._replace(y=own.y[:, 0]))
        return voice(posterior.likelihoods, mixture, own.noise[:, 0]), logs

    def _judge(self, candidate: Candidate, fit: Fit) -> Trial:
        folds = self.validation
        if candidate.method in FOLDS and folds.learning.all():
            folds = folds.coarser(FOLDS[candidate.method])
        pairs = zip(folds.given, folds.held, strict=True)
        with one_blas_thread:  # Two at a time, since each holds a factorisation.
            jobs = (delayed(self._fold)(candidate, fit, *pair) for pair in pairs)
            voices, logs = zip(*Parallel(2, require="sharedmem")(jobs), strict=True)
        order = np.argsort(folds.rows)[np.argsort(np.argsort(self.validation.rows))]
        found_voice = Voices(*(np.concatenate(each)[order] for each in zip(*voices, strict=True)))
        y, weights, _ = self.targets
        log_likelihood = np.mean(weights * np.concatenate(logs)[order])
        rmse = np.mean(weights * (y - found_voice.mean) ** 2) ** 0.5
        if not (np.isfinite(log_likelihood + rmse) and np.isfinite(found_voice.variance).all()):
            raise FitError("its predictions were not finite")
        verdict = Verdict(candidate.words, fit.method, float(log_likelihood), float(rmse))
        return Trial(candidate, fit, found_voice, verdict)

    def run(self, candidates: list[Candidate]) -> list[Candidate]:
        """Try them in turn, and give those that the clock or Ctrl-C left no time for."""
        progress = self.problem.progress
        for at, candidate in enumerate(candidates):
            if self.trials and (progress.interrupted or time.monotonic() > self.deadline):
                return candidates[at:]
            progress.deadline = self.deadline if self.trials else np.inf
            try:
                trial = self._judge(candidate, self.fit(candidate, self.validation.learning))
            except (FitError, MemoryError) as error:
                self.failures.append(f"{candidate.words} ({error})")
                continue
            finally:
                progress.deadline = np.inf
            if progress.interrupted and self.trials:  # It was cut short, and is not worth keeping.
                progress.interrupted = time.monotonic() <= self.deadline
                return candidates[at:]
            self.trials.append(trial)
        if not self.trials:
            raise FitError(f"no model could be fitted: {'; '.join(self.failures)}")
        return []

    def stack(self) -> tuple[Stacking, np.ndarray, Verdict]:
        """The weights of the trials that matter, which trials those are, and the stack's scores."""
        warps = [trial.fit.posterior.likelihood for trial in self.trials]
        scores = np.array([trial.score for trial in self.trials])
        # Between a few values a warp can squeeze an interval until it holds none of them.
        step = self.targets.step or 0.0
        coarse = step > 0.1 * self.problem.data.y.std()
        start = Stacking.start(scores, [w if w.has_link and not coarse else None for w in warps])
        voices = together([trial.voice for trial in self.trials])
        stacking, *found = learn_stacking(start, voices, self.targets)
        kept = stacking.matters
        if not kept.all():
            voices = Voices(*(each[:, kept] for each in voices))
        stacking, *found = learn_stacking(stacking.keeping(kept), voices, self.targets)
        stacking = replace(unwrap(stacking), rounding=float(coarse * step**2 / 12))
        if self.validation.learning.all():
            # Parameters that were fitted to the held rows flatter them: Akaike's final error.
            sizes = np.array([trial.parameters for trial in self.trials])[kept]
            share = min(stacking.shares @ sizes / len(self.held), 1 / 3)
            stacking = replace(stacking, inflation=float((1 + share) / (1 - share)))
        return stacking, kept, Verdict("the stack", "stack", found[0], found[1])

    def final(self, trial: Trial, again: bool) -> Fit:
        """A trial's fit with all rows. With `again` its parameters are learned from them, too."""
        every = np.ones(len(self.problem.data), bool)
        if self.validation.learning.all() or trial.candidate.method == "deep":
            return trial.fit
        if again and not self.problem.progress.interrupted and time.monotonic() < self.deadline:
            return self.fit(trial.candidate, every)
        self.not_refitted += [f"learning {trial.candidate.words} from all rows"] * again
        return replace(trial.fit, posterior=_given(self.problem, trial.fit, every), origin=None)
