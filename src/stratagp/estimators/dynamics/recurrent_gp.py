"""The recurrent Gaussian process."""

from collections import Counter
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from stratagp.estimators.dynamics import variational
from stratagp.estimators.dynamics.assembly import assemble, member
from stratagp.estimators.dynamics.base import Dynamics
from stratagp.estimators.dynamics.linear import choose_lags, principal
from stratagp.estimators.dynamics.readout import finished, outliers_of
from stratagp.estimators.dynamics.records import Records
from stratagp.estimators.dynamics.search import Search
from stratagp.estimators.dynamics.variational import Shape
from stratagp.estimators.dynamics.weighing import MEMBERS
from stratagp.estimators.dynamics.widening import Widening
from stratagp.models.dynamics.recurrent import Cell, Recurrent
from stratagp.models.dynamics.revarb import DF
from stratagp.numerics.memory import require_memory
from stratagp.registry import register
from stratagp.training import Progress

_WIDEST = 4
_MOST_WEIGHTS = 4000


@register
class RecurrentGP(Dynamics):
    """Layers of hidden series, each a GP of its own past and of the layer below.

    Args:
        lags: Past steps that a layer sees. Default: from the training record.
        input_lags: Past inputs that it sees, besides the present one. Default: `lags` if that is
            given, and otherwise from the training record.
        depth: Hidden layers.
        width: Series in each. Default: one for each output, up to 4.
        likelihood: "gaussian", or "student_t" for outputs with outliers.
        method: "simulation" trains many starts on multi-step errors and averages those that
            simulate held-out steps best. "revarb", "local" and "global" are the published bounds,
            and "variational" picks among those three by the number of steps.
        n_inducing: Inducing points in each layer. Default: 24, or 40 for the published bounds.
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds the starts and the minibatches.
    """

    starts_: list[tuple[str, float]]
    choices: ClassVar = {
        "likelihood": ("gaussian", "student_t"),
        "method": ("simulation", "variational", "revarb", "local", "global"),
    }

    def __init__(
        self,
        lags: int | None = None,
        *,
        input_lags: int | None = None,
        depth: int = 2,
        width: int | None = None,
        likelihood: str = "gaussian",
        method: str = "simulation",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.lags = lags
        self.input_lags = input_lags
        self.depth = depth
        self.width = width
        self.likelihood = likelihood
        self.method = method
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def _scale(self, values: np.ndarray) -> tuple[float, float]:
        if self.likelihood == "student_t":
            values = values.clip(*np.quantile(values, [0.1, 0.9]))
        return super()._scale(values)

    def _shape(self, records: Records) -> Shape:
        robust = self.likelihood == "student_t"
        given = self.lags if self.input_lags is None else self.input_lags
        width = self.width or min(records.y.shape[1], _WIDEST)
        found = choose_lags(records.despiked() if robust else records, None, None)
        # A nonlinear system can need more lags than the linear model that comes nearest to it.
        room, most = (records.age.max() + 1) // 4, 25 if width == 1 else max(2, 10 // width)
        least, usual = (min(room, max(2, each // width)) for each in (4, 8))
        lags = self.lags or min(max(found[0], usual), most)
        input_lags = (max(found[1], usual) if given is None else given) * bool(records.u.size)
        fewer = int(min(max(found[0], least), lags)), int(min(max(found[1], least), input_lags))
        points = self.n_inducing or (24 if self.method == "simulation" else 40)
        return Shape(int(lags), int(input_lags), self.depth, width, points, robust, fewer)

    def _identify(self, records: Records, seed: int, progress: Progress) -> None:
        shape = self._shape(records)
        self.lags_, self.input_lags_, self.method_ = shape.lags, shape.input_lags, self.method
        if self.method == "variational":
            sizes = variational.WHOLE_STEPS, variational.LOCAL_STEPS
            self.method_ = ("revarb", "local", "global")[np.searchsorted(sizes, len(records))]
        fit = self._by_simulation if self.method == "simulation" else self._by_bound
        members, outliers = fit(records, shape, seed, progress)
        self.simulator_ = assemble(members, DF if shape.robust else np.inf, len(members) > 1)
        self.outliers_ = None if outliers is None else outliers.reshape(-1, *self.target_shape_)

    def _by_bound(self, records: Records, shape: Shape, seed: int, progress: Progress) -> Any:
        progress.stage = "Fitting REVARB"
        if self.method_ == "revarb":
            require_memory(len(records) * shape.points * 40, "REVARB", "method='variational'")
            start = variational.start_revarb(records, shape, seed)
            found = variational.train_whole(*start, self.max_iter or 1000, progress)
        else:
            settings = self.method_ == "global", self.max_iter or 5000, seed, progress
            found = variational.train_in_runs(records, shape, *settings)
        *hidden, output = map(Cell.of, found.decoders)
        self.n_parameters_, self.starts_, self.held_out_rmse_ = found.parameters, [], None
        # A window after each step is the window before the next.
        states = records.window(found.states, range(1, 2))
        outliers = None if found.precision is None else (found.precision < 0.1) & records.seen
        system = Recurrent(tuple(hidden), output)
        return [member(system, states, records, shape.input_lags)], outliers

    def _by_simulation(self, records: Records, shape: Shape, seed: int, progress: Progress) -> Any:
        inputs = (shape.input_lags + 1) * records.u.shape[1]
        each = (
            shape.lags * shape.width * (2 * shape.depth) + inputs + shape.points * (shape.depth + 1)
        )
        if (count := each * shape.width) > _MOST_WEIGHTS:
            raise ValueError(
                f"these settings give {count:,} weights, and the limit is {_MOST_WEIGHTS:,}; use "
                "fewer lags, series or inducing points, or method='variational'"
            )
        directions = principal(records.filled(), shape.width)
        reduced = records
        if directions.shape[1] < records.y.shape[1]:
            y = (records.despiked() if shape.robust else records).filled() @ directions
            unit = np.maximum(y.std(axis=0), 1e-3)
            reduced, directions = (
                replace(records, y=y / unit).hiding(~records.seen.any(axis=1)),
                directions * unit,
            )
        found = Search(shape, self.max_iter, seed, progress).run(reduced)
        members, kinds = [], Counter[str]()
        for candidate, count in zip(found.candidates, found.counts, strict=True):
            system, disturbance = finished(
                candidate, found.held_out, records, directions, shape.robust
            )
            one = member(system, candidate.states, records, shape.input_lags, disturbance)
            members += [one] * count
            kinds[candidate.kind] += int(count)
        self.starts_ = [(kind, count / MEMBERS) for kind, count in kinds.most_common()]
        self.n_parameters_ = sum(
            len(block.place) for each in found.candidates for block in each.priors
        )
        squares = np.ma.masked_invalid(found.held_out.errors**2).mean(axis=0).filled(np.nan)
        whole = reduced is records
        if whole and not shape.robust:
            claimed = np.ma.masked_invalid(found.held_out.variances).mean(axis=0).filled(np.nan)
            least = np.average([each.noise for each in found.candidates], 0, found.counts)
            self.widening_ = Widening(
                np.nan_to_num(squares / claimed, nan=1).clip(0.3, 1), 2 * least
            )
        self.held_out_rmse_ = np.sqrt(squares) * self.output_scale_[1] if whole else None
        return members, outliers_of(found, records, directions) if shape.robust else None

    def _describe(self) -> dict[str, Any]:
        parts = {
            "Method": self.method_ + " with Student's t noise" * (self.outliers_ is not None),
            "Lags": f"{self.lags_} in each hidden layer, {self.input_lags_} of the inputs",
            "Size": f"depth {self.depth}, {self.n_parameters_:,} parameters",
        }
        if self.starts_:
            parts["Members"] = "; ".join(f"{share:.0%} from {kind}" for kind, share in self.starts_)
        if self.held_out_rmse_ is not None:
            parts["Held out"] = f"RMSE {', '.join(f'{each:.4g}' for each in self.held_out_rmse_)}"
        if self.outliers_ is not None:
            parts["Outliers"] = f"{self.outliers_.sum():,} of {self.outliers_.size:,} outputs"
        return parts
