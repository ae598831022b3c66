"""The GPLVM on rows in pieces. Each row's latent values are found, and kept, where the row is.

It starts from a sample's fit. Then the rows' beliefs and the shared parameters take turns, and only
parameters and sums travel.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from stratagp.data import Data
from stratagp.estimators.fitting.sparse import in_slabs
from stratagp.estimators.latent.anchors import Anchors
from stratagp.estimators.latent.inference import infer_rows, take
from stratagp.estimators.latent.view import View
from stratagp.layers import Free
from stratagp.models.latent.gplvm import LatentModel, LatentPosterior
from stratagp.numerics.chunks import padded_size
from stratagp.numerics.scope import one_blas_thread, to_numpy
from stratagp.parameters import formula
from stratagp.training import Progress, descend, two_passes
from stratagp.training.shards import Shards, over_slabs

ROUNDS = 3
_STEPS = 10  # of the shared parameters in a round
_SLAB = 2048


def _standard(_: int, piece: Any, view: View) -> np.ndarray:
    Y = view.read(piece[0], "the model") if piece else np.zeros((0, 1))
    return Y[~np.isnan(Y).all(axis=1)]


def _counts(_: int, Y: np.ndarray, view: View) -> np.ndarray:
    """Rows, cells, and the density lost to the user's units."""
    return np.array([len(Y), np.sum(~np.isnan(Y)), view.log_stretch(Y).sum() if len(Y) else 0])


def _as_data(X: np.ndarray, Y: np.ndarray, gaps: bool) -> Data:
    """Every piece must group its outputs alike, or their sums would not add."""
    pattern = tuple(range(Y.shape[1])) if gaps else (0,) * Y.shape[1]
    weights = 1.0 * ~np.isnan(Y[:, : max(pattern) + 1])
    return Data(X, np.nan_to_num(Y), weights, 0 * weights, pattern)


def _placed(
    _: int, Y: np.ndarray, posterior: LatentPosterior, anchors: Anchors, gaps: bool, size: int
) -> list[Data]:
    """Slabs whose inputs are the means and the variances of their rows' best beliefs."""
    if not len(Y):
        return []
    x = take(infer_rows(posterior, anchors, Y, count=20)[0], 0)[0]
    return list(in_slabs(_as_data(np.hstack([x.mean, x.variance]), Y, gaps), size))


@formula
def sums_given_beliefs(model: LatentModel, slab: Data) -> Any:
    width = slab.X.shape[1] // 2
    return replace(model, top=Free(slab.X[:, :width], slab.X[:, width:])).statistics(slab)[0]


def collapsed(model: LatentModel, sums: Any, like: Data) -> Any:
    return model.conclude(sums, like)[1]


class SpreadRows:
    """All the rows, of which a `LatentProblem` holds a sample."""

    def __init__(self, pieces: Shards, view: View, most_steps: int | None) -> None:
        self.targets = pieces.map(_standard, view)
        rows, self.cells, self.log_stretch = self.targets.total(_counts, view)
        self.rows, self.steps = int(rows), most_steps or _STEPS
        self.gaps = bool(self.cells < rows * view.varies.sum())

    def train(
        self, model: LatentModel, posterior: LatentPosterior, anchors_for: Any, progress: Progress
    ) -> tuple[LatentPosterior, float, int]:
        """The posterior given all rows, its bound, and the steps taken."""
        blank = np.zeros((1, model.ends[-1]))
        like, steps = _as_data(blank, blank, self.gaps), 0
        model, size = replace(model, top=None), min(_SLAB, padded_size(self.rows))  # type: ignore[arg-type]
        for turn in range(1, ROUNDS + 1):
            progress.stage = f"Fitting all rows, round {turn} of {ROUNDS}"
            slabs = self.targets.map(_placed, posterior, anchors_for(posterior), self.gaps, size)
            evaluate = two_passes(slabs, sums_given_beliefs, collapsed, model, like)
            settings: dict[str, Any] = {"max_steps": self.steps, "progress": progress}
            trained = descend(evaluate, model, self.cells, tolerance=1e-3, **settings)
            model, steps = trained.parameters, steps + trained.steps
            sums = slabs.total(over_slabs, sums_given_beliefs, model)
            with one_blas_thread:
                posterior, bound = to_numpy(model.conclude(sums, like))
            if progress.interrupted:
                break
        return posterior, float(bound), steps
