"""The methods with one layer, by name, and the choice among them."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from stratagp.estimators.fitting.bases import fit_basis
from stratagp.estimators.fitting.collapsed import MAX_ROWS, fit_semi_described
from stratagp.estimators.fitting.exact import fit_exact
from stratagp.estimators.fitting.kalman import fit_kalman, states_of
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.fitting.sites import fit_sites
from stratagp.estimators.fitting.sparse import fit_sparse
from stratagp.estimators.fitting.variational import fit_svgp
from stratagp.estimators.fitting.vecchia import LEARNING_ROWS, fit_vecchia, left_out
from stratagp.kernels import Matern12, Stationary
from stratagp.likelihoods import Bernoulli, Gaussian
from stratagp.means import Constant, Zero
from stratagp.numerics.chunks import map_rows

METHODS: dict[str, Callable[[Problem, str], Fit]] = {
    "exact": fit_exact,
    "sparse": fit_sparse,
    "vecchia": fit_vecchia,
    "kalman": fit_kalman,
    "hilbert": functools.partial(fit_basis, "hilbert"),
    "fourier": functools.partial(fit_basis, "fourier"),
    "variational": fit_sites,
    "ep": functools.partial(fit_sites, ep=True),
    "svgp": fit_svgp,
    "semi_described": fit_semi_described,
}
EXACT_ROWS = 5000
SITE_ROWS = 200_000
_KALMAN_STATES = 64
_CLEAR = 0.03  # nats a row
_QUIET = 0.03  # of the target's variance; with more noise a rough kernel says little


def choose_method(problem: Problem, method: str = "auto", local: bool = False) -> tuple[str, str]:
    """The named method, or the one that suits the likelihood and the number of rows, and why.

    `local` admits the methods for many rows whose posterior is not a `Process`.
    """
    rows = len(problem.data)
    if method != "auto":
        return method, "as asked"
    if not problem.likelihood.conjugate:
        if rows > SITE_ROWS:
            return "svgp", f"the likelihood is not Gaussian, and there are over {SITE_ROWS:,} rows"
        if isinstance(problem.likelihood, Bernoulli):
            return "ep", "two classes"
        return "variational", "the likelihood is not Gaussian"
    if problem.described and rows <= MAX_ROWS and isinstance(problem.mean, Constant | Zero):
        return "semi_described", "the inputs have known errors"
    if problem.n_inducing is not None and problem.n_inducing < rows:
        return "sparse", "n_inducing was given"
    if rows <= EXACT_ROWS:
        return "exact", f"at most {EXACT_ROWS:,} rows"
    series = local and problem.data.X.shape[1] == 1
    if series and (states_of(problem.start()[0]) or np.inf) <= _KALMAN_STATES:
        return "kalman", f"one input, and more than {EXACT_ROWS:,} rows"
    return "sparse", f"more than {EXACT_ROWS:,} rows"


def _left_out_scores(problem: Problem, local: Any, sparse: Any) -> list[float]:
    """The mean log density that each posterior gives to the same rows, when they are left out."""
    data, noise = local.rows.data, sparse.likelihood.variance
    chosen = np.random.default_rng(problem.seed).permutation(len(data))[:LEARNING_ROWS]
    own = data.take(chosen)
    precision = (own.weights / (noise + own.noise))[:, 0]
    error, variance = map_rows(sparse.process.left_out, own.X, own.y[:, 0], precision, size=512)
    pairs = left_out(local, chosen)[:2], (error, variance + 1 / precision)
    return [-np.mean(np.log(variance) + error**2 / variance) / 2 for error, variance in pairs]


def _local_or_sparse(problem: Problem, reason: str) -> Fit:
    """Neighbours hold fine detail, and inducing points what spreads over many rows."""
    local: Any = fit_vecchia(problem, reason)
    noise = local.posterior.likelihood.variance
    rough = isinstance(local.posterior.kernel, Matern12)
    if problem.progress.interrupted or (rough and noise < _QUIET * problem.scales.variance):
        return replace(
            local, reason=f"{local.reason}; the function is too rough for inducing points"
        )
    sparse = fit_sparse(problem, reason)
    near, far = _left_out_scores(problem, local.posterior, sparse.posterior)
    # A tie goes to the sparse GP, which is smooth, small and holds no training rows.
    best = local if near > far + _CLEAR else sparse
    compared = f"on left-out rows vecchia scores {near - far:+.2f} against sparse"
    return replace(best, reason=f"{best.reason}; {compared}")


def fit_shallow(problem: Problem, method: str = "auto", *, local: bool = False) -> Fit:
    """With `local`, the automatic choice for many rows may be "kalman" or "vecchia"."""
    chosen, reason = choose_method(problem, method, local)
    plain = isinstance(problem.kernel, Stationary) and type(problem.likelihood) is Gaussian
    if local and plain and (method, chosen, problem.n_inducing) == ("auto", "sparse", None):
        return _local_or_sparse(problem, reason)
    return METHODS[chosen](problem, reason)
