"""Going on from a sample's sparse fit to all the rows of a file or a cluster."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stratagp.data import Data
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.fitting.sparse import condition_on_shards, in_slabs, slab_size
from stratagp.layers import InducingPoints, collapsed_bound
from stratagp.models import SparseGP
from stratagp.parameters import unwrap
from stratagp.training import Cluster, Trained, descend, two_passes
from stratagp.training.shards import Shards

METHODS = "sparse", "hilbert", "fourier"
_STEPS = 10


def _slabs(_: int, piece: Any, encoder: Encoder, target: int, unit: float, size: int) -> list[Data]:
    if not piece:
        return []
    codes, Y, weights, noise = piece
    used = (weights[:, target] > 0) & ~np.isnan(Y[:, target])
    if not used.any():
        return []
    own = (each[used, target] for each in (Y, weights * unit, noise))
    return list(in_slabs(Data.of(encoder.inputs(codes[used]), *own), size))


def _bound(_: SparseGP, statistics: Any, like: Data) -> Any:
    return collapsed_bound(statistics, like.pattern)


@dataclass(frozen=True)
class Census:
    """What a pass over all the pieces found."""

    pieces: int
    longest: int  # piece
    used: np.ndarray  # rows, for each target
    missing: np.ndarray
    lowest: np.ndarray  # of each target
    ends: np.ndarray  # the lowest and the highest codes

    def plus(self, other: "Census") -> "Census":
        if not (self.pieces and other.pieces):
            return self if self.pieces else other
        ends = np.fmin(self.ends[0], other.ends[0]), np.fmax(self.ends[1], other.ends[1])
        counts = self.used + other.used, self.missing + other.missing
        sizes = self.pieces + other.pieces, max(self.longest, other.longest)
        return Census(*sizes, *counts, np.fmin(self.lowest, other.lowest), np.stack(ends))


def census_of(_: int, piece: Any, encoder: Encoder) -> Census:
    if not piece:
        return Census(0, 0, *np.zeros((4, 0)))
    codes, Y, weights, _ = piece
    codes, used = np.where(encoder.unknown(codes), np.nan, codes), (weights > 0) & ~np.isnan(Y)
    ends = np.stack([np.fmin.reduce(codes), np.fmax.reduce(codes)])
    lowest = np.where(used, Y, np.inf).min(axis=0)
    return Census(1, len(Y), used.sum(axis=0), np.isnan(Y).sum(axis=0), lowest, ends)


class AllRows:
    """One target's rows, as pieces that hold codes, targets, weights and known noise."""

    def __init__(
        self, pieces: Shards, census: Census, encoder: Encoder, target: int, unit: float, job: Any
    ) -> None:
        """`unit` turns the user's weights into those of the sample, and `job` names the rows."""
        self.rows, self.job = int(census.used[target]), (job, target, unit)
        self.shards = pieces.map(_slabs, encoder, target, unit, slab_size(census.longest))

    def refined(self, problem: Problem, model: SparseGP) -> SparseGP:
        """With parameters learned from all rows, where a cluster makes that affordable."""
        if not isinstance(self.shards, Cluster):
            return model
        problem.progress.stage = "Fitting on the cluster"
        model = replace(model, inducing=InducingPoints(unwrap(model.inducing).Z))  # type: ignore[attr-defined]
        evaluate = two_passes(self.shards, SparseGP.statistics, _bound, model, _like(problem))
        settings: dict[str, Any] = {"max_steps": problem.max_iter or _STEPS, "tolerance": 2e-3}
        return descend(evaluate, model, self.rows, progress=problem.progress, **settings).parameters

    def concluded(
        self, problem: Problem, model: SparseGP, trained: Trained, method: str, reason: str
    ) -> Fit:
        progress = problem.progress
        if progress.interrupted:  # A model of the sample alone must not pass for one of all rows.
            raise KeyboardInterrupt
        progress.stage = "Adding up all rows"
        posterior, bound = condition_on_shards(
            model, self.shards, _like(problem), progress, self.job
        )
        return replace(problem.result(method, reason, posterior, trained, bound), rows=self.rows)


def _like(problem: Problem) -> Data:
    return problem.data.take(slice(1))
