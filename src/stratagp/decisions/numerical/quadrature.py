"""Bayesian quadrature: the integral of a GP is Gaussian, with moments in closed form."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.special import erf
from jaxtyping import Array
from scipy import stats
from scipy.special import ndtri

from stratagp.decisions.experiments.campaign import Campaign
from stratagp.decisions.experiments.dimensions import Real, as_dimension, is_number
from stratagp.decisions.experiments.surrogate import CHUNK, Surrogate
from stratagp.kernels import RBF
from stratagp.layers import Normals
from stratagp.layers.rules import Analytic
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import one_blas_thread, outermost_jit, precision
from stratagp.priors import Normal

_REACH = 4.5  # A normal dimension is searched this many standard deviations each way.
STD = 0.5 / _REACH  # its standard deviation among places
_TERMS = 96  # RBF kernels that stand for the surrogate's own


def _against_normal(lengthscale: Array, x: Array, variance: float) -> Array:
    """E exp(−(x − t)² / 2ℓ²) for t ~ N(½, variance)."""
    t = Normals(jnp.full((1, 1), 0.5), jnp.full((1, 1), variance))
    return Analytic().expect(RBF(lengthscale, 1.0), x[:, None], t).one[0]


def _factors(lengthscale: Array, x: Array, normal: Array) -> tuple[Array, Array]:
    """Along one dimension, an RBF kernel's mean over one argument at each x, and over both."""
    a = 1 / (math.sqrt(2) * lengthscale)
    once = math.sqrt(math.pi) / (2 * a) * (erf(a * (1 - x)) + erf(a * x))
    twice = math.sqrt(math.pi) * erf(a) / a + jnp.expm1(-(a**2)) / a**2
    return (
        jnp.where(normal, _against_normal(lengthscale, x, STD**2), once),
        jnp.where(normal, _against_normal(lengthscale, jnp.full(1, 0.5), 2 * STD**2)[0], twice),
    )


def kernel_means(kernel: Any, X: Array, normal: Array) -> tuple[Array, Array]:
    """∫ k(x, t) dt at each row, and ∬ k, for a kernel that is a mixture of RBF kernels."""

    def term(precision: Array) -> tuple[Array, Array]:
        once, twice = jax.vmap(_factors)(kernel.lengthscale / jnp.sqrt(precision), X.T, normal)
        return once.prod(axis=0), twice.prod()

    precisions, log_weights = kernel.spectrum(_TERMS)
    once, twice = jax.vmap(term)(precisions)
    return (weights := kernel.variance * jnp.exp(log_weights)) @ once, weights @ twice


def _rough_variance(process: Any, weights: Array) -> Array:
    """What a kink or a jump adds, which the kernel takes for smooth.

    Leaving a run out moves the integral by its weight times its error. Among evenly spaced runs of
    one input, across a jump or for Brownian motion, those moves' squares add up to six times the
    true variance. They count by the share of the kernel that the evidence gave to its rough part.
    """
    precisions, roughness = jnp.sum(process.whitener[0] ** 2, axis=0), process.kernel.roughness
    errors = process.coefficients[:, 0] / jnp.where(precisions > 0, precisions, 1)
    return roughness / (1 + roughness) * jnp.sum((weights * errors) ** 2) / 6


def _moments(process: Any, normal: Array, X: Array) -> tuple[Array, Array]:
    """The integral's mean and variance, and its covariance with the function at each row."""
    Z, W = process.inducing.Z, process.whitener[0]
    means, total = kernel_means(process.kernel, jnp.vstack([Z, X]), normal)
    white = W @ means[: len(Z)]
    mean = process.mean.value + means[: len(Z)] @ process.coefficients[:, 0]
    variance, weights = jnp.maximum(total - white @ white, 1e-15 * total), white @ W
    covariance = means[len(Z) :] - weights @ process.kernel.cross(Z, X)
    return jnp.stack([mean, variance + _rough_variance(process, weights)]), covariance


@dataclass(frozen=True)
class Integral:
    """Student's t with 3 degrees of freedom, since the GP's parameters are only estimates."""

    mean: float
    std: float
    history: pd.DataFrame = field(repr=False)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
        low, high = stats.t.interval(level, 3, self.mean, self.std / 3**0.5)
        return float(low), float(high)


def _dimension(given: Any) -> Any:
    if not isinstance(given, Normal):
        found = as_dimension(given)
        if not isinstance(found, Real) or found.log or found.size < math.inf:
            raise ValueError(f"a dimension must be a plain interval or a Normal, not {given!r}")
        return found
    if not (is_number(given.mean) and is_number(given.std) and given.std > 0):
        raise ValueError("a Normal dimension needs one mean, and one standard deviation above zero")
    return Real(given.mean - _REACH * given.std, given.mean + _REACH * given.std)


class Quadrature(Campaign):
    """Ask and tell for the runs that most reduce the variance of an integral.

    Args:
        measure: A list of dimensions, or a dict from their names to them. Along (low, high) the
            function is integrated, and along a `priors.Normal` its expectation is taken.
        n_initial: As for `Optimizer`.
        checkpoint: The same.
    """

    def __init__(
        self,
        measure: Any,
        *,
        n_initial: int | None = None,
        checkpoint: Any = None,
        random_state: Any = 0,
    ) -> None:
        space: Any
        if isinstance(measure, Mapping):
            given, space = list(measure.values()), {k: _dimension(v) for k, v in measure.items()}
        else:
            given = list(map(tuple, measure) if isinstance(measure, np.ndarray) else measure)
            space = list(map(_dimension, given))
        self._normal = np.array([isinstance(each, Normal) for each in given])
        super().__init__(space, n_initial, random_state, checkpoint)

    def _usual_initial(self) -> int:
        return 4 * len(self.space) + 2

    def _problem(self) -> dict[str, Any]:
        return super()._problem() | {"measure": self._normal.tolist()}

    def _output_names(self, count: int) -> list[str]:
        if count != 1:
            raise ValueError(f"an integrand must return one number, not {count}")
        return ["value"]

    def _initial_place(self, count: int) -> np.ndarray:
        place = super()._initial_place(count)
        return np.where(self._normal, 0.5 + 1.5 * STD * ndtri(place.clip(0.002, 0.998)), place)

    def _surrogate(self, keep: bool = True) -> Surrogate:
        worked = self._worked()
        return self._fitted(
            "output", self._places()[worked], self._values()[worked, 0], False, keep
        )

    def _propose(self, random: np.random.Generator) -> np.ndarray:
        model = self._surrogate().believing(
            np.vstack([self._places()[~self._worked()], self._pending_places()])
        )
        moments = functools.partial(
            outermost_jit(_moments, brief=False), model.process, self._normal
        )

        def log_reduction(X: np.ndarray) -> np.ndarray:
            covariance = map_rows(lambda X: moments(X)[1], X, size=CHUNK)
            return np.log(covariance**2 / (model.marginals(X)[1] ** 2 + model.noise) + 1e-300)

        return self._search(random).best(log_reduction, model.X[:0], climbing=False)[0]

    def result(self) -> Integral:
        if self._worked().sum() < 3:
            raise ValueError("an integral needs at least 3 runs with results")
        with precision(), one_blas_thread:
            model = self._surrogate(keep=False)
            both = outermost_jit(_moments, brief=False)(
                model.process, self._normal, np.zeros((CHUNK, len(self.space)))
            )
            mean, variance = np.asarray(both[0])
        lengths = [each.high - each.low for each in self.space.dimensions]  # type: ignore[union-attr]
        volume = float(np.prod(lengths, where=~self._normal))
        scale = volume * float(model.warp.span * model.warp.unit) * math.sqrt(variance)
        return Integral(volume * float(model.warp.inverse(mean)), 3**0.5 * scale, self.history)


def integrate(
    f: Callable[[Any], Any], measure: Any, n_calls: int = 50, **settings: Any
) -> Integral:
    """The integral of an expensive function from `n_calls` runs. `settings` are `Quadrature`'s."""
    quadrature = Quadrature(measure, **settings)
    quadrature.run(f, n_calls)
    return quadrature.result()
