"""Full-batch training that moves the sites and the parameters a little at every sweep."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Array

from stratagp.data import Data
from stratagp.layers.sites import Sites, Swept
from stratagp.numerics.scope import one_blas_thread, outermost_jit, precision, to_numpy
from stratagp.parameters import free_parameters, log_prior, move, step_limits
from stratagp.training.progress import FitError, Progress, Status, Trained

Sweep = Callable[[Any, Data], Swept]

_PATIENCE = 6  # sweeps over which the gain is measured
_RATE = 0.7  # the most of the way to their target that sites move
_SETTLING = 3  # sweeps before parameters move, since the sites have yet to find the data


@dataclass(frozen=True)
class Settled(Trained[Any]):
    swept: Swept  # at the trained parameters


def _evaluate(sweep: Sweep, learn: bool, steps: Array, start: Any, sites: Sites, data: Data) -> Any:
    def loss(steps: Array) -> tuple[Array, Swept]:
        parameters = replace(move(start, steps), sites=sites)
        swept = sweep(parameters, data)
        return -swept.objective - log_prior(parameters), swept

    return jax.value_and_grad(loss, has_aux=True)(steps) if learn else (loss(steps), 0 * steps)


def _directions(parameters: Any) -> np.ndarray:
    """Each free value alone, and each positive array as a whole, which zigzags would slow."""
    free = free_parameters(parameters)
    owner = np.repeat(np.arange(len(free)), np.array([p.value.size for p in free], int))
    whole = [owner == at for at, p in enumerate(free) if p.unit is None and p.value.size > 1]
    return np.vstack([np.eye(len(owner)), *whole])


class _Point(NamedTuple):
    loss: float
    steps: np.ndarray
    slopes: np.ndarray  # along each direction
    swept: Swept


def alternate(
    sweep: Sweep,
    parameters: Any,
    data: Data,
    *,
    learn: bool = True,
    tolerance: float = 1e-3,
    max_steps: int = 300,
    progress: Progress | None = None,
) -> Settled:
    """Train a tree with a field `sites`, until six sweeps gain under `tolerance` nats a row.

    Parameters move by resilient propagation, which reads only the signs of a gradient that is
    approximate until the sites settle. Without `learn`, only the sites move.
    """
    parameters, progress = to_numpy(parameters), progress or Progress()
    limits, directions = step_limits(parameters), _directions(parameters)
    rows, patience = float(data.weights.sum()), _PATIENCE if learn else 2
    size = parameters.sites.slope.size
    evaluate = outermost_jit(_evaluate, 0, 1, brief=size <= 2048, soon=size <= 4096)

    def visit(steps: np.ndarray, sites: Sites) -> _Point:
        (loss, swept), gradient = to_numpy(evaluate(sweep, learn, steps, start, sites, on_device))
        finite = all(np.isfinite(x).all() for x in jax.tree.leaves((loss, gradient, swept.target)))
        return _Point(float(loss) if finite else np.inf, steps, directions @ gradient, swept)

    with precision(), one_blas_thread:
        start, on_device = jax.device_put((replace(parameters, sites=None), data))
        point = visit(np.zeros(limits.shape[1]), parameters.sites)
        if point.loss == np.inf:
            raise FitError
        sizes, rate, history, sweeps = np.full(len(directions), 0.1), _RATE, [point.loss], 1
        ceiling, status = _RATE, cast(Status, "step limit")
        try:
            while sweeps < max_steps and not (progress.interrupted and len(history) > _SETTLING):
                pace = (rate / ceiling) ** 0.5 * (len(history) > _SETTLING)
                steps = point.steps - pace * (sizes * np.sign(point.slopes)) @ directions
                sites = point.swept.sites.towards(point.swept.target, rate)
                trial, sweeps = visit(steps.clip(*limits), sites), sweeps + 1
                # Neither step is sure to descend, so a small rise is accepted but slows the sites.
                if trial.loss > point.loss + max(0.01 * rows, 0.5):
                    rate /= 3
                    if rate > 1e-12:
                        continue
                    status = "converged"
                    break
                if pace:
                    agree = trial.slopes * point.slopes > 0
                    sizes = np.clip(sizes * np.where(agree, 1.25, 0.5), 1e-7, 0.4)
                if trial.loss > point.loss + tolerance * rows / 10:
                    ceiling = max(0.75 * ceiling, 0.2)
                point, rate = trial, min(ceiling, 2 * rate)
                history.append(point.loss)
                progress.update(sweeps, point.loss / rows)
                enough = tolerance * rows * min(1, 3 * rate)
                if (
                    len(history) > patience + _SETTLING * learn
                    and np.ptp(history[-1 - patience :]) < enough
                ):
                    status = "converged"
                    break
        except KeyboardInterrupt:
            progress.interrupted = True
    trained = replace(move(parameters, point.steps), sites=point.swept.sites)
    status = "interrupted" if progress.interrupted else status
    return Settled(trained, point.loss, sweeps, status, point.swept)
