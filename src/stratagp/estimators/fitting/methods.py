"""The methods with one layer, by name, and the choice among them."""

import functools
from collections.abc import Callable

from stratagp.estimators.fitting.collapsed import MAX_ROWS, fit_semi_described
from stratagp.estimators.fitting.exact import fit_exact
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.fitting.sites import fit_sites
from stratagp.estimators.fitting.sparse import fit_sparse
from stratagp.estimators.fitting.variational import fit_svgp
from stratagp.likelihoods import Bernoulli
from stratagp.means import Constant, Zero

METHODS: dict[str, Callable[[Problem, str], Fit]] = {
    "exact": fit_exact,
    "sparse": fit_sparse,
    "variational": fit_sites,
    "ep": functools.partial(fit_sites, ep=True),
    "svgp": fit_svgp,
    "semi_described": fit_semi_described,
}
EXACT_ROWS = 5000
SITE_ROWS = 200_000


def choose_method(problem: Problem, method: str = "auto") -> tuple[str, str]:
    """The named method, or the one that suits the likelihood and the number of rows, and why."""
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
    return "sparse", f"more than {EXACT_ROWS:,} rows"


def fit_shallow(problem: Problem, method: str = "auto") -> Fit:
    method, reason = choose_method(problem, method)
    return METHODS[method](problem, reason)
