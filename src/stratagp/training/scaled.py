"""Full-batch training of very many parameters: L-BFGS with a learned scale for each.

L-BFGS-B starts every step from a multiple of the identity, which cannot suit both a lengthscale
that all rows feel and a latent value that one row does. This starts from the diagonal of Gilbert
and Lemaréchal (1989). Bounds are kept by projection.
"""

import collections
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import numpy as np

from stratagp.data import Data
from stratagp.numerics.scope import one_blas_thread, outermost_jit, precision, to_numpy
from stratagp.parameters import map_parameters, move, step_limits
from stratagp.training.progress import FitError, Loss, Progress, Status, T, Trained
from stratagp.training.quasi_newton import slope_of

_MEMORY = 12
_FEW_ROWS = 320  # Up to here, compiling takes longer than the fit.
_PATIENCE = 30  # iterations over which the gain is measured


class _InverseHessian:
    def __init__(self, gradient: np.ndarray) -> None:
        # A first step of at most a tenth of a unit, and shorter where the slope is steep.
        self.diagonal = 0.1 / np.maximum(np.abs(gradient), 1.0)
        self.pairs: collections.deque = collections.deque(maxlen=_MEMORY)

    def learn(self, s: np.ndarray, y: np.ndarray) -> None:
        D, sy = self.diagonal, s @ y
        if sy <= 1e-12 * np.sqrt((s @ s) * (y @ y)):
            self.diagonal = 2 * D  # The loss is not convex here, so longer steps are safe.
            return
        self.pairs.append((s, y, sy))
        B = (y @ (D * y)) / sy / D
        self.diagonal = 1 / np.maximum(B + y**2 / sy - (B * s) ** 2 / (s @ (B * s)), 1e-3 * B)

    def times(self, vector: np.ndarray) -> np.ndarray:
        vector, shares = vector.copy(), []
        for s, y, sy in reversed(self.pairs):
            shares.append(s @ vector / sy)
            vector -= shares[-1] * y
        vector *= self.diagonal
        for s, y, sy in self.pairs:
            vector += (shares.pop() - y @ vector / sy) * s
        return vector


def _pinned(tree: T) -> T:
    return map_parameters(lambda each: replace(each, bounds=(each.value, each.value)), tree)


def scaled_quasi_newton(
    loss: Loss,
    parameters: T,
    data: Data,
    *,
    held: Callable[[T], Any] | None = None,
    tolerance: float = 1e-3,
    max_steps: int = 1000,
    brief: bool = False,
    progress: Progress | None = None,
) -> Trained[T]:
    """Minimise `loss(parameters, data, None)`.

    It stops once 30 iterations gain under `tolerance` nats a target, or after `max_steps`
    evaluations. `held` picks parts that stay as they are, at no cost of a new compilation.
    `brief` compiles without optimising, for a small loss.
    """
    parameters, progress = to_numpy(parameters), progress or Progress()
    bounded = eqx.tree_at(held, parameters, replace_fn=_pinned) if held else parameters
    (low, high), targets = step_limits(bounded), float(np.sum(to_numpy(data).output_weights))
    steps, evaluations = np.zeros(len(low)), 0
    loss_and_gradient = outermost_jit(slope_of, 0, brief=brief, soon=len(data) <= _FEW_ROWS)
    losses: list[float] = []
    slopes = progress.journal.replaying(lambda at: loss_and_gradient(loss, at, *on_device), bounded)

    def evaluate(steps: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal evaluations
        evaluations += 1
        value, slope = slopes(steps)
        blocked = ((steps <= low) & (slope > 0)) | ((steps >= high) & (slope < 0))
        return float(value) if np.isfinite(slope).all() else np.nan, np.where(blocked, 0, slope)

    def level() -> bool:
        return len(losses) > _PATIENCE and losses[-1 - _PATIENCE] - losses[-1] < tolerance * targets

    with precision(), one_blas_thread:
        on_device = jax.device_put((parameters, data))
        value, slope = evaluate(steps)
        if not np.isfinite(value):
            raise FitError
        inverse, failures = _InverseHessian(slope), 0
        try:
            while (
                evaluations < max_steps and failures < 3 and not (progress.interrupted or level())
            ):
                direction = np.where(slope == 0, 0, -inverse.times(slope))
                for length in 0.3 ** np.arange(6) / max(1, np.abs(direction).max() / 10):
                    tried = np.clip(steps + length * direction, low, high)
                    found, new_slope = evaluate(tried)
                    if found < value + 1e-4 * min(0, slope @ (tried - steps)):
                        inverse.learn(tried - steps, new_slope - slope)
                        steps, value, slope, failures = tried, found, new_slope, 0
                        break
                else:
                    inverse, failures = _InverseHessian(slope * 100**failures), failures + 1
                losses.append(value)
                progress.update(evaluations, value / len(data))
        except KeyboardInterrupt:
            progress.interrupted = True
    status: Status = "step limit" if evaluations >= max_steps else "converged"
    status = "interrupted" if progress.interrupted else status
    return Trained(move(parameters, steps), value, evaluations, status)
