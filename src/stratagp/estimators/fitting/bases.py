"""Fitting on the Hilbert basis or on random Fourier features."""

from typing import Any

from stratagp.estimators.fitting.exact import learn_roughly
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.fitting.sparse import concluded, with_enough_noise
from stratagp.kernels import Stationary
from stratagp.layers import Fourier, Hilbert, Weights
from stratagp.models import Model, SparseGP
from stratagp.numerics.memory import require_memory
from stratagp.training import quasi_newton

BASES: dict[str, Any] = {"hilbert": Hilbert, "fourier": Fourier}
MAX_HILBERT_INPUTS = 4


def fit_basis(method: str, problem: Problem, reason: str) -> Fit:
    problem.require_gaussian(method)
    kernel, X = problem.kernel, problem.data.X
    plain = isinstance(kernel, Stationary) and kernel.columns is None
    if not plain or type(kernel).spectrum is Stationary.spectrum:  # type: ignore[attr-defined]
        raise ValueError(
            f"method={method!r} needs one RBF, Matérn or rational quadratic kernel on all "
            f"columns, not {kernel!r}"
        )
    if method == "hilbert" and X.shape[1] > MAX_HILBERT_INPUTS:
        raise ValueError(
            f"method='hilbert' takes up to {MAX_HILBERT_INPUTS} inputs, not {X.shape[1]} "
            "(each category counts as one, and a column with gaps as two); use 'vecchia'"
        )
    count = problem.n_inducing or (256 if method == "hilbert" and X.shape[1] == 1 else 512)
    require_memory(30 * count**2, f"{count:,} basis functions", "fewer of them")
    model: Any = learn_roughly(problem, 1024)
    base, data = model.kernel, problem.subset(16 * max(count, 512)).padded()
    problem.progress.stage = f"Fitting on the {method.capitalize()} basis"
    settings: dict[str, Any] = {"max_steps": problem.max_iter or 30, "progress": problem.progress}
    kernel = BASES[method].around(
        base, X if problem.box is None else problem.box, count, problem.seed
    )
    model = with_enough_noise(SparseGP(Weights(), kernel, model.mean, model.likelihood), data)
    trained = quasi_newton(Model.loss, model, data, tolerance=1e-3, **settings)
    return concluded(
        problem, trained.parameters, trained, method, f"{reason}; {kernel.size} functions"
    )
