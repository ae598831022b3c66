"""Training one recurrent GP on its multi-step errors, and scoring it on steps that it never saw."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from stratagp.estimators.dynamics.linear import correlation_time, moments_of
from stratagp.estimators.dynamics.records import Records
from stratagp.models.dynamics.multistep import Observer, weights_of, with_weights
from stratagp.models.dynamics.recurrent import Recurrent
from stratagp.numerics.chunks import scan_rows
from stratagp.numerics.kalman import Innovations, trust
from stratagp.training import Progress
from stratagp.training.gauss_newton import Block, Expansion, gauss_newton

OPENING = 10  # outputs from which a simulation in training starts
_QUIETEST = 1e-10


@dataclass(frozen=True)
class Candidate:
    kind: str
    system: Recurrent
    priors: Sequence[Block]
    states: np.ndarray  # before each step
    live: tuple[bool, ...]  # of each hidden layer: whether it does more than pass its input on
    levels: tuple[float, ...]  # ratios of process to output noise, to be trained through in turn
    level: float = 1.0
    noise: Any = 0.01  # of each output
    errors: Any = None  # (steps, outputs), scaled to the variance `noise`

    @property
    def noisy(self) -> Recurrent:
        """The system with its noise levels in place."""
        process = self.level * np.mean(self.noise)
        hidden = tuple(
            replace(cell, noise=np.full(len(cell.noise), process * live + 1e-30))
            for cell, live in zip(self.system.hidden, self.live, strict=True)
        )
        return Recurrent(
            hidden, replace(self.system.output, noise=0 * self.system.output.noise + self.noise)
        )


class Trial(NamedTuple):
    """Errors on held-out steps and the variances that the model claimed, with NaN elsewhere."""

    errors: np.ndarray
    variances: np.ndarray


class Course:
    """Records with one stretch held out, over which candidates are trained and tried."""

    def __init__(self, records: Records, held: np.ndarray, input_lags: int, df: float) -> None:
        self.records, self.held, self.df = records, held, df
        self.training, self.u = records.hiding(held), records.inputs(input_lags)
        self.fresh, self.size = records.age == 0, 128 if len(records) <= 4096 else 1024

    def _observer(self, candidate: Candidate) -> Observer:
        return jax.device_put(Observer(candidate.noisy, moments_of(candidate.states), self.df))

    def _filter(
        self, observer: Observer, fresh: np.ndarray, y: np.ndarray, rows: Any
    ) -> Innovations:
        steps = fresh[rows], self.u[rows], y[rows]
        return scan_rows(observer.filter, observer.start, *steps, size=self.size)[1]

    def train(
        self, candidate: Candidate, level: float, steps: int, progress: Progress
    ) -> Candidate:
        """At level 0 the errors are those of a free simulation from each record's first outputs."""
        candidate, seen = replace(candidate, level=level), self.training.seen
        observer, y = self._observer(candidate), np.nan_to_num(self.training.y)
        guided = (self.records.age[:, None] < OPENING) | bool(level)
        found = self._filter(observer, self.fresh, np.where(guided, self.training.y, np.nan), ...)
        relative = np.where(seen, np.where(guided, found.variance / candidate.noise, 1), np.nan)

        @functools.lru_cache(maxsize=1)
        def run(key: bytes) -> tuple[np.ndarray, np.ndarray]:
            errors = functools.partial(observer.errors, np.frombuffer(key))
            steps = self.fresh, self.u, y, found.gain
            return scan_rows(errors, observer.start.mean, *steps, size=self.size)[1]

        def expand(weights: np.ndarray) -> Expansion:
            states, errors = run(weights.tobytes())
            variance = relative * self._noise(errors / np.sqrt(relative))
            precision = trust(errors**2 / variance, self.df) / variance
            # Correlated errors say less than their number suggests.
            count = correlation_time(errors * np.sqrt(precision))
            scale = np.sqrt(np.nan_to_num(precision) / count)

            def misfit(weights: np.ndarray) -> float:
                squares = (run(weights.tobytes())[1] ** 2 / variance)[seen]
                return np.sum(self._loss(squares)) / count

            size = len(weights)
            zero = np.zeros((states.shape[1], size)), np.zeros(size), np.zeros((size, size))
            steps = self.fresh, self.u, states, found.gain, errors, scale
            sums = scan_rows(
                functools.partial(observer.expand, weights), zero, *steps, size=self.size
            )[0]
            return Expansion(misfit(weights), np.asarray(sums[1]), np.asarray(sums[2]), misfit)

        with np.errstate(all="ignore"):  # A candidate that overflows is dropped by its score.
            weights = weights_of(candidate.system)
            weights, priors = gauss_newton(expand, weights, candidate.priors, steps, progress)
            states, errors = run(weights.tobytes())
            errors = errors / np.sqrt(relative)
            trained = replace(
                candidate, system=with_weights(candidate.system, weights), priors=priors
            )
            return replace(trained, states=states, noise=self._noise(errors), errors=errors)

    def _loss(self, squares: np.ndarray) -> np.ndarray:
        """The loss whose slope is `trust`: squares, which beyond 1 grow as Student's t has it."""
        if np.isinf(self.df):
            return squares
        return np.minimum(squares, 1) + (self.df + 1) * np.log(
            (self.df + squares.clip(1)) / (self.df + 1)
        )

    def _noise(self, errors: np.ndarray) -> np.ndarray:
        squares = np.ma.masked_array(errors**2, ~self.training.seen)
        usual = squares.mean(axis=0) if np.isinf(self.df) else np.ma.median(squares, axis=0) / 0.455
        return np.maximum(usual.filled(1.0), _QUIETEST)

    def _trial(
        self, candidate: Candidate, rows: Any, fresh: np.ndarray, shown: np.ndarray
    ) -> Trial:
        y, shown = self.records.y, shown[:, None]
        found = self._filter(self._observer(candidate), fresh, np.where(shown, y, np.nan), rows)
        errors, variances = np.full((2, *y.shape), np.nan)
        errors[rows] = (
            np.nan_to_num(found.mean, nan=1e3).clip(-1e3, 1e3) - np.where(shown, np.nan, y)[rows]
        )
        variances[rows] = found.variance
        return Trial(errors, variances)

    def simulation(self, candidate: Candidate) -> Trial:
        """Of each whole record, from its first outputs."""
        age = self.records.age
        return self._trial(candidate, ..., age == 0, age < min(OPENING, 1 + age.max() // 3))

    def straying(self, candidate: Candidate) -> float:
        """The mean square by which the outputs get more than their whole range outside that range,
        when the second half of the inputs comes first. Not even an integrator would do so."""
        order, count = (
            np.roll(np.arange(len(self.records)), len(self.records) // 2),
            len(self.records),
        )
        blank, fresh = (
            np.full(self.records.y.shape, np.nan),
            self.fresh | (np.arange(count) == order[0]),
        )
        fresh[0] = np.sum(self.fresh) > 1
        found = self._filter(self._observer(candidate), fresh, blank, order[:4096]).mean
        low, high = np.quantile(self.records.filled(), [0.01, 0.99], axis=0)
        beyond = np.abs(np.nan_to_num(found, nan=1e3) - (low + high) / 2) - 1.5 * (high - low)
        return float(np.mean(beyond.clip(0, 10) ** 2))

    def trials(self, candidate: Candidate) -> list[Trial]:
        """Simulations of the held-out stretch, of each whole record, and a few steps at a time."""
        age = np.zeros(len(self.records), int)
        age[self.held] = self.records.take(self.held).age
        opening = min(OPENING, 1 + age.max() // 3)
        often = (age < opening) | (age // max(2, opening // 2) % 2 == 1)
        own, short = (
            self._trial(candidate, self.held, age == 0, s) for s in (age < opening, often)
        )
        return [own, self.simulation(candidate), short]
