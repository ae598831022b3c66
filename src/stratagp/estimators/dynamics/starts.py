"""The kinds of start from which a recurrent GP is trained on its multi-step errors.

All have the same layers, so that they share compilations and can be simulated side by side. A
start with fewer layers has the rest pass their input on, and its priors leave those as they are.
"""

from typing import Any

import numpy as np
from scipy.linalg import block_diag

from stratagp.estimators.dynamics.blocks import search_blocks
from stratagp.estimators.dynamics.linear import complete_steps, ridge
from stratagp.estimators.dynamics.records import Records
from stratagp.estimators.dynamics.refining import Candidate
from stratagp.estimators.dynamics.variational import Bounded, Shape, first_series
from stratagp.models.dynamics.multistep import weights_of, with_weights
from stratagp.models.dynamics.recurrent import KNOTS, Cell, Recurrent, ridge_features
from stratagp.training.gauss_newton import Block

RIDGED_WIDTH = 2  # Beyond this, a ridge for each series would double the cost of a step.
_ORDER = 3  # of a filter in the search
_SPARE = 1000.0  # the prior precision of a lag that a start does without
_UNSEEN = -20.0  # the log scale of a regressor that a GP does without


def gram(cell: Cell) -> np.ndarray:
    squares = np.sum((cell.Z[:, None] - cell.Z) ** 2, axis=2)
    return np.exp(-squares / 2) + 1e-6 * np.eye(len(squares))


def _knots_gram() -> np.ndarray:
    return np.asarray(ridge_features(KNOTS)) + 1e-6 * np.eye(len(KNOTS))


class _Builder:
    """Begins as layers that pass their input on, and collects what a start makes of them."""

    def __init__(self, records: Records, shape: Shape) -> None:
        self.records, self.shape, self.u = records, shape, records.inputs(shape.input_lags)
        self.own, self.ridged = shape.lags * shape.width, shape.width <= RIDGED_WIDTH
        inputs = [self.own + self.u.shape[1], *[2 * self.own] * (shape.depth - 1), self.own]
        outputs = [shape.width] * shape.depth + [records.y.shape[1]]
        self.cells = [
            Cell.blank(*s, shape.points, self.ridged) for s in zip(inputs, outputs, strict=True)
        ]
        for cell in self.cells[1:]:
            cell.affine[-1 - self.own : -1] = np.eye(self.own, len(cell.noise))
        system = Recurrent(tuple(self.cells[:-1]), self.cells[-1])
        places = with_weights(system, np.arange(len(weights_of(system))))
        self.places, self.priors = [*places.hidden, places.output], list[Block]()
        self.series = [first_series(records, shape.width)] * shape.depth

    def regressors(self, at: int) -> np.ndarray:
        lags, window = self.shape.lags, self.records.window
        below = window(self.series[at - 1], range(lags)) if at else self.u
        last = at == self.shape.depth
        return below if last else np.hstack([window(self.series[at], range(1, lags + 1)), below])

    def used(self, at: int, own: Shape) -> np.ndarray:
        """Marks the regressors of a layer that it would have under another shape's lags."""
        past = np.arange(self.own) < own.lags * own.width
        below = (
            past
            if at
            else np.arange(self.u.shape[1]) < (own.input_lags + 1) * self.records.u.shape[1]
        )
        return below if at == self.shape.depth else np.append(past, below)

    def free(
        self, at: int, name: str, shape: Any, strength: float, *, adapts: bool = False
    ) -> None:
        """Let a field be learned: around zero if its size adapts, or else around where it is."""
        place, value = (getattr(each[at], name).ravel() for each in (self.places, self.cells))
        shape = np.diag(np.resize(shape, len(place))) if np.ndim(shape) < 2 else shape
        self.priors.append(Block(place, value * (not adapts), shape, strength, adapts))

    def free_process(self, at: int, variance: float) -> None:
        cell = self.cells[at]
        shape = np.kron(gram(cell), np.eye(len(cell.noise)))
        self.free(at, "coefficients", shape, 1 / variance, adapts=True)
        self.free(at, "log_scale", 1.0, 25.0)

    def free_ridge(self, at: int, variance: float) -> None:
        z, outputs = (
            np.insert(self.regressors(at), len(self.cells[at].centre), 1, axis=1),
            len(self.cells[at].noise),
        )
        spread = z.T @ z / len(z) + 0.03 * np.eye(z.shape[1])
        self.free(at, "direction", np.kron(spread, np.eye(outputs)), 4.0)
        self.free(at, "ridge", block_diag(*[_knots_gram()] * outputs), 1 / variance, adapts=True)

    def candidate(self, kind: str, live: int, levels: tuple[float, ...]) -> Candidate:
        lags, depth = range(1, self.shape.lags + 1), self.shape.depth
        states = np.hstack([self.records.window(each, lags) for each in self.series])
        system = Recurrent(tuple(self.cells[:-1]), self.cells[-1])
        return Candidate(
            kind, system, self.priors, states, tuple(at < live for at in range(depth)), levels
        )


def from_bound(records: Records, shape: Shape, own: Shape, bounded: Bounded) -> Candidate:
    """REVARB's layers, which have their `own` shape: perhaps fewer of them, with fewer lags."""
    new = _Builder(records, shape)
    series = [each[:, : shape.width] for each in np.split(bounded.states, own.depth, axis=1)]
    new.series = series + series[-1:] * (shape.depth - own.depth)
    for at, decoder in zip([*range(own.depth), shape.depth], bounded.decoders, strict=True):
        cell, found, used = new.cells[at], Cell.of(decoder), new.used(at, own)
        cell.affine[:], cell.log_scale[:], cell.coefficients[:] = 0, _UNSEEN, found.coefficients
        cell.centre[used], cell.log_scale[used], cell.Z[:, used] = (
            found.centre,
            found.log_scale,
            found.Z,
        )
        new.free(at, "affine", 1.0, 100.0)
        new.free_process(at, float(decoder.process.kernel.variance))  # type: ignore[attr-defined]
    kind = f"REVARB with {own.depth} layer{'s' * (own.depth > 1)}"
    return new.candidate(kind, own.depth, (1.0, 1e-2, 1e-4, 0.0))


def from_linear(records: Records, shape: Shape, rng: np.random.Generator) -> Candidate:
    """The linear ARX model, with GPs in the first and the last layer that start at zero."""
    new, rows = _Builder(records, shape), complete_steps(records, shape.fewer[0])
    for at, targets in ((0, new.series[0][rows]), (shape.depth, records.filled()[rows])):
        cell, used = new.cells[at], new.used(at, shape.shallow)
        z, lifted = new.regressors(at)[rows][:, used], np.append(used, True)
        cell.affine[:], cell.log_scale[:] = 0, _UNSEEN
        cell.affine[lifted] = weights = ridge(z, targets, 1e-5)
        cell.centre[used], cell.log_scale[used] = z.mean(axis=0), -np.log(z.shape[1]) / 2
        cell.Z[:, used] = (z[rng.choice(len(z), shape.points)] - z.mean(axis=0)) / z.shape[1] ** 0.5
        # The feedback magnifies what the first layer adds, so its GPs start near its errors.
        left = np.mean((z @ weights[:-1] + weights[-1] - targets) ** 2)
        variance = 0.1 if at else float(np.clip(10 * left, 1e-8, 1))
        new.free(at, "affine", np.repeat(np.where(lifted, 1, _SPARE), len(cell.noise)), 1.0)
        new.free_process(at, variance)
        if new.ridged:
            cell.direction[:-1] = np.eye(*cell.direction[:-1].shape)
            new.free_ridge(at, variance)
    return new.candidate(
        "linear", 1, (1.0, 1e-2, 1e-4, 0.0) if records.u.size else (1e2, 1.0, 1e-2)
    )


def from_blocks(records: Records, shape: Shape, two: bool, rng: np.random.Generator) -> Candidate:
    """A filter and a curve for each series, and with `two` another filter after them."""
    new, order, width = _Builder(records, shape), min(_ORDER, shape.lags), shape.width
    U, at = new.u.reshape(len(records), shape.input_lags + 1, -1), 1 if two else shape.depth
    found = [search_blocks(U, y, order, two, _knots_gram(), rng) for y in records.y.T]
    first, curved = new.cells[0], new.cells[at]
    for column, each in enumerate(found):
        own, newest = slice(column, order * width, width), new.own * two + column
        first.affine[own, column], first.affine[new.own :, column] = np.split(each.first, [order])
        if two:
            curved.affine[own, column] = each.second
        curved.affine[[newest, -1], column] = each.curve[[0, -1]]
        curved.direction[newest, column], curved.ridge[column] = 1.0, each.curve[1:-1]
    later = np.column_stack([each.fitted if two else each.middle for each in found])
    new.series = [np.column_stack([each.middle for each in found]), *[later] * (shape.depth - 1)]
    for layer in range(1 + two):
        places = np.arange(len(new.cells[layer].affine))
        unused = (places >= order * width) & (places < new.own)
        new.free(layer, "affine", np.repeat(np.where(unused, _SPARE, 1.0), width), 1.0)
    new.free(shape.depth, "affine", 1.0, 1.0)
    gains = [(1 - each.second.sum()) ** 2 for each in found]
    new.free_ridge(at, float(np.mean(gains)))
    return new.candidate("filter, curve, filter" if two else "filter, curve", 1 + two, (1e-5, 0.0))
