"""The Gaussian process state-space model."""

import functools
from typing import Any, ClassVar

import jax
import numpy as np
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.base import check_count
from stratagp.estimators.dynamics.assembly import assemble, member
from stratagp.estimators.dynamics.base import Dynamics
from stratagp.estimators.dynamics.gibbs import Chain
from stratagp.estimators.dynamics.linear import choose_lags, principal, ridge, subspace_states
from stratagp.estimators.dynamics.records import Records
from stratagp.estimators.dynamics.widening import Widening
from stratagp.likelihoods import Gaussian
from stratagp.models.dynamics.state_space import BasisFunction
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import compiled
from stratagp.predictive import Marginals, Predictive
from stratagp.registry import register
from stratagp.training import Progress

DRAWS = 32
MAX_STATES = 12
SAMPLED_STEPS = 4000
_DIRECT = 4  # outputs up to which each has a state by default


@compiled
def _each_draw(functions: BasisFunction, Z: Any) -> Any:
    return jax.vmap(lambda z: jax.vmap(lambda function: function(z))(functions))(Z)


@register
class StateSpaceGP(Dynamics):
    """Hidden states with a GP transition and observation, whose posterior is sampled.

    Args:
        lags: Past steps from which a linear model finds the first states. Default: from the record.
        n_states: Default: one for each output up to 4, and two more if a linear model needs them.
        observation: "direct" makes the outputs the first states plus noise, "learned" a GP of the
            states and inputs, and "auto" is direct where there are enough states.
        n_basis: Basis functions of the transition; the observation has half as many.
        n_particles: In each sweep of particle Gibbs.
        max_iter: Sweeps, of which the first half are discarded. Default: 200 to 600, by size.
        random_state: Seeds the sampler.
    """

    choices: ClassVar = {"observation": ("auto", "direct", "learned")}
    input_lags = 1

    def __init__(
        self,
        lags: int | None = None,
        *,
        n_states: int | None = None,
        observation: str = "auto",
        n_basis: int = 96,
        n_particles: int = 12,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.lags = lags
        self.n_states = n_states
        self.observation = observation
        self.n_basis = n_basis
        self.n_particles = n_particles
        self.max_iter = max_iter
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("n_states", self.n_states, MAX_STATES)
        for name in ("n_basis", "n_particles"):
            check_count(name, getattr(self, name), 2000, optional=False)
            if getattr(self, name) < 2:
                raise ValueError(f"{name} must be 2 or more")

    def _first_path(self, records: Records) -> np.ndarray:
        """The outputs or their components, and then what else a linear model would remember."""
        y, count, outputs = records.filled(), self.n_states, records.y.shape[1]
        direct = outputs <= _DIRECT or self.observation == "direct"
        own = y @ principal(y, count or (outputs if direct and outputs <= MAX_STATES else _DIRECT))
        room = min(
            (records.age.max() - 1) // 3, len(records) // (6 * (outputs + records.u.shape[1]))
        )
        self.lags_ = self.lags or int(max(1, min(room, max(4, *choose_lags(records, None, None)))))
        if records.age.max() < 2 * self.lags_ + 2:
            raise ValueError(f"{self.lags_} lags need a record of {2 * self.lags_ + 3} steps")
        states, correlations = subspace_states(records, self.lags_, MAX_STATES)
        if count is None:
            count = int(np.clip(np.sum(correlations > 0.5), own.shape[1], own.shape[1] + 2))
            own = y @ principal(y, count)
        states = states[:, :count]
        rest = states - np.column_stack([own, np.ones(len(own))]) @ ridge(own, states)
        path = np.hstack([own, np.linalg.svd(rest, full_matrices=False)[0] * len(own) ** 0.5])
        if path.shape[1] < count:
            raise ValueError(f"{self.lags_} lags give at most {path.shape[1]} states")
        return path[:, :count] / (max(own.std(axis=0).max(), 1) if count < outputs else 1)

    def _identify(self, records: Records, seed: int, progress: Progress) -> None:
        sample = records.sample(SAMPLED_STEPS)
        path, outputs = self._first_path(sample), records.y.shape[1]
        self.n_states_, self.input_lags_, self.sampled_steps_ = path.shape[1], 1, len(sample)
        if self.observation == "direct" and self.n_states_ < outputs:
            raise ValueError(f"observation='direct' needs n_states of {outputs} or more")
        self.learned_ = self.observation == "learned" or self.n_states_ < outputs
        self.n_iter_ = self.max_iter or int(np.clip(400_000 // len(sample), 200, 600))
        chain = Chain(sample, path, self.learned_, self.n_basis, seed, progress)
        draws = chain.run(self.n_iter_, self.n_particles, DRAWS, progress)
        before = (sample.window(path, range(1, 2)) for _, path in draws)
        self.simulator_ = assemble(
            [member(each[0], x, sample, 1) for each, x in zip(draws, before, strict=True)]
        )
        centre, unit = self._state_scale
        self.states_ = centre + unit * np.mean([path for _, path in draws], axis=0)
        self.widening_ = Widening.covering(*self._tried(sample, np.ones(len(sample), bool)))

    @property
    def _state_scale(self) -> np.ndarray:
        """States that are outputs have their units, and the others none."""
        scale = np.tile([[0.0], [1.0]], self.n_states_)
        if not self.learned_:
            scale[:, : len(self.target_names_)] = self.output_scale_
        return scale

    @property
    def _systems(self) -> Any:
        check_is_fitted(self)
        return self.simulator_.members.system

    @property
    def process_noise_(self) -> np.ndarray:
        """(draws, states, states): draws of the covariance Q."""
        roots = self._state_scale[1][:, None] * self._systems.root
        return roots @ roots.mT

    @property
    def observation_noise_(self) -> np.ndarray:
        """(draws, outputs): draws of each output's noise variance."""
        return self._systems.noise * self.output_scale_[1] ** 2

    def _function(
        self, function: BasisFunction, scale: np.ndarray, states: Any, *inputs: Any
    ) -> Predictive:
        x, (centre, unit) = np.asarray(states, float), self._state_scale
        x = x[:, None] if x.ndim == 1 else x
        if x.ndim != 2 or x.shape[1] != self.n_states_ or not np.isfinite(x).all():
            raise ValueError(
                f"states must be finite, in {self.n_states_} columns: got shape {x.shape}"
            )
        Z = np.hstack([(x - centre) / unit, *(self._inputs(each, len(x)) for each in inputs)])
        draws = map_rows(
            functools.partial(_each_draw, function), Z, numbers_a_row=DRAWS * self.n_basis
        )
        # Given the states the posterior is Gaussian, and so few draws say no more than that.
        mean, variance = (
            scale[0] + scale[1] * draws.mean(axis=1),
            (scale[1] * draws.std(axis=1, ddof=1)) ** 2,
        )
        outputs = [
            Marginals.held([Gaussian(0.0)], m[:, None, None], np.maximum(v, 1e-300)[:, None, None])
            for m, v in zip(mean.T, variance.T, strict=True)
        ]
        return Predictive(outputs, mean.shape[: 1 + (mean.shape[1] > 1)])

    def transition(self, states: Any, u: Any = None, u_before: Any = None) -> Predictive:
        """The posterior of f: the mean of the state that follows each row of `states`.

        `u` holds the inputs of the new step and `u_before` those of the old, by default the same.
        """
        inputs = u, u if u_before is None else u_before
        return self._function(self._systems.f, self._state_scale, states, *inputs)

    def output(self, states: Any, u: Any = None) -> Predictive:
        """The posterior of g: the outputs at each row of `states`, without their noise."""
        return self._function(self._systems.g, self.output_scale_, states, u)

    def _describe(self) -> dict[str, Any]:
        def scales(variances: np.ndarray) -> str:
            return ", ".join(f"{each:.3g}" for each in np.sqrt(variances.mean(axis=0)))

        observed = "through a GP" if self.learned_ else "directly"
        process = scales(np.diagonal(self.process_noise_, axis1=1, axis2=2))
        return {
            "States": f"{self.n_states_}, observed {observed}",
            "Sampling": f"{self.n_iter_:,} sweeps over {self.sampled_steps_:,} steps",
            "Noise": f"process {process}; observation {scales(self.observation_noise_)}",
        }
