"""The methods with one layer, by name, and the choice among them."""

from collections.abc import Callable

from stratagp.estimators.fitting.exact import fit_exact
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.fitting.sparse import fit_sparse
from stratagp.estimators.fitting.variational import fit_svgp
from stratagp.likelihoods import Gaussian

METHODS: dict[str, Callable[[Problem, str], Fit]] = {
    "exact": fit_exact,
    "sparse": fit_sparse,
    "svgp": fit_svgp,
}
EXACT_ROWS = 5000


def fit_shallow(problem: Problem) -> Fit:
    """Fit by the method that suits the likelihood and the number of rows."""
    if not isinstance(problem.likelihood, Gaussian):
        return fit_svgp(problem, "the noise is not Gaussian")
    if problem.n_inducing is not None and problem.n_inducing < len(problem.data):
        return fit_sparse(problem, "n_inducing was given")
    if len(problem.data) <= EXACT_ROWS:
        return fit_exact(problem, f"at most {EXACT_ROWS:,} rows")
    return fit_sparse(problem, f"more than {EXACT_ROWS:,} rows")
