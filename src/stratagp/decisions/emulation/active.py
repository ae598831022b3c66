"""Designs that learn where the next run is needed."""

import functools
from typing import Any

import numpy as np

from stratagp.decisions.experiments.campaign import Campaign
from stratagp.decisions.experiments.designs import latin_places, sobol_places

_REFERENCES = 256
_latin = functools.lru_cache(4)(latin_places)


class ActiveDesign(Campaign):
    """Ask and tell for the runs that most reduce a GP's variance, averaged over the whole space.

    A result is a number, several, or a dict of them. `space`, `n_initial` and `checkpoint` are as
    for `Optimizer`; the initial runs are a Latin hypercube.
    """

    def __init__(
        self,
        space: Any,
        *,
        n_initial: int | None = None,
        checkpoint: Any = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(space, n_initial, random_state, checkpoint)

    def _usual_initial(self) -> int:
        return 4 * len(self.space) + 4

    def _initial_place(self, count: int) -> np.ndarray:
        if count >= self.n_initial:
            return super()._initial_place(count)
        return _latin(len(self.space), self.n_initial, self._record.seed)[count]

    def _propose(self, random: np.random.Generator) -> np.ndarray:
        space, worked, log_success = self.space, self._worked(), self._log_success()
        X = space.inputs(self._places())
        unseen = np.vstack([X[~worked], space.inputs(self._pending_places())])
        models = [
            self._fitted(f"output {at}", X[worked], y, warped=False).believing(unseen)
            for at, y in enumerate(self._values()[worked].T)
        ]
        references = space.inputs(space.snapped(sobol_places(len(space), _REFERENCES, random)))

        # The floor keeps runs apart: a smooth GP expects to learn a slope from two that touch.
        floors = [each.noise + np.mean(each.marginals(references)[1] ** 2) / 10 for each in models]

        def log_reduction(X: np.ndarray) -> np.ndarray:
            reductions = (
                np.mean(each.covariance(X, references) ** 2, axis=1)
                / (each.marginals(X)[1] ** 2 + floor)
                for each, floor in zip(models, floors, strict=True)
            )
            return np.log(sum(reductions) + 1e-300) + log_success(X)

        return self._search(random).best(log_reduction, X[:0], climbing=False)[0]
