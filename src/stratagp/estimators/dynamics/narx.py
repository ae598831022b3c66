"""The Gaussian process NARX model."""

import functools
import operator
from dataclasses import replace
from typing import Any, ClassVar

import jax
import numpy as np

from stratagp import kernels, likelihoods, means
from stratagp.data import Data
from stratagp.estimators.copies import MergedRows, merge_rows
from stratagp.estimators.dynamics.assembly import assemble, member
from stratagp.estimators.dynamics.base import Dynamics
from stratagp.estimators.dynamics.linear import choose_lags, filled_from_the_past
from stratagp.estimators.dynamics.records import Records
from stratagp.estimators.dynamics.widening import Widening
from stratagp.estimators.fitting.methods import METHODS
from stratagp.estimators.fitting.problem import Problem
from stratagp.layers.rules import BY_NAME, Rule, choose_rule
from stratagp.models.dynamics.narx import Narx
from stratagp.numerics.chunks import scan_rows
from stratagp.numerics.kalman import Moments
from stratagp.parameters import Parameter, step_limits
from stratagp.registry import register
from stratagp.training import Progress

EXACT_STEPS = 1000
OWN_KERNELS = 4  # More outputs than this share one kernel.
_POINTS = 128
_TRIAL_STEPS = 1000
_ROWS_A_PARAMETER = 2
_LEAST_NOISE = 0.7  # of a linear kernel's, where there are fewer rows than that


def _carried(states: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Marks the earlier value that each output repeats best, if that leaves under a third of it.

    As a prior mean it lets a trend or a season go on, where a fitted slope would explode or fade.
    """
    changes = np.nanvar(y[:, None] - states.reshape(len(y), -1, y.shape[1]), axis=0)
    chosen = (np.arange(len(changes))[:, None] == changes.argmin(axis=0)) & (
        changes < np.nanvar(y, axis=0) / 3
    )
    return (chosen[:, :, None] * np.eye(y.shape[1])).reshape(-1, y.shape[1])


@register
class NARX(Dynamics):
    """Each output is a GP of the outputs before it, and of the present and earlier inputs.

    Args:
        lags: Past outputs that the GP sees. Default: those that simulate held-out steps best.
        input_lags: Past inputs that it sees, besides the present one. Default: `lags` if that is
            given, and otherwise from the training record.
        kernel: Over the past outputs and then the inputs, the newest first, in their own units.
            Default: Matérn 5/2 plus linear, or RBF plus linear under the analytic rule.
        method: "exact", "sparse", or "auto" to choose by the number of steps.
        rule: How a simulation feeds uncertainty back: "sampling", the name of a rule, or a `Rule`.
        n_inducing: Inducing points of the sparse method. Default: 128.
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds subsets and inducing points.
    """

    choices: ClassVar = {"method": ("auto", "exact", "sparse")}

    def __init__(
        self,
        lags: int | None = None,
        *,
        input_lags: int | None = None,
        kernel: kernels.Kernel | None = None,
        method: str = "auto",
        rule: str | Rule = "sampling",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.lags = lags
        self.input_lags = input_lags
        self.kernel = kernel
        self.method = method
        self.rule = rule
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def _part(self, name: str) -> Any:
        if name == "kernel" and self.kernel is None:
            return (
                kernels.RBF() if self.rule == "analytic" else kernels.Matern52()
            ) + kernels.Linear()
        return super()._part(name)

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self._part("kernel"), kernels.Kernel):
            raise ValueError(f"kernel must be a kernel such as RBF(), not {self.kernel!r}")
        if not isinstance(self.rule, Rule) and self.rule not in (names := ["sampling", *BY_NAME]):
            raise ValueError(f"rule must be a Rule or one of {names}, not {self.rule!r}")

    def _process(self, rows: MergedRows, seed: int, progress: Progress) -> Any:
        parts = self._part("kernel"), means.Constant(), likelihoods.Gaussian()
        limits: Any = self.n_inducing or _POINTS, self.max_iter, seed, progress
        problem = Problem(rows, *parts, None, *limits)
        if len(problem.data) < _ROWS_A_PARAMETER * step_limits(problem.start()[0]).shape[1]:
            # So many parameters could thread the rows, and take the noise for nothing.
            linear = replace(problem, kernel=kernels.Linear())
            noise = METHODS[self.method_](linear, "").posterior.likelihood.variance  # type: ignore[attr-defined]
            bounded = Parameter(noise, bounds=(noise * _LEAST_NOISE, None))
            problem = replace(problem, likelihood=likelihoods.Gaussian(bounded))
        return METHODS[self.method_](problem, "").posterior

    def _learn(
        self, records: Records, lags: int, input_lags: int, seed: int, progress: Progress
    ) -> None:
        y, outputs = filled_from_the_past(records, lags, input_lags), records.y.shape[1]
        states, shared = records.window(y, range(1, lags + 1)), outputs > OWN_KERNELS
        rows = (records.age >= max(lags, input_lags)) & records.seen.any(axis=1)
        if not records.seen[rows].any(axis=0).all():
            raise ValueError(f"an output has no value with {max(lags, input_lags)} steps before it")
        carried = _carried(states[rows], records.y[rows]) * (not records.u.size)
        scales = np.tile(self.output_scale_, lags), np.tile(self.input_scale_, input_lags + 1)
        scale = np.hstack(scales)
        own = np.tile([[0.0], [1.0]], outputs) if shared else self.output_scale_.copy()
        own[0, carried.any(axis=0)] = 0
        X = scale[0] + scale[1] * np.hstack([states, records.inputs(input_lags)])[rows]
        Y, ones = own[0] + own[1] * (records.y - states @ carried)[rows], np.ones(len(X))
        sparse = len(X) > EXACT_STEPS or (self.n_inducing or len(X)) < len(X) or shared
        self.method_ = ("sparse" if sparse else "exact") if self.method == "auto" else self.method
        if shared:
            data = Data.of(X, Y)
            parts = [MergedRows(data, data, np.arange(len(X)))]
        else:
            parts = [merge_rows(X, each, ones, 0 * ones) for each in Y.T]
        fits = [self._process(each, seed, progress) for each in parts]
        noise = np.array([each.likelihood.variance for each in fits]) / own[1] ** 2
        system = Narx(tuple(each.process for each in fits), noise, scale, own, carried)
        found = member(system, states, records, input_lags, biases=outputs * bool(carried.any()))
        self.simulator_ = assemble([found])
        self.lags_, self.input_lags_ = lags, input_lags

    def _identify(self, records: Records, seed: int, progress: Progress) -> None:
        given = self.lags if self.input_lags is None else self.input_lags
        lags, input_lags = choose_lags(records, self.lags, given)
        # Inputs that a nonlinear system folds are invisible to a linear model.
        more = min(10, (records.age.max() + 1) // 8, max(2, 20 // records.y.shape[1]))
        pairs = [(lags, input_lags)]
        if not self.lags:
            wide = (max(lags, more), max(input_lags, more) if given is None else given)
            pairs += [(min(lags, 2), input_lags), wide]
        pairs = list(dict.fromkeys((int(a), int(b) * bool(records.u.size)) for a, b in pairs))
        best = pairs[0]
        sample, trials = records.sample(_TRIAL_STEPS), {}
        held = sample.fold(3, 4)
        if self._can_spare(sample, held, max(map(max, pairs))):
            for pair in pairs[: 1 if progress.interrupted else None]:
                self._learn(sample.take(~held), *pair, seed, progress)
                trials[pair] = self._tried(sample, held)
            best = min(trials, key=lambda pair: np.nanmean(trials[pair][0] ** 2))
        self._learn(records, *best, seed, progress)
        if trials:
            self.widening_ = Widening.covering(*trials[best])
        if self.rule != "sampling":  # A rule that does not suit is refused now.
            self._mixture(records.u[:1], records.y[:0])

    def _mixture(self, u: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        if self.rule == "sampling":
            return super()._mixture(u, y)
        self._check_settings()
        run, own = self._run(u, y), self.lags_ * y.shape[1]
        system, belief = jax.tree.map(
            operator.itemgetter(0), (run.simulator.members.system, run.belief(y))
        )
        rule = choose_rule(self.rule, system.processes[0].kernel, own)
        # Inputs from before the record are taken at their means.
        before = np.zeros((self.input_lags_, u.shape[1]))
        padded = np.vstack([before, u])
        windows = Records(padded, padded, np.arange(len(padded))).inputs(self.input_lags_)
        size = len(belief.mean) - before.size
        state = Moments(belief.mean[:size], belief.covariance[:size, :size])
        advance = functools.partial(system.propagate, rule)
        mean, variance = scan_rows(advance, state, windows[len(before) + len(y) :], size=32)[1]
        if not np.isfinite(variance).all():
            raise ValueError("the moments of this simulation overflow; use rule='sampling'")
        return mean[:, None], variance[:, None]

    @property
    def kernel_(self) -> Any:
        """The fitted kernel, or a list with one for each output."""
        system = jax.tree.map(operator.itemgetter(0), self.simulator_.members.system)
        found = [process.kernel for process in system.processes]
        return found[0] if len(found) == 1 else found

    def _describe(self) -> dict[str, Any]:
        return {
            "Method": f"{self.method_}, simulated by {self.rule}",
            "Lags": f"{self.lags_} of the outputs, {self.input_lags_} of the inputs",
            "Kernel": self.kernel_,
        }
