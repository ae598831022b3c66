"""Initial value problems by an extended Kalman filter and smoother.

The prior on each component is an integrated Wiener process, and each step observes that
y′ − f(t, y) is zero. The state holds the derivatives in blocks: y, then y′, and so on.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import factorial

from stratagp.estimators.base import check_count
from stratagp.likelihoods import Gaussian
from stratagp.numerics.scope import one_blas_thread
from stratagp.numerics.square_root import Rooted, advanced, given
from stratagp.predictive import Marginals, Predictive

MAX_COMPONENTS, MAX_ORDER = 200, 6
_MOST_NUMBERS = 2**26  # in the states that the smoother needs
_PROBES = 100  # evenly spread times at which the spread is calibrated


class Node(NamedTuple):
    time: float
    state: Rooted
    diffusion: np.ndarray  # of each component, over the step that led here


class Wiener:
    """The prior, `order` times integrated."""

    def __init__(self, order: int, width: int) -> None:
        self.order, self.width, depth = order, width, np.arange(order, -1, -1)
        self._gaps = np.maximum(depth[:, None] - depth, 0).repeat(width, 0).repeat(width, 1)
        upper = np.triu(np.ones((order + 1, order + 1)))
        self._shift = np.kron(upper, np.eye(width)) / factorial(self._gaps)
        root = np.linalg.cholesky(1 / (depth[:, None] + depth + 1)) / factorial(depth)[:, None]
        self._root, self._powers = np.kron(root, np.eye(width)), depth.repeat(width)[:, None] + 0.5

    def over(self, step: float, diffusion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The transition, and a root of its noise."""
        noise = step**self._powers * self._root * np.tile(diffusion, self.order + 1)
        return self._shift * step**self._gaps, noise


@dataclass(frozen=True)
class Solver:
    f: Callable[[float, np.ndarray], np.ndarray]
    prior: Wiener
    rtol: float
    atol: np.ndarray
    max_step: float

    def _jacobian(self, t: float, y: np.ndarray, slope: np.ndarray) -> np.ndarray:
        nudges = 1e-8 * (np.abs(y) + self.atol / self.rtol)
        return np.transpose([self.f(t, each) - slope for each in y + np.diag(nudges)]) / nudges

    def start(self, y: np.ndarray, span: float) -> tuple[Node, float]:
        """y and y′ are known, and higher derivatives vague. Also a first step."""
        slope, size = self.f(0.0, y), np.abs(y) + self.atol / self.rtol
        if not np.isfinite(slope).all():
            raise ValueError(f"f gives {slope} at the start")
        pace = max(1 / span, np.max(np.abs(slope) / size))
        vague = [(order > 1) * 100 * size * pace**order for order in range(self.prior.order + 1)]
        mean = np.pad(np.append(y, slope), (0, (self.prior.order - 1) * len(y)))
        return Node(0.0, Rooted(mean, np.diag(np.ravel(vague))), size), 0.01 * self.rtol**0.5 / pace

    def step(self, last: Node, time: float) -> tuple[Node, float]:
        """The filter's state at `time`, and the step's error as a multiple of the tolerance."""
        width, length = self.prior.width, time - last.time
        (A, noise), before = self.prior.over(length, np.ones(width)), last.state.mean[:width]
        y, derivative = (A[: 2 * width] @ last.state.mean).reshape(2, -1)
        slope = self.f(time, y)
        H = np.eye(width, len(A), width)
        H[:, :width] = -self._jacobian(time, y, slope)
        if not np.isfinite([*H.ravel(), *slope]).all():
            return last, math.inf
        # The diffusion is that under which this step's noise alone would explain the residual.
        tolerance = self.atol + self.rtol * np.maximum(np.abs(y), np.abs(before))
        residual, seen = slope - derivative, H @ (noise * np.tile(tolerance, self.prior.order + 1))
        strength = math.sqrt(np.sum(np.linalg.lstsq(seen, residual)[0] ** 2) / width)
        error = strength * length * np.linalg.norm(seen, axis=1) / tolerance
        diffusion = tolerance * max(strength, 1e-9 * length ** -(self.prior.order + 0.5))
        state = advanced(last.state, *self.prior.over(length, diffusion))
        state = given(state, H, H[:, :0], Rooted(residual, H[:, :0]))
        return Node(time, state, diffusion), math.sqrt(np.mean(error**2))

    def adaptively(self, y: np.ndarray, span: float, max_steps: int) -> list[Node]:
        first, length = self.start(y, span)
        nodes = [first]
        while (now := nodes[-1].time) < span:
            if len(nodes) > max_steps or length < 1e-14 * now or length < 1e-30 * span:
                raise _StalledError(now, len(nodes) > max_steps)
            # A last step that would be a sliver is shared with the one before it.
            left, length = span - now, min(length, self.max_step)
            node, error = self.step(
                nodes[-1], span if left <= length else now + min(length, left / 2)
            )
            nodes += [node] * (error <= 1)
            length = min(length, left) * np.clip(
                0.9 * (error + 1e-99) ** (-1 / (self.prior.order + 1)), 0.2, 3
            )
        return nodes

    def on_grid(self, first: Node, times: Any) -> list[Node]:
        nodes = [first]
        for time in times:
            nodes.append(self.step(nodes[-1], time)[0])
        return nodes

    def smoothed(self, nodes: list[Node], times: np.ndarray) -> np.ndarray:
        """The mean and standard deviation of y at ascending times, as (2, times, components)."""
        width, later, left = self.prior.width, nodes[-1].state, list(times)
        found = []

        def back(state: Rooted, length: float, diffusion: np.ndarray, later: Rooted) -> Rooted:
            if length <= 0:
                return later
            A, noise = self.prior.over(length, diffusion)
            return given(state, A, noise, Rooted(later.mean - A @ state.mean, later.root))

        for node, following in zip(nodes[-2::-1], nodes[:0:-1], strict=True):
            while left and left[-1] >= node.time:
                time, diffusion = left.pop(), following.diffusion
                state = advanced(node.state, *self.prior.over(time - node.time, diffusion))
                state = back(state, following.time - time, diffusion, later)
                found.append([state.mean[:width], np.linalg.norm(state.root[:width], axis=1)])
            later = back(node.state, following.time - node.time, following.diffusion, later)
        return np.array(found[::-1]).swapaxes(0, 1)

    def calibrated(self, nodes: list[Node], times: np.ndarray) -> np.ndarray:
        """`smoothed`, with each component's spread scaled to the error that halved steps reveal.

        The filter's own spread has the shape of the error, but is up to a thousand times too wide.
        """
        ends = np.array([node.time for node in nodes])
        probes = ends[-1] * (np.arange(_PROBES) + 0.382) / _PROBES
        both, back = np.unique(np.append(probes, times), return_inverse=True)
        halves = np.column_stack([(ends[:-1] + ends[1:]) / 2, ends[1:]]).ravel()
        mean, std = self.smoothed(nodes, both)[:, back]
        error = np.abs(mean - self.smoothed(self.on_grid(nodes[0], halves), both)[0, back])
        error *= 1.1  # The finer solution errs too, and mostly to the same side.
        scale = np.quantile((error / (std + 1e-300))[:_PROBES], 0.95, axis=0) / 1.96
        rounding = 1e-15 * len(nodes) ** 0.5 * np.abs(mean)
        return np.stack([mean, np.max([scale * std, error / 2.5, rounding], axis=0)])[:, _PROBES:]


class _StalledError(Exception):
    pass


class Solution(Predictive):
    """The solution at the times `t`, with a column for each component."""

    def __init__(self, t: np.ndarray, mean: np.ndarray, std: np.ndarray, steps: int) -> None:
        pairs = zip(
            mean.T[..., None, None], np.maximum(std.T**2, 1e-300)[..., None, None], strict=True
        )
        outputs = [Marginals.held([Gaussian(0.0)], *pair) for pair in pairs]
        super().__init__(outputs, mean.shape, [f"y{at}" for at in range(mean.shape[1])])
        self.t, self.steps = t, steps
        self._mean_and_std = np.stack([mean, std])


def _real(values: Any) -> np.ndarray:
    if np.iscomplexobj(values):
        raise ValueError("the equation is complex; make its real and imaginary parts components")
    return np.asarray(values, float)


def solve_ode(
    f: Callable[[float, np.ndarray], Any],
    t_span: tuple[float, float],
    y0: Any,
    t_eval: Any = None,
    *,
    rtol: float = 1e-4,
    atol: Any = None,
    order: int = 4,
    max_step: float | None = None,
    max_steps: int = 100_000,
) -> Solution:
    """Solve y′ = f(t, y), with a distribution that describes the numerical error.

    Args:
        f: Any Python function of a time and an array.
        t_eval: Times within `t_span` at which to report. Default: the solver's own steps.
        rtol: The relative error allowed in each step.
        atol: The absolute one. Default: rtol / 1000 of the largest entry of y0.
        order: How many derivatives the state holds, from 1 to 6.
        max_step: The longest step; a shorter event can be missed. Default: 1/64 of the span.
    """
    check_count("order", order, MAX_ORDER, optional=False)
    check_count("max_steps", max_steps, 10**7, optional=False)
    y0, (begin, end) = np.atleast_1d(_real(y0)), map(float, t_span)
    if y0.ndim > 1 or not 1 <= len(y0) <= MAX_COMPONENTS or not np.isfinite(y0).all():
        raise ValueError(f"y0 must be a list of 1 to {MAX_COMPONENTS} finite numbers")
    if not 0 < (span := abs(end - begin)) < math.inf:
        raise ValueError(f"t_span must be two different finite times, not {t_span}")
    atol = np.asarray(1e-3 * rtol * (np.abs(y0).max() or 1) if atol is None else atol, float)
    if not (1e-12 <= rtol < 1 and np.all(atol > 0) and atol.shape in ((), y0.shape)):
        raise ValueError(
            "rtol must be from 1e-12 to 1, and atol above zero: one, or one a component"
        )
    if max_step is not None and not max_step > 0:
        raise ValueError(f"max_step must be above zero, not {max_step}")
    sign = math.copysign(1, end - begin)
    elapsed = None if t_eval is None else sign * (np.atleast_1d(np.asarray(t_eval, float)) - begin)
    if elapsed is not None and not (
        elapsed.ndim == 1 and len(elapsed) and np.all((elapsed >= 0) & (elapsed <= span))
    ):
        raise ValueError(f"t_eval must be a list of times from {begin:g} to {end:g}")

    def slope(time: float, y: np.ndarray) -> np.ndarray:
        found = np.ravel(_real(f(begin + sign * time, y.copy())))
        if found.shape != y.shape:
            raise ValueError(f"f gives {found.size} values, but y0 has {y.size}")
        return sign * found

    solver = Solver(slope, Wiener(int(order), len(y0)), rtol, atol, max_step or span / 64)
    with one_blas_thread, np.errstate(all="ignore"):
        try:
            nodes = solver.adaptively(
                y0, span, min(max_steps, _MOST_NUMBERS // (len(y0) * (order + 1)) ** 2)
            )
        except _StalledError as stalled:
            time, too_many = stalled.args
            cause = (
                "it took too many steps; raise rtol or max_steps"
                if too_many
                else "the solution blows up there, or f is not finite"
            )
            raise ValueError(
                f"the solver stopped at t = {begin + sign * time:.6g}: {cause}"
            ) from None
        elapsed = np.array([node.time for node in nodes]) if elapsed is None else elapsed
        mean, std = solver.calibrated(nodes, elapsed)
    times = begin + sign * elapsed if t_eval is None else np.atleast_1d(np.asarray(t_eval, float))
    return Solution(times, mean, std, len(nodes) - 1)
