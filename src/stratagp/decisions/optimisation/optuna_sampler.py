"""The optimiser as a sampler for Optuna."""

import contextlib
import threading
from typing import Any

import numpy as np

from stratagp.decisions.experiments.dimensions import Categorical, Integer, Real
from stratagp.decisions.optimisation.optimizer import Optimizer

try:
    from optuna import distributions, samplers, search_space
    from optuna.study import StudyDirection
    from optuna.trial import TrialState
except ImportError as error:
    raise ImportError("OptunaSampler needs Optuna: pip install 'stratagp[optuna]'") from error

_ASKED = "stratagp:asked"  # A running trial's point, which other workers read from the storage.


def _dimension(given: Any) -> Any:
    """None for what a space cannot hold, such as too many choices."""
    with contextlib.suppress(ValueError):
        if isinstance(given, distributions.CategoricalDistribution):
            return Categorical(given.choices)
        kind = Integer if isinstance(given, distributions.IntDistribution) else Real
        return kind(given.low, given.high, log=given.log, step=given.step)


class OptunaSampler(samplers.BaseSampler):
    """For `optuna.create_study(sampler=...)`. `settings` are those of `Optimizer`.

    Directions, constraints, failed and running trials come from the study. A parameter that some
    finished trials lack is drawn at random.
    """

    def __init__(self, seed: int | None = None, **settings: Any) -> None:
        if owned := {"n_objectives", "n_constraints", "maximize", "checkpoint"} & set(settings):
            raise ValueError(f"{sorted(owned)} belong to the study, not to the sampler")
        self._independent, self._lock = samplers.RandomSampler(seed), threading.Lock()
        settings.setdefault("random_state", int(np.random.default_rng(seed).integers(2**31)))
        self._settings = settings
        Optimizer([(0.0, 1.0)], **self._settings)  # A wrong setting should fail before any trial.
        self._memories: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    def reseed_rng(self) -> None:
        self._independent.reseed_rng()

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, Any]:
        found = search_space.intersection_search_space(study.get_trials(deepcopy=False), True)
        return {
            name: each for name, each in found.items() if not each.single() and _dimension(each)
        }

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def _optimizer(self, study: Any, space: dict[str, Any]) -> Optimizer:
        """One that knows the study's trials, and what the last one learned."""
        trials = study.get_trials(deepcopy=False)
        limits = sorted({name for each in trials for name in getattr(each, "constraints", {})})
        optimizer = Optimizer(
            {name: _dimension(each) for name, each in space.items()},
            n_objectives=len(study.directions),
            n_constraints=len(limits),
            maximize=[each == StudyDirection.MAXIMIZE for each in study.directions],
            **self._settings,
        )
        points, results, running = [], [], []
        for trial in trials:
            point = trial.system_attrs.get(_ASKED, {}) | trial.params
            if not space.keys() <= point.keys() or any(
                trial.distributions.get(k, v) != v for k, v in space.items()
            ):
                continue
            if trial.state == TrialState.RUNNING:
                running.append(point)
            elif trial.state.is_finished():
                points.append(point)
                bounds = [trial.constraints.get(name, np.nan) for name in limits]
                results.append(trial.values and [*trial.values, *bounds])
        optimizer.tell(points, results)
        optimizer.add_pending(running)
        optimizer.memory = self._memories.setdefault(repr((study.study_name, space, limits)), {})
        return optimizer

    def sample_relative(
        self, study: Any, trial: Any, search_space: dict[str, Any]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with self._lock:
            optimizer = self._optimizer(study, search_space)
            point = {} if optimizer.exhausted else optimizer.ask()
            study._storage.set_trial_system_attr(trial._trial_id, _ASKED, point)
        # Only parameters outside the shared space could make a further trial differ.
        seen = {
            name
            for each in study.get_trials(False)
            for name, d in each.distributions.items()
            if not d.single()
        }
        if optimizer.exhausted and seen <= search_space.keys():
            with contextlib.suppress(RuntimeError):  # Under ask and tell there is no loop to stop.
                study.stop()
        return point
