"""Windows as the numbers that a density sees, and their scaling."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stratagp.applications.anomalies.tracks import Layout, Piece, runs
from stratagp.parts import spread
from stratagp.registry import register

_REACH = 4.0  # in usual spreads; a value further out is drawn in like a logarithm
_MANY_NATS = 30.0


class Windows(NamedTuple):
    x: np.ndarray
    context: np.ndarray
    tracks: np.ndarray
    starts: np.ndarray  # the first and the last time that each one judges
    ends: np.ndarray
    rows: np.ndarray  # the table's row at each one's end
    paces: np.ndarray  # the root mean square of a trajectory's moves


def _shapes(moves: np.ndarray, length: int) -> np.ndarray:
    """Each run of moves as its heading and the moves seen along that, so that all roads teach."""
    if moves.shape[1] == 1:
        return runs(moves, length)
    level = runs(moves[:, :1] + 1j * moves[:, 1:2], length)
    heading = np.exp(1j * np.angle(level.sum(axis=1, keepdims=True)))
    turned = np.ascontiguousarray(np.hstack([heading, level / heading]))
    return np.hstack([turned.view(float), runs(moves[:, 2:], length)])


def cut(
    piece: Piece, track: int, layout: Layout, length: int, moving: bool, cycle: float | None
) -> Windows:
    """Of a moving thing, the place and the moves of `length` points. Else a row after as many."""
    values, times = piece.values, piece.times
    ends = times[length - moving :]
    angle = 2 * np.pi * ends[:, None] / (cycle or 1)
    clock = np.hstack([np.cos(angle), np.sin(angle)])[:, : 2 * bool(cycle)]
    rows = piece.rows[np.searchsorted(piece.row_times, ends).clip(max=len(piece.rows) - 1)]
    rows, tracks = (
        piece.rows[length:] if times is piece.row_times else rows,
        np.full(len(ends), track),
    )
    if not moving:
        context = np.hstack([runs(values[:-1], length), clock])
        return Windows(values[length:], context, tracks, ends, ends, rows, 0 * ends)
    place, moves = values[length // 2 :][: len(ends)].copy(), layout.moves(values)
    if layout.geographic:
        place[:, 0] = (place[:, 0] - layout.encoder.used[0].typical_code + 180) % 360 - 180
    x, paces = (
        np.hstack([place, _shapes(moves, length - 1), clock]),
        np.sqrt(runs(moves**2, length - 1).mean(axis=1)),
    )
    return Windows(x, np.ones((len(x), 1)), tracks, times[: len(x)], ends, rows, paces)


def without_copies(windows: Windows) -> Windows:
    """A track that is given twice would vouch for itself, and lower the threshold."""
    marks = np.column_stack([windows.ends, windows.x.sum(axis=1), windows.context.sum(axis=1)])
    kept = np.sort(np.unique(marks, axis=0, return_index=True)[1])
    return Windows(*(each[kept] for each in windows))


def usual_scores(paces: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Paces, and what an ordinary window scores at each, as two rows.

    Slow windows crowd into a small volume, so by density alone a crawl is never odd. The fastest
    fifth gets no allowance of its own, which would excuse a wild move.
    """
    if not paces.any():
        return np.array([[0.0], [np.median(scores)]])
    tenths = np.array_split(np.argsort(paces, kind="stable"), 10)[:8]
    return np.maximum.accumulate(
        [[np.median(each[rows]) for rows in tenths] for each in (paces, scores)], axis=1
    )


def above_usual(scores: np.ndarray, paces: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Far from its data a flow can give millions of nats, which would swamp any mean."""
    return _drawn_in(scores - np.interp(paces, *usual), _MANY_NATS)


def _centre_and_spread(values: np.ndarray) -> np.ndarray:
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=0)
    return np.array([middle, np.where(high > low, (high - low) / 2.56, spread(values))])


def _drawn_in(values: np.ndarray, reach: float = _REACH) -> np.ndarray:
    return reach * np.arcsinh(values / reach)


@register
@dataclass(frozen=True)
class Scaling:
    """Takes out what a linear model makes of the context, and brings the rest to unit size."""

    context: np.ndarray  # (2, columns): the centre and the spread
    slopes: np.ndarray
    x: np.ndarray

    @staticmethod
    def of(windows: Windows) -> "Scaling":
        x, context = (each[:: 1 + len(each) // 50_000] for each in windows[:2])
        usual = _centre_and_spread(context)
        past = (context - usual[0]) / usual[1]
        past -= past.mean(axis=0)
        # The ridge grows with the share of the rows that the slopes would use up.
        ridge = 1e-6 * len(past) + past.shape[1] ** 2 / len(past)
        slopes = np.linalg.solve(
            past.T @ past + ridge * np.eye(past.shape[1]), past.T @ (x - x.mean(axis=0))
        )
        found = Scaling(usual, slopes, np.zeros(0))
        return replace(found, x=_centre_and_spread(found._parts(x, context)[0]))

    def _parts(self, x: np.ndarray, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        past = (context - self.context[0]) / self.context[1]
        return x - past @ self.slopes, past

    def __call__(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        rest, past = self._parts(*windows[:2])
        return _drawn_in((rest - self.x[0]) / self.x[1]), _drawn_in(past)
