"""Training on all rows at once: one layer from several starts, and further layers on top."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from stratagp.data import Data
from stratagp.estimators.latent.start import (
    LatentProblem,
    completed,
    components,
    has_lengthscales,
    start_mapping,
    usual_width,
)
from stratagp.kernels import Constant, Matern32, White
from stratagp.layers import Free, InducingPoints, Mapping, Normals, Points, Sequences, Stack
from stratagp.layers.beliefs import row_weights
from stratagp.likelihoods import Gaussian
from stratagp.models.latent.gplvm import LatentModel, LatentPosterior, Latents
from stratagp.numerics.chunks import pad_rows, padded_size
from stratagp.numerics.memory import require_memory
from stratagp.numerics.scope import one_blas_thread, outermost_jit, precision, to_numpy
from stratagp.parameters import Parameter, stacked, unwrap
from stratagp.parts import Scales, spread
from stratagp.training import Trained, scaled_quasi_newton

_REACHES = 1.35, 1.8, 1.0  # starting lengthscales, in root mean square distances from the centre
_CHEAP = 3e7  # rows × points² × dimensions, up to which every start is tried
_WARM_UP, _RACE, _STEPS, _MOVING = 60, 100, 400, 150


@dataclass(frozen=True)
class Learned:
    """A trained model with the padded rows that it was trained on."""

    model: LatentModel
    data: Data
    rows: np.ndarray  # for each of the problem's rows, its place in `data`
    steps: int
    status: str

    @functools.cached_property
    def concluded(self) -> tuple[LatentPosterior, Latents, float, list[list[np.ndarray]]]:
        """The posterior, the beliefs, the bound, and each layer's relevance to its inputs."""
        conclude = outermost_jit(_conclude, brief=True)
        with precision(), one_blas_thread:
            posterior, latents, bound, slopes = to_numpy(conclude(self.model, self.data))
        return posterior, jax.tree.map(lambda each: each[self.rows], latents), float(bound), slopes


def _conclude(model: LatentModel, data: Data) -> Any:
    sums, latents = model.statistics(data)
    posterior, bound = model.conclude(sums, data)
    return posterior, latents, bound, posterior.relevances(latents, row_weights(data))


def is_active(relevance: np.ndarray, noise: Any, outputs: int) -> np.ndarray:
    """Marks the inputs that move the outputs noticeably, and by more than the noise could hide."""
    return (relevance > 0.01) & (outputs * relevance**2 > noise)


def _laid_out(problem: LatentProblem) -> tuple[Data, np.ndarray, np.ndarray, int]:
    """The padded data, the problem's row at each place and each row's place, and the sequences."""
    rows, X, count = len(problem), np.zeros((len(problem), 0)), 1
    index, real = pad_rows(np.arange(rows), padded_size(rows)), np.arange(padded_size(rows)) < rows
    if problem.timeline:
        (index, real, count), X = problem.timeline.layout(), problem.timeline.time[:, None]
    data = Data.of(X[index], np.hstack(problem.views)[index], real)
    return data, index, np.flatnonzero(real)[np.argsort(index[real])], count


def _starts(problem: LatentProblem, data: Data, index: np.ndarray) -> list[LatentModel]:
    most = 16 if problem.timeline or len(problem.views) > 1 else 30  # Their steps cost more.
    whole = completed(np.hstack(problem.views), problem.width or 10)
    views, width = np.hsplit(whole, problem.ends[:-1]), problem.width or usual_width(whole, most)
    X = components(
        views, width if problem.bayesian else problem.width or min(2, width), problem.seed
    )
    x, starts = Normals(X, np.full(X.shape, 0.1)), []
    for at, reach in enumerate(_REACHES):
        mappings = [start_mapping(problem, x, Y, reach, problem.seed + at) for Y in views]
        floats = all(has_lengthscales(each.kernel) for each in mappings)
        top: Any = Free.at(x.take(index), floats)
        top = top if problem.bayesian else Points(top.mean)
        model = LatentModel(top, tuple(Stack((each,)) for each in mappings), problem.ends)
        starts.append(model)
        points = len(mappings[0].inducing.Z.value)
        numbers = points**2 * (min(len(X), 4000) + 8 * data.weights.shape[1] + 20)
        require_memory(numbers, f"a latent model with {points:,} inducing points", "fewer of them")
        if not 100 <= len(X) <= _CHEAP / (points**2 * width * len(views)):
            break
    return starts


def _signal_and_noise(model: LatentModel) -> list[Any]:
    mappings = [each for stack in model.stacks for each in stack.mappings]
    variances = [each.kernel.variance for each in mappings if hasattr(each.kernel, "variance")]
    return [each.likelihood for each in mappings] + variances


def _train(
    problem: LatentProblem, model: LatentModel, data: Data, most: int, **more: Any
) -> Trained:
    more |= {"max_steps": min(most, problem.max_iter or most), "progress": problem.progress}
    more["brief"] = model.stacks[0].mappings[-1].is_small(len(data))
    trained = scaled_quasi_newton(LatentModel.loss, model, data, **more)
    model = trained.parameters
    if isinstance(model.top, Free):
        model = _standardised(model, data)
    return replace(trained, parameters=model)


def _reading(mapping: Mapping, kept: Any, centre: Any, scale: Any) -> Mapping:
    """The same layer on the inputs (x[kept] − centre) / scale."""
    kernel: Any = mapping.kernel
    ends = [end[kept] for end in kernel.lengthscale.bounds]
    value = np.clip(kernel.lengthscale.value[kept] / scale, *ends)
    kernel = replace(kernel, lengthscale=Parameter(value, bounds=ends))
    Z = (mapping.inducing.Z.value[:, kept] - centre) / scale
    return replace(mapping, kernel=kernel, inducing=InducingPoints(Parameter(Z, unit=1.0)))


def _standardised(model: LatentModel, data: Data, kept: Any = slice(None)) -> LatentModel:
    """With a floating prior brought back to N(0, I), and only these top dimensions."""
    top: Any = unwrap(model.top)
    x = Normals(top.mean[:, kept], top.variance[:, kept])
    if not top.floating:
        return replace(model, top=Free.at(x))
    prior = x.pooled(row_weights(data))
    centre, scale = prior.mean, np.sqrt(prior.variance)
    stacks = tuple(
        replace(
            stack, mappings=(_reading(stack.mappings[0], kept, centre, scale), *stack.mappings[1:])
        )
        for stack in model.stacks
    )
    x = Normals((x.mean - centre) / scale, x.variance / scale**2)
    return replace(model, top=Free.at(x, floating=True), stacks=stacks)


def fit_one_layer(problem: LatentProblem) -> Learned:
    data, index, rows, _ = _laid_out(problem)
    problem.progress.stage, trials, steps = "Fitting the latent space", [], 0
    for start in _starts(problem, data, index):
        # Held at first: noise that rose before the layer had any shape would explain everything.
        warm = _train(problem, start, data, _WARM_UP, held=_signal_and_noise)
        trials.append(_train(problem, warm.parameters, data, _RACE))
        steps += warm.steps + trials[-1].steps
    best = min(trials, key=lambda trial: trial.loss)
    best = _train(problem, best.parameters, data, problem.max_iter or _STEPS)
    return Learned(best.parameters, data, rows, steps + best.steps, best.status)


def _time_kernels(problem: LatentProblem, X: np.ndarray) -> list[Any]:
    """For each dimension, started at a lengthscale of ten frames; and at a whole sequence's."""
    assert problem.timeline
    longest = max(problem.timeline.sequences(), key=len)
    time = problem.timeline.time[longest, None]
    kernel = problem.dynamics or Matern32(variance=0.7) + Constant(0.2) + White(0.05)
    scales, frames = (
        Scales(time, X[longest], 0.0, 1.0),
        10 * np.ptp(time) / len(time) / spread(time)[0],
    )
    starts = (kernel.initialise(replace(scales, reach=reach)) for reach in (frames or 1.0, 1.0))
    return [stacked([each] * X.shape[1]) for each in starts]


def set_moving(problem: LatentProblem, still: Learned) -> Learned:
    """The model with a prior over time in place of independent rows."""
    top: Any = unwrap(still.model.top)
    # What the data say about a row is its belief without the prior N(0, I).
    variance = 1 / np.maximum(1 / top.variance - 1, 0.1)
    sites = Free.at(Normals(top.mean * variance / top.variance, variance))
    starts = [
        replace(still.model, top=Sequences(sites, kernels, _laid_out(problem)[3]))
        for kernels in _time_kernels(problem, still.concluded[1][0].mean)
    ]
    problem.progress.stage = "Fitting the motion"
    start = min(starts, key=lambda each: _train(problem, each, still.data, 1).loss)
    trained = _train(problem, start, still.data, problem.max_iter or _MOVING)
    return replace(
        still, model=trained.parameters, steps=still.steps + trained.steps, status=trained.status
    )


def in_use(learned: Learned) -> np.ndarray:
    """Marks the top dimensions that some view uses."""
    posterior, _, _, slopes = learned.concluded
    used = [
        is_active(own[0], view[0].likelihood.variance, len(view[0].process.pattern))
        for own, view in zip(slopes, posterior.views, strict=True)
    ]
    return np.any(used, axis=0)


def pruned(learned: Learned) -> Learned:
    """Without the top dimensions that no view uses, if the kernel allows it."""
    kept = in_use(learned)
    kept[np.argmax(learned.concluded[3][0][0])] = True
    if kept.all() or not getattr(learned.model.top, "floating", False):
        return learned
    return replace(learned, model=_standardised(learned.model, learned.data, kept))


def _in_lengthscales(learned: Learned) -> Learned:
    """With each top dimension stretched by its relevance, so that the strong ones stand out."""
    top: Any = unwrap(learned.model.top)
    (stack,), relevance = learned.model.stacks, learned.concluded[3][0][0]
    stretch = np.maximum(relevance / relevance.max(), 0.1)
    mappings = _reading(stack.mappings[0], slice(None), 0.0, 1 / stretch), *stack.mappings[1:]
    top = Free.at(Normals(top.mean * stretch, top.variance * stretch**2), floating=True)
    model = replace(learned.model, top=top, stacks=(replace(stack, mappings=mappings),))
    return replace(learned, model=model)


def _fit_above(problem: LatentProblem, below: list[Learned]) -> Learned:
    present = [~np.isnan(view).all(axis=1, keepdims=True) for view in problem.views]
    pairs = zip(present, below, strict=True)
    views = [np.where(known, each.concluded[1][0].mean, np.nan) for known, each in pairs]
    width = min(problem.width or 10, sum(view.shape[1] for view in views))
    brief = min(problem.max_iter or 60, 60)
    return fit_one_layer(replace(problem, views=views, width=width, max_iter=brief))


def deepened(problem: LatentProblem, below: list[Learned]) -> Learned:
    """A layer on top of each view's model, fitted to their latent values; then all together."""
    upper = _fit_above(problem, below)
    stretchable = all(
        getattr(each.model.top, "floating", 0) and in_use(each).any() for each in below
    )
    if stretchable and not in_use(upper).any():
        # Many dimensions of equal spread look like noise to a layer that starts nearly linear.
        below = list(map(_in_lengthscales, below))
        upper = _fit_above(problem, below)
    (data, index, rows, _), stacks = _laid_out(problem), []
    for top, lower in zip(upper.model.stacks, below, strict=True):
        x, (hidden,) = lower.concluded[1]
        beliefs = tuple(Free.at(h.take(index)) for h in (x, *hidden))
        # The upper layer saw the means alone, and its noise must hold their variances too.
        noise: Any = top.mappings[0].likelihood.variance
        noise = replace(noise, value=min(noise.value + x.variance.mean(), noise.bounds[1]))
        first = replace(top.mappings[0], likelihood=Gaussian(noise))
        stacks.append(Stack((first, *lower.model.stacks[0].mappings), beliefs))
    problem.progress.stage = f"Fitting {len(stacks[0].mappings)} layers together"
    model = LatentModel(upper.model.top, tuple(stacks), problem.ends)
    trained = _train(problem, model, data, problem.max_iter or _STEPS)
    steps = upper.steps + trained.steps + sum(each.steps for each in below)
    return Learned(trained.parameters, data, rows, steps, trained.status)
