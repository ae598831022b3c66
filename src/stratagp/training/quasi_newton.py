"""Full-batch training by L-BFGS-B, which honours bounds exactly."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from scipy.optimize import Bounds, minimize

from stratagp.numerics.scope import one_blas_thread, precision, sized_jit, to_numpy
from stratagp.parameters import move, step_limits
from stratagp.training.progress import FitError, Loss, Progress, Status, T, Trained

Evaluate = Callable[[np.ndarray], tuple[Any, Any]]  # steps -> (loss, its gradient)

_PATIENCE = 3  # iterations over which the gain is measured
_FIRST_STEP = 2.0  # at most, along any parameter


def slope_of(loss: Loss, steps: Array, parameters: Any, data: Any) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda steps: loss(move(parameters, steps), data, None))(steps)


loss_and_gradient = sized_jit(slope_of, 0, calls=50)


def quasi_newton(loss: Loss, parameters: T, data: Any, **settings: Any) -> Trained[T]:
    """Minimise `loss(parameters, data, None)`. `settings` are those of `descend`, `rows` too."""
    with precision(), one_blas_thread:
        # A Python float has a type of its own, for which a resumed fit would compile again.
        on_device = jax.device_put((to_numpy(parameters), data))
        rows = settings.pop("rows", None) or float(np.sum(to_numpy(data).output_weights))

        def evaluate(steps: np.ndarray) -> tuple[Array, Array]:
            return loss_and_gradient(loss, steps, *on_device)

        return descend(evaluate, parameters, rows, **settings)


def descend(
    evaluate: Evaluate,
    parameters: T,
    rows: float,
    *,
    tolerance: float = 1e-4,
    max_steps: int = 500,
    progress: Progress | None = None,
) -> Trained[T]:
    """Minimise any function of the parameters' steps, and return the best point that it saw.

    It stops once three iterations gain under `tolerance` nats a row, or after `max_steps`
    evaluations. Its whole state is the result: pass the parameters back in to resume.
    """
    parameters, progress = to_numpy(parameters), progress or Progress()
    limits, evaluate = step_limits(parameters), progress.journal.replaying(evaluate, parameters)
    best_loss, best_steps, evaluations = np.inf, np.zeros(limits.shape[1]), 0
    history: list[float] = []
    scale = rows

    def objective(steps: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best_loss, best_steps, evaluations, scale
        value, gradient = map(np.asarray, evaluate(steps))
        evaluations += 1
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            if not history:
                raise FitError
            # A failed factorisation reads as a rise, so the line search takes a shorter step.
            return (best_loss - history[0]) / scale + 1, np.zeros_like(steps)
        if value < best_loss:
            best_loss, best_steps = float(value), steps.copy()
        if not history:
            history.append(best_loss)
            # The first step is the gradient itself, and a long one would land on a flat corner.
            scale = max(rows, np.abs(gradient).max(initial=0) / _FIRST_STEP)
        progress.update(evaluations, best_loss / rows)
        # Measured from the start and per row, so that neither units nor size steer the search.
        return (value - history[0]) / scale, gradient / scale

    def stop_when_flat(_: np.ndarray) -> None:
        history.append(best_loss)
        if len(history) > _PATIENCE and history[-1 - _PATIENCE] - best_loss < tolerance * rows:
            raise StopIteration

    try:
        first = objective(best_steps)
        if best_steps.size and max_steps > 1 and not progress.interrupted:
            flat = tolerance / 100 * rows / scale
            minimize(
                lambda steps: objective(steps) if steps.any() else first,
                best_steps,
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(*limits),
                callback=stop_when_flat,
                options={"maxfun": max_steps, "maxcor": 30, "ftol": 0, "gtol": flat},
            )
    except KeyboardInterrupt:
        progress.interrupted = True
    status: Status = "step limit" if evaluations >= max_steps else "converged"
    status = "interrupted" if progress.interrupted else status
    return Trained(move(parameters, best_steps), best_loss, evaluations, status)
