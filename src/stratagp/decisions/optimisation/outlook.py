"""What the runs so far say about the next one."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from stratagp.acquisitions import Acquisition, ExpectedImprovement, NoisyImprovement
from stratagp.decisions.experiments.searching import Score, Search
from stratagp.decisions.optimisation.pareto import VolumeGain, on_front


@dataclass(frozen=True)
class Outlook:
    search: Search
    objectives: list[Any]  # surrogates, which believe the pending runs
    constraints: list[Any]
    log_success: Callable[[np.ndarray], Any]
    places: np.ndarray  # of the runs, done or pending, that are taken to meet the constraints
    noisy: bool

    @property
    def improvement(self) -> type[ExpectedImprovement]:
        return NoisyImprovement if self.noisy else ExpectedImprovement

    @functools.cached_property
    def inputs(self) -> np.ndarray:
        return self.search.space.inputs(self.places)

    @functools.cached_property
    def values(self) -> np.ndarray:
        """The posterior mean of each objective at `places`: one lucky run sets no record."""
        return np.column_stack([each.marginals(self.inputs)[0] for each in self.objectives])

    def _feasible(self, score: Score) -> Score:
        """The score, plus the log probability that a run succeeds and meets the constraints."""

        def weighted(X: np.ndarray) -> np.ndarray:
            total = score(X) + self.log_success(X)
            for each in self.constraints:
                mean, std = each.marginals(X)
                total += log_ndtr((each.warp(0.0) - mean) / std)
            return total

        return weighted

    def most_feasible(self) -> np.ndarray:
        return self.search.best(self._feasible(lambda X: np.zeros(len(X))), self.places)[0]

    def widest(self) -> np.ndarray:
        """The place that is expected to add most to the front."""
        gain = VolumeGain(self.values)
        score = self._feasible(lambda X: gain([each.marginals(X) for each in self.objectives]))
        return self.search.best(score, self.places[on_front(self.values)])[0]

    def nominee(self, acquisition: Acquisition) -> tuple[np.ndarray, float]:
        """The acquisition's best place, and its log gain."""
        order = np.argsort(self.values[:, 0])
        return self.improving(acquisition, order[[0, 0, 0, *range(min(3, len(order)))]])

    def improving(
        self, acquisition: Acquisition, runs: Any, box: Any = None
    ) -> tuple[np.ndarray, float]:
        """The same, against the first of these runs and within a box."""
        score = acquisition.score(self.objectives[0], self.values[runs[0], 0], self.search.random)
        return self.search.best(self._feasible(score), self.places[runs], box)
