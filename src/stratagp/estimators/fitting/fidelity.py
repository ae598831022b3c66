"""Fitting levels of fidelity. A problem's last input column is each row's level, from 0."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from stratagp import parameters
from stratagp.data import Data, output_of
from stratagp.estimators.copies import MergedRows
from stratagp.estimators.fitting.methods import fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.kernels import RBF, Autoregressive, Fused, Polynomial
from stratagp.layers import InducingPoints, SparseLayer
from stratagp.layers.sparse import JITTER
from stratagp.likelihoods import Gaussian, Quiet
from stratagp.models import DeepPosterior, Model, MultiFidelityGP
from stratagp.models.deep.multi_fidelity import chained
from stratagp.models.shallow.cokriging import Levels, OutputPosterior, PerOutput
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import to_numpy
from stratagp.parameters import Parameter, formula, with_values
from stratagp.parts import spread
from stratagp.priors import Normal
from stratagp.training import Minibatch

_CLEAR = 3.0  # nats of evidence by which a nonlinear link must lead
_DEEP_NOISE = 1e-4  # the least share of a level's variance; sampled gradients are wild under less
_UNSURE = 12  # top-level rows at which doubt about the parameters doubles the variance


class Ladder(NamedTuple):
    fit: Fit  # whose posterior is that of the top level
    noises: list[float]  # the variance at each level


def count_levels(problem: Problem) -> int:
    return int(output_of(problem.data.X).max()) + 1


def _gains_beside_a_plane(problem: Problem, fit: Fit) -> np.ndarray | None:
    """Each level's least-squares slope on the one below and the inputs, if it has the rows."""
    data, gains = problem.data, []
    for level in range(1, count_levels(problem)):
        own = data.take(output_of(data.X) == level)
        below = _marginals(fit.posterior, own.X - np.eye(1, own.X.shape[1], own.X.shape[1] - 1))[0]
        if len(own) <= (columns := np.hstack([below, own.X[:, :-1]])).shape[1]:
            return None
        unit = spread(columns)
        slopes = np.linalg.lstsq((columns - columns.mean(axis=0)) / unit, own.y - own.y.mean())[0]
        gains.append(slopes[0, 0] / unit[0])
    return np.array(gains) if all(gains) else None


def fit_linear(problem: Problem) -> Ladder:
    """One GP over all rows, which is exact whether or not the designs are nested."""
    kernel, count = Autoregressive((problem.kernel,)), count_levels(problem)
    problem = replace(problem, kernel=kernel, mean=Levels(), likelihood=PerOutput(Quiet()))
    fit: Any = fit_shallow(problem)
    # A trend between the levels can hide the gain from a start that knows of none.
    gains = _gains_beside_a_plane(problem, fit)
    if gains is not None and not np.allclose(gains, fit.posterior.kernel.gains, rtol=0.3, atol=0):
        kernel = replace(kernel, gains=Parameter(gains, prior=Normal(0, 2 * np.abs(gains))))
        fit = max(
            fit, fit_shallow(replace(problem, kernel=kernel)), key=lambda each: each.objective
        )
    noises = np.ravel(fit.posterior.likelihood.variance).tolist()
    top = OutputPosterior(Gaussian(noises[-1]), fit.posterior.processes[0], count - 1, count)
    reason = f"{fit.method}, {count} levels"
    return Ladder(
        replace(
            fit,
            method="linear",
            reason=reason,
            posterior=top,
            origin=None,
            relevance=fit.relevance[:-1],
        ),
        noises,
    )


def _marginals(posterior: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return map_rows(posterior.marginals, X, numbers_a_row=posterior.numbers_a_row)


def _level(problem: Problem, level: int, below: Any) -> tuple[Problem, np.ndarray]:
    """One level's rows, after the mean of the level below; and that level's variance at them."""
    rows = output_of(problem.data.X) == level
    X = problem.data.X[rows, :-1]
    mean, variance = _marginals(below, X) if level else (X[:, :0], X[:, :0])
    both = (
        replace(each.take(rows), X=np.hstack([mean, X]))
        for each in (problem.data, problem.rows.conditioning)
    )
    own = replace(
        problem, rows=MergedRows(next(both), next(both), np.arange(len(X))), likelihood=Quiet()
    )
    if not level:
        return own, variance
    # A few rows say little about the ranges of the inputs, so those of all levels set the scales.
    everywhere = problem.scales.X[:, :-1]
    scales = replace(own.scales, X=np.hstack([_marginals(below, everywhere)[0], everywhere]))
    # Energies and intensities are squares of what a cheap model gives, which an RBF learns slowly.
    kernel = Fused(problem.kernel, problem.kernel, RBF() + Polynomial(2))
    return replace(own, kernel=kernel, given_scales=scales), variance


def _with_doubt(problem: Problem, fit: Fit, variance: np.ndarray) -> Problem:
    """Where the level below was not run, its uncertainty adds to the noise of a row."""
    step = np.pad(np.sqrt(variance), [(0, 0), (0, problem.data.X.shape[1] - 1)])
    up, down = (_marginals(fit.posterior, problem.data.X + each)[0] for each in (step, -step))
    added, rows = (up - down) ** 2 / 4, problem.rows
    learning, conditioning = (
        replace(each, noise=each.noise + added) for each in (rows.learning, rows.conditioning)
    )
    return replace(problem, rows=replace(rows, learning=learning, conditioning=conditioning))


def _chain(problem: Problem) -> list[tuple[Problem, Fit]]:
    """Each level's problem and fit, in turn."""
    chain: list[tuple[Problem, Fit]] = []
    for level in range(count_levels(problem)):
        own, variance = _level(problem, level, _composed(chain) if chain else None)
        fit = fit_shallow(own)
        if level:
            doubting = _with_doubt(own, fit, variance)
            noise = fit.posterior.likelihood.variance  # type: ignore[attr-defined]
            if np.any(doubting.data.noise - own.data.noise > noise):
                fit = fit_shallow(doubting)
        chain.append((own, fit))
    return chain


def _composed(chain: list[tuple[Problem, Fit]]) -> DeepPosterior:
    processes = tuple(fit.posterior.processes[0] for _, fit in chain)
    return chained(Gaussian(_noises(chain)[-1]), processes)


def _noises(chain: list[tuple[Problem, Any]]) -> list[float]:
    return [float(fit.posterior.likelihood.variance) for _, fit in chain]


def fit_nonlinear(problem: Problem) -> Ladder:
    """A GP for each level, on the inputs and the level below (Perdikaris et al., 2017)."""
    chain = _chain(problem)
    fits = [fit for _, fit in chain]
    whole = replace(
        fits[-1],
        method="nonlinear",
        reason=f"{fits[0].method}, {len(fits)} levels",
        posterior=_composed(chain),
        objective=sum(fit.objective for fit in fits),
        steps=sum(fit.steps for fit in fits),
        rows=len(problem.data),
        relevance=np.max([fits[0].relevance, *(fit.relevance[1:] for fit in fits[1:])], axis=0),
        origin=None,
    )
    return Ladder(whole, _noises(chain))


@formula
def _best_q(kernel: Any, mean: Any, inducing: Any, noise: Any, data: Data) -> tuple[Any, Any]:
    """The whitened mean and root that are optimal for certain inputs."""
    xp = jax.numpy
    L = xp.linalg.cholesky(inducing.jittered(kernel, JITTER)[0])
    A = jax.scipy.linalg.solve_triangular(L, inducing.Kuf(kernel, data.X), lower=True)
    weighted = A * data.weights.T / noise
    root = xp.linalg.inv(xp.linalg.cholesky(xp.eye(len(A)) + weighted @ A.T)).T
    return root @ root.T @ weighted @ (data.y - mean(data.X)), root[None]


def _layer(problem: Problem, fit: Fit) -> tuple[SparseLayer, Gaussian]:
    """A sparse layer and its noise, started at the level's own fit."""
    kernel, mean, _ = problem.start()
    process, floor = fit.posterior.processes[0], _DEEP_NOISE * problem.scales.variance
    kernel, mean = with_values(kernel, process.kernel), with_values(mean, process.mean)
    noise = max(_noises([(problem, fit)])[0], floor)
    Z = InducingPoints.among(problem.data.X, problem.n_inducing or 128, seed=problem.seed).Z.value
    inducing = InducingPoints(Parameter(Z, unit=spread(problem.scales.X) / 10))
    moments = to_numpy(_best_q(kernel, mean, inducing, noise, problem.data))
    q = parameters.Gaussian(*(Parameter(each, unit=1.0, role="natural") for each in moments))
    return SparseLayer(kernel, inducing, q, mean), Gaussian(Parameter(noise, bounds=(floor, None)))


def fit_deep(problem: Problem) -> Ladder:
    """All levels trained together, so that rows of a higher one also correct those below."""
    problem.refuse_known_noise()
    model = MultiFidelityGP(*zip(*(_layer(*each) for each in _chain(problem)), strict=True))
    problem.progress.stage = "Fitting the multi-fidelity deep GP"
    trainer = Minibatch(rate=0.01, natural_rate=0.02, max_steps=problem.max_iter or 1500)
    trained = trainer.fit(
        Model.loss, model, problem.data, seed=problem.seed, progress=problem.progress
    )
    model, plain = trained.parameters, replace(problem.scales, X=problem.scales.X[:, :-1])
    reason = f"{len(model.layers)} levels"
    fit = replace(problem, given_scales=plain).result("deep", reason, model.condition(), trained)
    return Ladder(fit, [float(each.variance.value) for each in model.likelihoods])


def fit_either(problem: Problem) -> Ladder:
    linear = fit_linear(problem)
    if problem.progress.interrupted:
        return linear
    nonlinear = fit_nonlinear(problem)
    lead = nonlinear.fit.objective - linear.fit.objective
    best = nonlinear if lead > _CLEAR else linear
    reason = f"{best.fit.reason}; nonlinear evidence {lead:+.1f} against linear"
    return best._replace(fit=replace(best.fit, reason=reason))


def allowing_for_estimates(fit: Fit, data: Data) -> Fit:
    """The link is estimated from the top level's rows, which it then fits better than new ones."""
    weights = data.weights[output_of(data.X) == output_of(data.X).max()]
    factor = np.sqrt(1 + _UNSURE / np.sum(weights > 1e-3 * weights.max()))
    if isinstance(top := fit.posterior, OutputPosterior):
        top = replace(top, process=top.process.widened(factor))
    else:
        top = chained(top.likelihood, (*top.processes[:-1], top.processes[-1].widened(factor)))
    return replace(fit, posterior=top, reason=f"{fit.reason}; top level's spread × {factor:.2f}")


METHODS = {"auto": fit_either, "linear": fit_linear, "nonlinear": fit_nonlinear, "deep": fit_deep}
