"""From fitted systems and the states that they went through to a `Simulator`."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from scipy.linalg import block_diag, toeplitz

from stratagp.estimators.dynamics.linear import autoregression, moments_of
from stratagp.estimators.dynamics.records import Records
from stratagp.models.dynamics.simulator import Simulator
from stratagp.models.dynamics.system import Driven, System
from stratagp.parts import spread


def member(
    system: System,
    states: np.ndarray,
    records: Records,
    input_lags: int,
    disturbance: Any = None,
    biases: int = 0,
) -> tuple[Any, ...]:
    """`states` come before each step. `disturbance` holds autocovariances, (lags, outputs).

    `biases` are further states with the prior N(0, 1), for a system without inputs.
    """
    past = records.window(records.u, range(1, input_lags + 1))
    known, outputs = np.hstack([states, past]), records.y.shape[1]
    (mean, covariance), colour = moments_of(known), np.zeros((0, outputs))
    reach, variance = np.maximum(np.abs(known - mean).max(axis=0), spread(known)), np.zeros(outputs)
    mean, covariance = np.pad(mean, (0, biases)), block_diag(covariance, np.eye(biases))
    reach = np.append(reach, np.full(biases, 1e100))
    if disturbance is not None:
        colour, variance = autoregression(disturbance)
        own = sum(
            np.kron(toeplitz(each[:-1]), np.diag(one))
            for each, one in zip(disturbance.T, np.eye(outputs), strict=True)
        )
        mean, covariance = np.pad(mean, (0, colour.size)), block_diag(covariance, own)
        reach = np.append(reach, np.full(colour.size, 1e100))
    return Driven(system, colour, np.sqrt(variance), past.shape[1]), mean, covariance, reach


def assemble(
    members: Sequence[tuple[Any, ...]], df: float = np.inf, fenced: bool = False
) -> Simulator:
    stacked = jax.tree.map(lambda *each: np.stack(each), *members)
    systems, mean, covariance, reach = stacked
    return Simulator(systems, mean, covariance, reach, np.asarray(df), fenced)
