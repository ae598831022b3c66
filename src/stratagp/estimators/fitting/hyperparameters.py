"""What may follow the evidence: parameters by leave-one-out prediction, or integrated out."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.fitting.sparse import condition_sparse
from stratagp.models import AveragedPosterior, ExactGP, Model, SparseGP
from stratagp.models.shallow.exact_tiles import evidence_of
from stratagp.numerics.memory import require_memory
from stratagp.numerics.scope import one_blas_thread, to_numpy
from stratagp.parameters import (
    Parameter,
    fix,
    free_names,
    free_parameters,
    map_parameters,
    move,
    with_values,
)
from stratagp.priors import Relevance
from stratagp.registry import register
from stratagp.training import laplace, mcmc, quasi_newton

INTEGRATORS: dict[str, laplace.Method] = {
    "grid": laplace.grid,
    "laplace": laplace.laplace,
    "metropolis": mcmc.metropolis,
    "nuts": mcmc.nuts,
    "smc": mcmc.tempered_smc,
}
MAX_PARAMETERS = 200
_HELD_NUMBERS = 2**25  # in the factorisations of all members together


@register
@dataclass(frozen=True)
class ParameterDraws:
    names: tuple[str, ...]
    values: np.ndarray  # (draws, parameters), in the user's units
    r_hat: np.ndarray | None
    effective: np.ndarray | None


def _fitted_model(problem: Problem, fit: Fit) -> Any:
    """The fit's model with its priors and bounds. Inducing points stay where they are."""
    process = fit.posterior.processes[0]
    parts = with_values(problem.start(), (process.kernel, process.mean, fit.posterior.likelihood))
    return ExactGP(*parts) if fit.method == "exact" else SparseGP(process.inducing, *parts)


def _by_leave_one_out(problem: Problem, fit: Fit) -> Fit:
    data, model = problem.data.padded(), _fitted_model(problem, fit)
    require_memory(16 * len(data) ** 2, f"'loo' on {len(data):,} rows", "'evidence'")
    problem.progress.stage = "Choosing parameters by leave-one-out"
    settings: dict[str, Any] = {"max_steps": problem.max_iter or 500, "progress": problem.progress}
    trained = quasi_newton(ExactGP.leave_one_out_loss, model, data, **settings)
    posterior = evidence_of(problem.rows.conditioning).condition(trained.parameters)
    reason, evidence = f"{fit.reason}; leave-one-out", trained.parameters.objective(data)
    return replace(problem.result("exact", reason, posterior, trained, evidence), origin=fit.origin)


def _representatives(points: np.ndarray, count: int) -> np.ndarray:
    """One point from each of `count` equally probable boxes, which beats a random choice."""
    rng, boxes = np.random.default_rng(0), [points]
    while len(boxes) < count:
        ordered = (box[np.argsort(box[:, np.argmax(box.std(axis=0))])] for box in boxes)
        boxes = [half for box in ordered for half in np.array_split(box, 2)]
    return np.array([rng.choice(box) for box in boxes])


def _with_proper_prior(parameter: Parameter) -> Parameter:
    prior = parameter.prior
    return replace(
        parameter, prior=prior.for_integration() if isinstance(prior, Relevance) else prior
    )


def _integrated(problem: Problem, fit: Fit, how: str) -> Fit:
    model, size = _fitted_model(problem, fit), len(fit.posterior.processes[0].coefficients)
    model = map_parameters(_with_proper_prior, model)
    if how == "grid" and len(free_names(model)) > laplace.GRID_PARAMETERS:
        model = replace(model, mean=fix(model.mean))
    if not 1 <= len(names := free_names(model)) <= MAX_PARAMETERS:
        raise ValueError(f"{how!r} takes 1 to {MAX_PARAMETERS} free parameters, not {len(names)}")
    count = 2 ** int(np.clip(np.log2(_HELD_NUMBERS / size**2), 4, 6))
    require_memory(4 * count * size**2, f"{how!r} on {size:,} rows", "n_inducing")
    problem.progress.stage = "Integrating out the parameters"
    density = jax.device_put(laplace.Density.of(Model.loss, model, problem.data.padded()))
    with one_blas_thread:
        draws = INTEGRATORS[how](
            density, laplace.find_peak(density), problem.seed, problem.progress
        )
    steps, rows = np.asarray(density.steps(draws.points)), problem.rows.conditioning

    def condition(model: Any) -> Any:
        exact = fit.method == "exact"
        found = evidence_of(rows).condition(model) if exact else condition_sparse(model, rows)[0]
        return to_numpy((found.processes[0], found.likelihood))

    members = [condition(move(model, each)) for each in _representatives(steps, count)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
    posterior = AveragedPosterior(
        fit.posterior.likelihood,
        members=stacked[0],
        best=fit.posterior.processes[0],
        noises=stacked[1],
    )
    ends = np.cumsum([each.value.size for each in free_parameters(model)])[:-1]
    values = [
        each.moved(own.reshape(-1, *each.value.shape)).value.reshape(len(steps), -1)
        for each, own in zip(free_parameters(model), np.split(steps, ends, axis=1), strict=True)
    ]
    reason = f"{fit.reason}; {count} draws of the parameters by {how}"
    if draws.r_hat is not None and draws.effective is not None:
        reason += f", R-hat {draws.r_hat.max():.3f}, effective size {draws.effective.min():.0f}"
        if not draws.r_hat.max() < 1.1:
            warnings.warn(f"{how!r} has not mixed: R-hat is {draws.r_hat.max():.2f}.", stacklevel=7)
    kept = ParameterDraws(tuple(names), np.hstack(values), draws.r_hat, draws.effective)
    return replace(fit, posterior=posterior, reason=reason, draws=kept, origin=None)


def check_hyperparameters(how: str, method: str) -> None:
    """Refuse a pair that does not go together, before any work is done."""
    methods = ("exact", "vecchia") if how == "loo" else ("exact", "sparse")
    if how != "evidence" and method not in methods:
        raise ValueError(
            f"hyperparameters={how!r} needs Gaussian or warped noise and the method "
            f"{' or '.join(map(repr, methods))}, but the method here is {method!r}"
        )


def settle_hyperparameters(problem: Problem, fit: Fit, how: str) -> Fit:
    """Go on from a fit by evidence. That fit is kept if this stage is interrupted."""
    try:
        if how == "evidence" or fit.method == "vecchia" or problem.progress.interrupted:
            return fit
        return _by_leave_one_out(problem, fit) if how == "loo" else _integrated(problem, fit, how)
    except KeyboardInterrupt:
        problem.progress.interrupted = True
        return replace(fit, status="interrupted")
