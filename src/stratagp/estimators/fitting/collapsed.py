"""Fitting the regressors whose last layer is collapsed and has uncertain inputs."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from stratagp import kernels, means
from stratagp.estimators.copies import MergedRows
from stratagp.estimators.fitting.exact import learn_roughly
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.layers import Free, InducingPoints, Mapping, Normals, Regressed, SparseLayer, Stack
from stratagp.layers.rules import choose_rule
from stratagp.likelihoods import Gaussian as Noise
from stratagp.models import DeepPosterior, MeanFieldGP, Model, Projected, SemiDescribedGP
from stratagp.numerics.chunks import pad_rows, padded_size
from stratagp.numerics.memory import require_memory
from stratagp.numerics.scope import one_blas_thread
from stratagp.parameters import Gaussian, Parameter, stacked, unwrap
from stratagp.parts import spread
from stratagp.training import Trained, scaled_quasi_newton

MAX_ROWS = 50_000  # of the models with parameters for each row
MAX_WIDTH = 16
_FIRST_ROWS, _LEARNING_ROWS = 1024, 8192  # of the Mahalanobis GP
_W_POINTS = 25
_STEPS, _LATER_STEPS = 500, 120


def _rough(problem: Problem, name: str, kernel: kernels.Kernel, most: float = MAX_ROWS) -> Any:
    """An exact GP's parameters as a start, once it is clear that the method applies."""
    if not problem.likelihood.conjugate:
        raise ValueError(f"the {name} GP needs Gaussian or warped noise")
    if not isinstance(problem.mean, means.Constant | means.Zero):
        raise ValueError(
            f"the {name} GP needs a constant or zero mean; add kernels.Linear() instead"
        )
    if len(problem.data) > most:
        raise ValueError(f"the {name} GP takes up to {most:,} rows, not {len(problem.data):,}")
    count = problem.n_inducing or 0
    require_memory(200 * count**2, f"the {name} GP with {count:,} inducing points", "fewer")
    return learn_roughly(replace(problem, kernel=kernel), 512)


def _points(problem: Problem, X: np.ndarray, relevance: Any, usual: int = 100) -> InducingPoints:
    count = problem.n_inducing or min(usual, 40 * X.shape[1])
    return InducingPoints.among(X, count, relevance, problem.seed)


def _last_layer(problem: Problem, rough: Any, kernel: Any, inducing: InducingPoints) -> Mapping:
    """With the noise started and bounded high enough for a whitened Ψ2."""
    noise, floor = rough.likelihood.variance, 1e-6 * problem.scales.variance
    if not noise.fixed:
        low, high = np.clip(floor, *noise.bounds), noise.bounds[1]
        noise = replace(
            noise, value=np.clip(noise.value, min(1000 * low, high), high), bounds=(low, high)
        )
    rule = choose_rule("auto", kernel, inducing.Z.value.shape[1])
    return Mapping(kernel, inducing, replace(rough.likelihood, variance=noise), rule, rough.mean)


def _hidden_kernel(problem: Problem, rough: Any, lengthscale: Any) -> kernels.RBF:
    """The last layer's, as smooth as the exact GP that it starts from."""
    variance = min(float(rough.kernel.variance.value), 10 * problem.scales.variance)
    return kernels.RBF(lengthscale, Parameter(variance, bounds=(1e-6 * variance, 100 * variance)))


def _last_noise(model: Any) -> Any:
    return model.stack.mappings[-1].likelihood


def _train(problem: Problem, model: Any, data: Any, name: str, more: Any = None) -> Trained:
    """With the noise held, then freely, and last briefly on `more` rows if there are any."""
    problem.progress.stage, steps = f"Fitting the {name} GP", 0
    stages = [(data, _last_noise, 60), (data, None, problem.max_iter or _STEPS)]
    for rows, held, most in stages + [(more, None, _LATER_STEPS)] * (more is not None):
        trained = scaled_quasi_newton(
            Model.loss,
            model,
            rows,
            held=held,
            tolerance=5e-4,
            max_steps=min(most, problem.max_iter or most),
            brief=model.stack.mappings[-1].is_small(len(rows)),
            progress=problem.progress,
        )
        model, steps = trained.parameters, steps + trained.steps
    return replace(trained, steps=steps)


def _result(problem: Problem, trained: Trained, method: str, reason: str, rows: MergedRows) -> Fit:
    with one_blas_thread:
        posterior = trained.parameters.condition(rows.conditioning.padded())
    return problem.result(method, reason, posterior, trained)


def fit_semi_described(problem: Problem, reason: str) -> Fit:
    rows = problem.described
    assert rows is not None
    rough, data = _rough(problem, "semi-described", problem.kernel), rows.learning.padded()
    inducing = _points(problem, problem.data.X, problem.relevance(unwrap(rough.kernel)))
    shape = len(data), problem.data.X.shape[1]
    errors = Free.at(Normals(np.zeros(shape), np.where(data.X[:, shape[1] :] > 0, 0.3, 1.0)))
    model = SemiDescribedGP(errors, Stack((_last_layer(problem, rough, rough.kernel, inducing),)))
    trained = _train(problem, model, data, "semi-described")
    return replace(
        _result(problem, trained, "semi_described", reason, rows), rows=len(rows.learning)
    )


def _projection(
    problem: Problem, rough: Any, width: int | None, shortest: float = 0.0
) -> tuple[means.Linear, np.ndarray]:
    """The map to a hidden layer in the exact GP's lengthscales, and the rows' values there."""
    X = problem.data.X
    lengthscale = np.clip(rough.kernel.lengthscale.value, shortest * spread(X), 30 * spread(X))
    linear = means.Linear.projection(X, width or min(X.shape[1], MAX_WIDTH), lengthscale)
    return linear, (X - linear.centre) @ linear.slope


def fit_mean_field(problem: Problem, depth: int, width: int | None, first: kernels.Kernel) -> Fit:
    rough, data = _rough(problem, "mean-field", kernels.RBF()), problem.data.padded()
    # Fine detail is the hidden layer's job, which it would not take on if the last one did it.
    linear, H = _projection(problem, rough, width, shortest=0.5)
    unit, scales = np.maximum(H.std(axis=0), 0.01), replace(problem.scales, variance=1.0, reach=0.5)
    start = Normals(
        pad_rows(H, len(data)), np.tile((0.03 * np.minimum(unit, 1)) ** 2, (len(data), 1))
    )
    inducing = _points(problem, problem.data.X, problem.relevance(unwrap(rough.kernel)), 64)
    top = Regressed(
        Free.at(start), first.initialise(scales), inducing, linear, Parameter(0.3 * unit)
    )
    ones, points = Parameter(np.ones(len(unit)), bounds=(1e-3, 1e4)), _points(problem, H, unit)
    size = float(np.mean(unit**2))
    smooth = kernels.RBF(
        Parameter(3 * unit.max() * ones.value, bounds=(1e-3, 1e4)),
        Parameter(9 * size, bounds=(0, 1e3 * size)),
    )
    between = Mapping(smooth, points, Noise(Parameter(1e-3 * size, bounds=(1e-6 * size, size))))
    last = _last_layer(problem, rough, _hidden_kernel(problem, rough, ones), points)
    stack = Stack((*[between] * (depth - 2), last), (Free.at(start),) * (depth - 2))
    trained = _train(problem, MeanFieldGP(top, stack), data, "mean-field")
    reason = f"{depth} layers, {len(points.Z.value)} inducing points"
    return _result(problem, trained, "mean_field", reason, problem.rows)


def _row_of_W(problem: Problem, Z: Any, entries: np.ndarray) -> SparseLayer:
    """A layer whose outputs start at these constants, with room to vary by a part of their size."""
    size, unit = max(np.mean(entries**2), 1e-5), spread(problem.scales.X)
    lengthscale = Parameter(0.4 * np.sqrt(len(unit)) * unit, bounds=(1e-3 * unit, 1e4 * unit))
    kernel = kernels.RBF(lengthscale, Parameter(size / 2, bounds=(1e-10, 1e6)))
    q = Gaussian.standard(len(Z.value), len(entries), std=0.1, shared=True, natural=False)
    # Only the entries that start away from zero are free, or few rows would be overfitted.
    slack = np.where(entries == 0, 0, np.inf)
    level = Parameter(
        entries, unit=np.abs(entries) + 1e-3, bounds=(entries - slack, entries + slack)
    )
    return SparseLayer(kernel, InducingPoints(Z), q, means.Constant(level))


def fit_mahalanobis(problem: Problem, width: int | None) -> Fit:
    rough = _rough(problem, "Mahalanobis", kernels.RBF(), np.inf)
    (linear, H), unit = _projection(problem, rough, width), spread(problem.scales.X)
    lift = means.Linear(
        np.eye(len(unit), len(unit) + 1) / unit[:, None], np.eye(len(unit) + 1)[-1], linear.centre
    )
    Z = InducingPoints.among(
        problem.data.X, _W_POINTS, problem.relevance(unwrap(rough.kernel)), problem.seed
    ).Z
    rows = [_row_of_W(problem, Z, np.append(row * unit, 0)) for row in linear.slope.T]
    top = Projected(stacked(rows), lift)
    points = _points(problem, H, np.maximum(H.std(axis=0), 0.01))
    last = _last_layer(problem, rough, _hidden_kernel(problem, rough, 1.0), points)
    sizes = [_FIRST_ROWS] * (len(problem.data) > 4 * _FIRST_ROWS) + [_LEARNING_ROWS]
    first, *more = (problem.subset(size).padded() for size in sizes)
    trained = _train(problem, MeanFieldGP(top, Stack((last,))), first, "Mahalanobis", *more)
    reason = f"{H.shape[1]} latent dimensions, {len(points.Z.value)} inducing points"
    fit = _result(problem, trained, "mahalanobis", reason, problem.rows)
    # How far h moves, in its lengthscales, along each input.
    sample, posterior = problem.scales.X[:1024], cast(DeepPosterior, fit.posterior)
    W = np.asarray(posterior.layers[0].W.marginals(pad_rows(sample, padded_size(len(sample))))[0])
    squares = np.mean(W[: len(sample)] ** 2, axis=0).reshape(H.shape[1], -1)
    return replace(fit, relevance=np.sqrt(squares.sum(axis=0))[:-1])
