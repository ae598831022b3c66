"""Fitting the collapsed sparse GP."""

from stratagp.estimators.fitting.exact import learn_exact
from stratagp.estimators.fitting.problem import Fit, Problem, require_memory
from stratagp.layers import InducingPoints
from stratagp.models import Model, SparseGP
from stratagp.numerics.scope import one_blas_thread
from stratagp.parameters import fix, unwrap
from stratagp.training import quasi_newton


def fit_sparse(problem: Problem, reason: str) -> Fit:
    problem.require_gaussian("sparse")
    count = problem.n_inducing or 512
    require_memory(30 * count**2, f"a sparse GP with {count:,} inducing points", "fewer of them")
    start = learn_exact(problem, 1024, 1e-3).parameters
    relevance = problem.relevance(unwrap(start.kernel))
    inducing = fix(InducingPoints.among(problem.data.X, count, relevance, problem.seed))
    model = SparseGP(inducing, start.kernel, start.mean, start.likelihood)
    trained = quasi_newton(Model.loss, model, problem.data.padded(), progress=problem.progress)
    with one_blas_thread:
        posterior = trained.parameters.condition(problem.rows.conditioning.padded())
    return problem.result("sparse", reason, posterior, trained)
