"""Fitting the exact GP of one input by the Kalman filter."""

from typing import Any

import jax
import numpy as np
from scipy.special import ive

from stratagp.data import Data
from stratagp.estimators.fitting.exact import starting_points
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.kernels import Kernel, Periodic
from stratagp.models import KalmanGP, Model
from stratagp.numerics.lanes import FEW_STATES
from stratagp.numerics.memory import require_memory
from stratagp.numerics.scope import one_blas_thread, precision
from stratagp.parameters import unwrap
from stratagp.training import FitError, Trained, quasi_newton

MAX_STATES = 200
_MAX_HARMONICS = 24
_RUNS = 8  # stretches of consecutive rows, from which the parameters of a long series are learned


def harmonics_for(kernel: Kernel) -> int:
    """As many as leave out under a millionth of each periodic kernel's variance."""
    parts = jax.tree.leaves(unwrap(kernel), lambda node: isinstance(node, Periodic))
    lengths = [np.min(part.lengthscale) for part in parts if isinstance(part, Periodic)]
    shares = 2 * ive(np.arange(1, _MAX_HARMONICS + 1), min(lengths, default=1e3) ** -2.0)
    return int(max(1, np.sum(shares > 1e-6)))


def states_of(kernel: Kernel) -> int | None:
    """The size of a started kernel's state, or None if it has no state-space form."""
    try:
        with precision():
            shape = jax.eval_shape(
                lambda: unwrap(kernel).state_space(harmonics_for(kernel)).covariance
            )
    except NotImplementedError:
        return None
    return len(shape)


def _stretches(data: Data, rows: int) -> Data:
    if len(data) <= rows:
        return data
    starts = np.linspace(0, len(data) - rows // _RUNS, _RUNS).astype(int)
    return data.take((starts[:, None] + np.arange(rows // _RUNS)).ravel())


def _checked_states(problem: Problem, kernel: Kernel) -> int:
    if (inputs := problem.data.X.shape[1]) > 1:
        raise ValueError(f"method='kalman' needs one input without gaps, and there are {inputs}")
    if (states := states_of(kernel)) is None:
        raise ValueError(
            "method='kalman' needs Matérn, periodic, constant or white kernels, or sums and "
            f"products of them, not {problem.kernel!r}; a line can go in the mean"
        )
    if states > MAX_STATES:
        raise ValueError(f"this kernel has {states} states, over the limit of {MAX_STATES}")
    require_memory(len(problem.data) * (40 + states**2 / 3), "this series", "method='vecchia'")
    return states


def fit_kalman(problem: Problem, reason: str) -> Fit:
    problem.require_gaussian("kalman")
    states = _checked_states(problem, problem.start()[0])
    data = _stretches(problem.data, int(np.clip(2e8 / states**3, 2048, 2**17))).padded()
    problem.progress.stage = "Fitting by the Kalman filter"

    def train(start: Any, most: int) -> Trained[KalmanGP]:
        model = KalmanGP(start.kernel, start.mean, start.likelihood, harmonics_for(start.kernel))
        settings: dict[str, Any] = {"progress": problem.progress}
        settings["max_steps"] = min(most, problem.max_iter or most)
        return quasi_newton(Model.loss, model, data, **settings)

    # With many states each evaluation is dear, so the starts are only ranked.
    trials = [train(start, 12 if states <= FEW_STATES else 1) for start in starting_points(problem)]
    trained = train(min(trials, key=lambda trial: trial.loss).parameters, problem.max_iter or 100)
    while (model := trained.parameters).harmonics < harmonics_for(model.kernel):
        _checked_states(problem, model.kernel)
        trained = train(model, problem.max_iter or 20)
    with one_blas_thread:
        objective = (
            model.objective(problem.data.padded()) if len(data) < len(problem.data) else None
        )
        posterior = model.condition(problem.rows.conditioning.padded())
    if not np.isfinite(np.asarray(posterior.evidence_after)).all():
        raise FitError
    return problem.result("kalman", reason, posterior, trained, objective)
