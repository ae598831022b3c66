"""Training REVARB: on all steps at once, or in minibatches with free or recognised states."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from stratagp.data import Data
from stratagp.estimators.dynamics.linear import principal
from stratagp.estimators.dynamics.records import Records
from stratagp.kernels import RBF
from stratagp.layers import (
    Belief,
    Decoder,
    Free,
    InducingPoints,
    Mapping,
    Normals,
    Recognition,
    Statistics,
)
from stratagp.likelihoods import Gaussian
from stratagp.models.dynamics.revarb import Revarb, SteadyPoints
from stratagp.numerics.chunks import padded_size
from stratagp.numerics.scope import outermost_jit, to_numpy
from stratagp.parameters import Parameter, free_parameters, unwrap
from stratagp.parts import positive
from stratagp.training import Minibatch, Progress, Trained, scaled_quasi_newton
from stratagp.training.minibatch import take_local

WHOLE_STEPS = 3000  # Up to here the bound takes all steps at once.
LOCAL_STEPS = 30_000  # Up to here a state is visited often enough to have parameters of its own.
_SLAB = 4096
_UNITS = 32
_BRIEF = 150_000  # rows × training steps that are over sooner than an optimising compilation


@dataclass(frozen=True)
class Shape:
    """The settings of a recurrent GP, once they are all known."""

    lags: int
    input_lags: int
    depth: int
    width: int
    points: int
    robust: bool
    fewer: tuple[int, int]  # the lags and input lags that the simpler starts use

    @property
    def shallow(self) -> "Shape":
        return replace(self, lags=self.fewer[0], input_lags=self.fewer[1], depth=1)


@dataclass(frozen=True)
class Bounded:
    decoders: list[Decoder]
    states: np.ndarray  # (steps, depth × lags × width): each layer's window after each step
    precision: np.ndarray | None  # (steps, outputs), under Student's t
    trained: Trained[Revarb]

    @property
    def parameters(self) -> int:
        return sum(each.value.size for each in free_parameters(self.trained.parameters))


def first_series(records: Records, width: int) -> np.ndarray:
    """The outputs or their principal components, and then the inputs, at unit variance."""
    y = records.filled()
    series = np.hstack([y @ principal(y, width), records.u])
    series = series[:, np.arange(width) % series.shape[1]]
    return series / np.maximum(series.std(axis=0), 1e-3)


class _Rows:
    """The records as REVARB's rows: each with `lags` copies of its first step in front."""

    def __init__(self, records: Records, shape: Shape, recognised: bool = False) -> None:
        self.source = np.repeat(np.arange(len(records)), 1 + shape.lags * (records.age == 0))
        self.real = np.diff(self.source, append=len(records)) > 0
        self.records, X = records, records.inputs(shape.input_lags)
        self.inputs, self.clean = X.shape[1], records.despiked() if shape.robust else records
        if recognised:
            series = first_series(self.clean, shape.width)
            ahead = np.minimum(np.arange(len(records)) + shape.lags, len(records) - 1)
            X = np.hstack([X, records.window(series, range(2 * shape.lags + 1))[ahead]])
        y = np.where(self.real[:, None], records.y[self.source], np.nan)
        marks = np.where(np.column_stack([self.real, ~self.real]), 0.0, np.nan)
        self.data = Data.of(X[self.source], np.hstack([y, marks]))

    def precision(self, rows: np.ndarray) -> Parameter:
        spike = (self.records.seen & ~self.clean.seen)[self.source[rows]]
        return Parameter(np.where(spike, 0.01, 1.0), bounds=(1e-9, 2.0), role="local")


def start_revarb(
    records: Records, shape: Shape, seed: int, size: int = 0, jitter: float = 1e-5
) -> tuple[Revarb, _Rows, Data]:
    """Every hidden layer at the outputs' own series."""
    rows = _Rows(records, shape)
    data = rows.data.padded(max(size, padded_size(len(rows.data))))
    every = np.minimum(np.arange(len(data)), len(rows.data) - 1)
    x = first_series(rows.clean, shape.width)[rows.source[every]]
    beliefs = (Free.at(Normals(x, np.full(x.shape, 0.1))),) * shape.depth
    precision = rows.precision(every) if shape.robust else None
    model = Revarb((), beliefs, precision, shape.lags, rows.inputs)

    def mapping(z: Normals) -> Mapping:
        means = z.mean[: len(rows.real)][rows.real]
        lengthscale = positive(np.full(means.shape[1], means.shape[1] ** 0.5), 1e-2, 1e3)
        rng = np.random.default_rng(seed)
        Z = InducingPoints.among(means, shape.points, seed=seed).Z.value
        # Fewer distinct rows than points would change the shapes from one start to the next.
        extra = rng.normal(size=(shape.points - len(Z), Z.shape[1]))
        return Mapping(
            RBF(lengthscale, positive(np.ones(()), 1e-4, 1e3)),
            SteadyPoints(Parameter(np.vstack([Z, extra]), unit=1.0), jitter),
            Gaussian(positive(np.array(0.01), 1e-3, 1e3)),
        )

    return (
        replace(
            model,
            mappings=tuple(
                map(mapping, to_numpy(outermost_jit(Revarb.regressors, brief=True)(model, data)))
            ),
        ),
        rows,
        data,
    )


def _variances(model: Revarb) -> list[Any]:
    mappings: Any = model.mappings
    return [part.variance for m in mappings for part in (m.kernel, m.likelihood)]


def _slab(model: Revarb, slab: Data) -> tuple[list[Statistics], list[Normals]]:
    return model.terms(slab)[0], model.states(slab)


def _conclude(trained: Trained[Revarb], rows: _Rows, size: int = _SLAB) -> Bounded:
    """Adds the statistics up a slab at a time, each with the rows that its first steps need."""
    model, data, size = replace(trained.parameters, run=0), rows.data, min(size, _SLAB)
    totals, states, lags = [], [], model.lags
    for at in range(0, len(data) - lags, size - lags):
        part, slab = take_local(model, at + np.arange(size)), data.take(slice(at, at + size))
        sums, beliefs = to_numpy(
            outermost_jit(_slab, brief=len(data) < 20_000)(part, slab.padded(size))
        )
        totals.append(sums)
        states.append(np.hstack([each.mean for each in beliefs])[lags * bool(at) : len(slab)])
    total = functools.reduce(functools.partial(jax.tree.map, np.add), totals)
    series, steps = (
        np.split(np.vstack(states), len(model.beliefs), axis=1),
        np.flatnonzero(rows.real),
    )
    windows = np.hstack([each[steps - lag] for each in series for lag in range(lags)])
    precision = None if model.precision is None else unwrap(model.precision)[steps]
    decoders = outermost_jit(Revarb.conclude, brief=True)(part, total, slab.take(slice(1)))
    return Bounded(to_numpy(decoders), windows, precision, trained)


def train_whole(
    model: Revarb, rows: _Rows, data: Data, max_steps: int, progress: Progress
) -> Bounded:
    """The variances are held at first, or the noise would explain everything."""
    settings: Any = {"data": data, "progress": progress, "brief": len(data) * max_steps <= _BRIEF}
    train: Any = functools.partial(scaled_quasi_newton, Revarb.loss, **settings)
    first = train(model, held=_variances, max_steps=min(60, max_steps))
    return _conclude(train(first.parameters, max_steps=max_steps), rows, len(data))


def train_in_runs(
    records: Records, shape: Shape, recognised: bool, max_steps: int, seed: int, progress: Progress
) -> Bounded:
    """S-REVARB, from the whole bound on a sample, whose states a network carries to all steps."""
    sample = records.sample(WHOLE_STEPS // 2)
    rough = train_whole(
        *start_revarb(sample, shape, seed, jitter=1e-4), min(600, max_steps), progress
    )
    known, rows = _Rows(sample, shape, True), _Rows(records, shape, True)

    def belief(free: Any) -> Belief:
        x = Normals(free.mean, free.variance).take(np.flatnonzero(known.real))
        network = Recognition.imitating(known.data.X[known.real], x, 0.0, _UNITS, seed)
        return network if recognised else Free.at(to_numpy(unwrap(network)(rows.data.X)))

    beliefs = tuple(map(belief, unwrap(rough.trained.parameters).beliefs))
    precision = rows.precision(np.arange(len(rows.data))) if shape.robust else None
    model = replace(rough.trained.parameters, beliefs=beliefs, precision=precision)
    decoders = _conclude(replace(rough.trained, parameters=model), rows).decoders
    pairs = zip(model.mappings, decoders, strict=True)
    run = min(32 + 4 * shape.lags, len(rows.data))
    size = run * max(1, min(512, len(rows.data) - 1) // run)
    model = replace(model, mappings=tuple(replace(m, q=d.explicit()) for m, d in pairs), run=run)
    progress.stage = "Fitting in minibatches"
    data = rows.data if recognised else replace(rows.data, X=rows.data.X[:, : rows.inputs])
    trainer = Minibatch(
        size, 0.002, 0.05, tolerance=2e-3, max_steps=max_steps, local_rate=0.1, run=run
    )
    return _conclude(trainer.fit(Revarb.loss, model, data, seed=seed, progress=progress), rows)
