"""The highest point of a score over a space, from its values alone: any model can lie behind it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from stratagp.acquisitions import Score
from stratagp.decisions.experiments.space import Space

LISTED_POINTS = 8192  # A space up to this size is scored whole.
_CANDIDATES, _STARTS, _STEPS = 512, 5, 30
_NUDGE = 1e-6  # for slopes by differences, and the least distance between two different points


def climb(
    score: Score, x: np.ndarray, free: np.ndarray, box: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """BFGS along the `free` columns from each row at once, with one call of `score` a step."""
    nudges = np.vstack([np.zeros(x.shape[1]), _NUDGE * np.eye(x.shape[1])[free]])
    x, (low, high), unit = x.copy(), box[:, free], unit[free]

    def evaluate(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x[:, free] = at
        values = score((x[:, None] + nudges).reshape(-1, x.shape[1])).reshape(len(x), -1)
        return values[:, 0], (values[:, 1:] - values[:, :1]) / _NUDGE

    at, length = x[:, free], np.ones(len(x))
    value, slope = evaluate(at)
    steepness = np.linalg.norm(slope * unit, axis=1)
    H = np.diag(unit**2) * (0.05 / np.maximum(steepness, 0.05))[:, None, None]
    for _ in range(_STEPS):
        open_ = ~(((at <= low) & (slope < 0)) | ((at >= high) & (slope > 0)))
        direction = np.einsum("sij,sj->si", H, slope * open_) * open_ * length[:, None]
        hope = np.sum(direction * slope, axis=1)
        if np.all((hope < 1e-2) | (value + 10 * hope < value.max())):
            break
        tried = np.clip(at + direction, low, high)
        found, new_slope = evaluate(tried)
        s, y, better = tried - at, (slope - new_slope) * open_, found > value
        curved = (sy := np.sum(s * y, axis=1)) > 1e-12
        r = (curved / np.where(curved, sy, 1))[:, None, None]
        V = np.eye(len(unit)) - r * s[:, :, None] * y[:, None]
        H = V @ H @ V.mT + r * s[:, :, None] * s[:, None]
        length = np.where(better, np.where(curved, 1, 3 * length), length / 3)
        at[better], slope[better], value[better] = tried[better], new_slope[better], found[better]
    x[:, free] = at
    return x


@dataclass(frozen=True)
class Search:
    """One step's search among the places of a space."""

    space: Space
    random: np.random.Generator
    taken: np.ndarray  # places that must not be chosen
    lengthscale: np.ndarray  # of each input

    @property
    def unit(self) -> np.ndarray:
        """The distance along each dimension over which a score changes, at most the whole."""
        unit = np.ones(len(self.space))
        np.minimum.at(unit, self.space.owners, self.lengthscale)
        return unit

    def is_new(self, places: np.ndarray) -> np.ndarray:
        if not len(self.taken):
            return np.ones(len(places), bool)
        return cdist(places, self.taken, "chebyshev").min(axis=1) > _NUDGE

    def _candidates(self, anchors: np.ndarray, box: np.ndarray) -> np.ndarray:
        """Half anywhere in the box, and half at all scales around the anchors."""
        random, shape, half = self.random, (_CANDIDATES, len(self.space)), _CANDIDATES // 2
        places = random.uniform(box[0], box[1], shape)
        if len(anchors):
            near = anchors[random.integers(len(anchors), size=shape[0])]
            steps = self.unit * random.normal(size=shape)
            steps *= 10 ** random.uniform(-2.5, -0.3, (shape[0], 1))
            jumps = random.random(shape) < 0.3 / shape[1]
            places[:half] = np.where(jumps, places, near + steps)[:half]
        return self.space.snapped(places.clip(*box))

    def _refined(self, score: Score, places: np.ndarray, box: np.ndarray) -> np.ndarray:
        """Climb along the fine dimensions, round, step to better neighbours, and climb again."""
        sizes = np.array([each.size for each in self.space.dimensions])
        ordered = np.array([each.ordered for each in self.space.dimensions])
        if (free := np.flatnonzero(ordered & (sizes > 16))).size:
            places = self.space.snapped(climb(score, places, free, box, self.unit))
        if np.all((sizes == math.inf) | (sizes == 1)):
            return places
        moved = places
        for _ in range(3):
            around = np.stack([self.space.neighbours(place) for place in moved])
            values = score(around.reshape(-1, len(sizes))).reshape(len(moved), -1)
            moved = around[np.arange(len(moved)), values.argmax(axis=1)]
            if not values.argmax(axis=1).any():
                break
        shifted = np.any(moved != places) or np.any(sizes[free] < math.inf)
        if shifted and (free := np.flatnonzero(sizes == math.inf)).size:
            moved = climb(score, moved, free, box, self.unit)
        return np.vstack([places, moved])

    def best(
        self,
        score: Score,
        anchors: np.ndarray,
        box: np.ndarray | None = None,
        *,
        climbing: bool = True,
    ) -> tuple[np.ndarray, float]:
        """The best new place, and its score. Good places may lie near `anchors`."""

        def at(places: np.ndarray) -> np.ndarray:
            return np.fmax(score(self.space.inputs(places)), -1e30)

        whole = np.tile([[0.0], [1.0]], len(self.space))
        listed, within = self.space.size <= LISTED_POINTS, whole if box is None else box
        places = self.space.everywhere() if listed else self._candidates(anchors, within)
        values = at(places)
        if climbing and not listed:
            # The best of each half, since those near an anchor tend to share one summit.
            halves = np.argsort(-values.reshape(2, -1)) + np.array([[0], [len(values) // 2]])
            refined = self._refined(at, places[halves.T.ravel()[:_STARTS]], within)
            places, values = np.vstack([refined, places]), np.append(at(refined), values)
        for rows in np.split(np.argsort(-values, kind="stable"), [8]):
            if len(rows) and (new := rows[self.is_new(places[rows])]).size:
                return places[new[0]], values[new[0]]
        if box is None:
            raise ValueError("no point is left that differs from those already run")
        return self.best(score, anchors)
