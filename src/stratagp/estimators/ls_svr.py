"""Least-squares support vector regression as a Bayesian RBF network (Mesquita et al., 2020)."""

import numbers
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from stratagp.data import Data
from stratagp.estimators.copies import MergedRows
from stratagp.estimators.fitting.exact import learn_roughly
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.regressor import Regressor
from stratagp.kernels import RBF, Kernel
from stratagp.likelihoods import Gaussian
from stratagp.models import ExactGP
from stratagp.models.shallow.basis import BasisPosterior, KernelBasis
from stratagp.numerics.linalg import add_diagonal
from stratagp.numerics.memory import require_memory
from stratagp.parameters import Gaussian as Weights
from stratagp.parameters import Parameter, formula, log_prior, unwrap
from stratagp.registry import register
from stratagp.training import quasi_newton

_SEARCH_ROWS = 1024


@register
class LSSVRPosterior(BasisPosterior):
    gamma: Any = None


def _squared_error_loss(model: ExactGP, data: Data, _: None) -> Any:
    """The leave-one-out squared error, as the loss of Gaussian errors with the best variance."""
    errors, rows = model.leave_one_out_terms(data)[0], data.weights.sum()
    return rows / 2 * jnp.log(jnp.sum(data.weights * errors**2) / rows + 1e-14) - log_prior(model)


@formula
def _solve(kernel: Kernel, gamma: Any, epsilon: Any, data: Data) -> tuple[Weights, Any]:
    """The posterior of [b, α] for unit noise, and the noise that fits the leave-one-out errors.

    With A = [[0, 1ᵀ], [1, Ω + I / γ]], its mode solves A θ = [0, y] with one more row √ε b = 0.
    """
    y, weights = data.y[:, 0], data.weights[:, 0]
    used = 1.0 * (weights > 0)  # A padded row stands apart, with α = 0.
    ridge = 1 / jnp.where(weights > 0, gamma * weights, 1)
    inner = add_diagonal(jnp.outer(used, used) * kernel.gram(data.X), ridge)
    A = jnp.block([[jnp.zeros((1, 1)), used[None]], [used[:, None], inner]])
    target, kept = jnp.append(0, used * y), jnp.append(1, used)
    solved = jnp.linalg.solve(A, jnp.column_stack([target, jnp.eye(len(A))]))
    classical, inverse = solved[:, 0], solved[:, 1:]
    # Left out, row i has the error θ_i / A⁻¹_ii, whose variance is ‖A⁻¹_i‖² / A⁻¹_ii² noises.
    noise = weights @ (classical**2 / jnp.sum(inverse**2, axis=1))[1:] / weights.sum()
    # The added row changes the covariance A⁻² by rank one, along the bias's own row v of A⁻¹.
    v, along = inverse[0], inverse @ inverse[0]
    growth = 1 + epsilon * v @ v
    mean = classical - epsilon * classical[0] / growth * along
    root = inverse - epsilon / (growth + jnp.sqrt(growth)) * jnp.outer(along, v)
    return Weights(mean[:, None], (kept[:, None] * root)[None]), noise


@register
class BayesianLSSVR(Regressor):
    """LS-SVR with a posterior over its bias and coefficients, whose mode is the classical solution.

    Its intervals do not widen far from the data; those of `GPRegressor` do.

    Args:
        kernel: Ω, with inputs in the units of the data. Default: RBF with variance 1. Free
            parameters are chosen by leave-one-out error.
        gamma: The regularisation constant. Default: by leave-one-out error.
        epsilon: The prior precision of the bias, in units of the noise's. Above 0 it pulls the
            bias towards zero; the prior is a proper distribution once it reaches 1 / gamma².
        random_state: Seeds the subset on which parameters are chosen.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        gamma: float | None = None,
        epsilon: float = 0.0,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.epsilon = epsilon
        self.random_state = random_state

    def _part(self, name: str) -> Any:
        if name == "kernel" and self.kernel is None:
            return RBF(variance=Parameter(1.0, fixed=True))
        return super()._part(name)

    def _check_settings(self) -> None:
        super()._check_settings()
        gamma, epsilon = 1.0 if self.gamma is None else self.gamma, self.epsilon
        if not (isinstance(gamma, numbers.Real) and 0 < float(gamma) < np.inf):
            raise ValueError(f"gamma must be a number above 0, not {gamma!r}")
        if not (isinstance(epsilon, numbers.Real) and 0 <= float(epsilon) < np.inf):
            raise ValueError(f"epsilon must be a number of 0 or more, not {epsilon!r}")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Learn from an array or a raw data frame. Weights over their median multiply gamma."""
        return super().fit(X, y, sample_weight)

    def _fit_target(self, problem: Problem) -> Fit:
        rows, scales = len(problem.data), problem.scales
        require_memory(6 * rows**2, f"LS-SVR on {rows:,} rows", "GPRegressor")
        # LS-SVR is the mean of a GP with noise 1 / γ, so that GP's formulas choose the parameters.
        standard = replace(
            problem.data, y=(problem.data.y - scales.location) / scales.variance**0.5
        )
        ridge = None if self.gamma is None else Parameter(1 / self.gamma, fixed=True)
        search = replace(
            problem,
            rows=MergedRows(standard, standard, problem.rows.origin),
            likelihood=Gaussian(ridge),
        )
        start, data = learn_roughly(search, _SEARCH_ROWS), search.subset(_SEARCH_ROWS).padded()
        settings: dict[str, Any] = {"tolerance": 2e-3, "progress": problem.progress}
        trained = quasi_newton(_squared_error_loss, start, data, **settings)
        kernel, ridge = unwrap((trained.parameters.kernel, trained.parameters.likelihood.variance))
        # The bias takes up any offset exactly, unless its prior pulls it towards zero.
        data, offset = problem.rows.conditioning.padded(), scales.location * (self.epsilon == 0)
        centred = replace(data, y=data.y - offset)
        found, noise = jax.tree.map(np.array, _solve(kernel, 1 / ridge, self.epsilon, centred))
        noise = (
            np.maximum(noise, 1e-14 * scales.variance) if rows > 1 else np.array(scales.variance)
        )
        weights = Weights(
            found.mean + offset * np.eye(len(data) + 1, 1), np.sqrt(noise) * found.root
        )
        posterior = LSSVRPosterior(
            Gaussian(noise), KernelBasis(kernel, data.X), weights, gamma=1 / ridge
        )
        fit = problem.result("ls_svr", f"gamma {1 / ridge:.4g}", posterior, trained)
        return replace(fit, origin=problem.rows.origin)

    @property
    def gamma_(self) -> Any:
        return self._each(lambda fit: float(fit.posterior.gamma))

    @property
    def intercept_(self) -> Any:
        """The bias b."""
        return self._each(lambda fit: fit.posterior.weights.mean[0, 0])

    @property
    def dual_coef_(self) -> Any:
        """α for each training row. Equal rows share theirs, and a row left out has 0."""

        def alphas(fit: Any) -> np.ndarray:
            copies = np.bincount(fit.origin + 1)[fit.origin + 1]
            return (fit.origin >= 0) * fit.posterior.weights.mean[fit.origin + 1, 0] / copies

        return self._each(alphas)
