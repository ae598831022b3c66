"""The whole posterior of one position, on a grid that is refined wherever it could have mass."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from scipy import sparse, special
from scipy.spatial import KDTree

from stratagp.applications.ranging.laplace import RIVAL, check_level
from stratagp.applications.ranging.scene import Scene
from stratagp.estimators.coordinates import as_numbers
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import outermost_jit, precision

_DEPTH = 12.0  # nats under the best point, at which a cell is dropped
_MOST_CELLS = 100_000
_SAMPLES = 4000


def _densities(scene: Scene, slack: Any, centres: Any) -> Any:
    return jax.vmap(jax.vmap(scene.log_posterior, (None, 0)), (0, None))(centres, slack)


@dataclass(frozen=True)
class Position:
    """The posterior of one position. Its modes are the separate parts of the 99.9% region."""

    modes: np.ndarray  # (modes, dimensions): the peak of each, most probable first
    weights: np.ndarray  # their probabilities
    covariances: np.ndarray
    range_std: np.ndarray  # of each anchor's direct ranges, as given or estimated
    located: bool  # False where too few anchors answered, and the position lies on a ring or shell
    samples: np.ndarray = field(repr=False)
    cells: np.ndarray = field(repr=False)  # centres, from the most probable down
    probabilities: np.ndarray = field(repr=False)
    cell_size: float = field(repr=False)
    anchors: np.ndarray = field(repr=False)
    ranges: np.ndarray = field(repr=False)

    @property
    def position(self) -> np.ndarray:
        return self.modes[0]

    @property
    def covariance(self) -> np.ndarray:
        return self.covariances[0]

    @property
    def ambiguous(self) -> bool:
        """Whether there is a mirror image, or there are too few ranges."""
        return bool(self.weights[1:].sum() >= RIVAL or not self.located)

    def region(self, level: float = 0.95) -> np.ndarray:
        """The centres of the fewest cells that hold this probability."""
        check_level(level)
        return self.cells[: np.searchsorted(np.cumsum(self.probabilities), level) + 1]

    def contains(self, points: Any, level: float = 0.95) -> np.ndarray:
        """Whether that region holds a point, or each of several."""
        apart = KDTree(self.region(level)).query(as_numbers(points), p=np.inf)[0]
        return apart <= self.cell_size / 2 * (1 + 1e-9)


def _grid(scene: Scene) -> tuple[np.ndarray, np.ndarray, float]:
    """Cells' centres, log densities and size. A cell splits unless a bound rules it out."""
    errors, dimensions = scene.errors, scene.anchors.shape[1]
    finest = min(np.min(np.hypot(errors.std, errors.anchor_std)), scene.prior_std.min())
    finest /= (4 if dimensions == 2 else 2) * np.sqrt(max(scene.seen.sum() / dimensions, 1))
    reach = np.abs(scene.anchors - scene.prior_mean).max() + scene.ranges[scene.seen].max()
    size, centres = 2 * (reach + 6 * scene.prior_std.max()), scene.prior_mean[None]
    corners, best = np.indices([2] * dimensions).reshape(dimensions, -1).T - 0.5, -np.inf
    while True:
        size /= 2
        centres = (centres[:, None] + size * corners).reshape(-1, dimensions)
        # Cells that stay coarser than the ranges are valued a little off their centres.
        last = size <= finest or len(centres) > _MOST_CELLS
        slack = np.array([max(size / 2 - 2 * finest, 0) * last, size * dimensions**0.5 / 2])
        run = functools.partial(outermost_jit(_densities, brief=False, soon=True), scene, slack)
        values, bounds = map_rows(run, centres, size=2048).T
        best = max(best, values.max())
        if last:
            return centres[kept := values > values.max() - _DEPTH], values[kept], size
        centres = centres[bounds >= min(best, bounds.max()) - _DEPTH]


def locate_one(scene: Scene, seed: int) -> Position:
    own = scene.with_rows(*(each[0] for each in scene.rows))
    with precision():
        cells, values, size = _grid(own)
    order = np.argsort(-values, kind="stable")
    cells, probabilities = cells[order], special.softmax(values[order])
    count = min(np.searchsorted(np.cumsum(probabilities), 0.999) + 1, len(cells))
    pairs = KDTree(cells[:count]).query_pairs(1.5 * size, output_type="ndarray").T
    graph = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    parts = sparse.csgraph.connected_components(graph, directed=False)[1]
    masses = np.bincount(parts, probabilities[:count])
    ranked = np.argsort(-masses, kind="stable")
    members = [np.flatnonzero(parts == each) for each in ranked[: max(1, np.sum(masses > 1e-3))]]
    within = size**2 / 12 * np.eye(cells.shape[1])
    covariances = [
        np.cov(cells[at].T, aweights=probabilities[at], ddof=0) + within for at in members
    ]
    rng, weights = np.random.default_rng(seed), masses[ranked[: len(members)]]
    samples = rng.choice(cells, _SAMPLES, p=probabilities)
    return Position(
        cells[[at[0] for at in members]],
        weights / weights.sum(),
        np.array(covariances),
        own.errors.std * np.ones(len(own.anchors)),
        bool(np.sum(own.seen / own.repeats.clip(1)) > cells.shape[1] - 0.5),
        samples + size * rng.uniform(-0.5, 0.5, samples.shape),
        cells,
        probabilities,
        size,
        own.anchors,
        np.where(own.seen, own.ranges, np.nan),
    )
