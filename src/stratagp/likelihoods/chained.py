"""Chained likelihoods (Saul et al., 2016): a GP for each parameter of the noise."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.likelihoods.base import Latent
from stratagp.likelihoods.gaussian import normal_log_prob
from stratagp.likelihoods.student_t import ScaleMixture, check_df, student_log_prob
from stratagp.numerics.quadrature import gamma_rule, hermite_rule
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, as_value, learned
from stratagp.registry import register


class _VaryingScale(ScaleMixture):
    """The noise has the scale floor + exp(f[1]). Without a floor, tied targets drive it to zero.

    exp(f[1]) stops at `ceiling`, by default the target's range, or its far tail would set the
    variance away from the data.
    """

    floor: Value = learned()
    ceiling: Any = eqx.field(default=None, kw_only=True, metadata={"held": True})

    def _scale(self, g: Array) -> Array:
        return self.floor + jnp.exp(
            g if self.ceiling is None else jnp.minimum(g, jnp.log(self.ceiling))
        )

    def initialise(self, scales: Scales) -> Self:
        ceiling = self.ceiling or max(np.ptp(scales.y), 4 * math.sqrt(scales.variance))
        return ScaleMixture.initialise(replace(self, ceiling=np.asarray(ceiling, float)), scales)

    def _nodes(self, mean: Latent, variance: Latent, index: int, count: int) -> tuple[Array, Any]:
        points, weights = self._points(mean[index], variance[index], hermite_rule(count))
        return points[:, 0], weights

    def latent_name(self, index: int) -> str:
        return ("location", "log scale", "log df")[index]

    def further_scales(self, first: Scales) -> list[Scales]:
        noise = replace(first, location=math.log(first.variance / 4) / 2, variance=0.5)
        return [noise, replace(first, location=math.log(2), variance=0.25)][: self.latents - 1]

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return {"floor": Parameter(1e-3 * math.sqrt(scales.variance), fixed=True)}


@register
class Heteroscedastic(_VaryingScale):
    """y = f[0] + Gaussian noise with the standard deviation floor + exp(f[1])."""

    latents: ClassVar[Any] = 2
    numbers_a_row: ClassVar[Any] = 144

    def log_prob(self, y: Array, f: Latent) -> Array:
        return normal_log_prob(y - f[0], self._scale(f[1]) ** 2)

    def moments(self, f: Latent) -> tuple[Array, Array]:
        return f[0], self._scale(f[1]) ** 2

    def sample(self, key: Array, f: Latent) -> Array:
        return f[0] + self._scale(f[1]) * jax.random.normal(key)

    def noises(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        g, weights = self._nodes(mean, variance, 1, 24)
        return self._scale(g) ** 2, jnp.log(weights)

    @formula
    def expected_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        g, weights = self._nodes(mean, variance, 1, 10)
        noises = self._scale(g) ** 2
        return (normal_log_prob(y - mean[0], noises) - variance[0] / (2 * noises)) @ weights


@register
class HeteroscedasticStudentT(_VaryingScale):
    """y = f[0] + (floor + exp(f[1])) × t, with 3 + exp(f[2]) degrees of freedom.

    Args:
        df: Give it to learn one value for all inputs, in place of the third GP.
    """

    numbers_a_row: ClassVar[Any] = 1024

    df: Value = eqx.field(default=None, converter=as_value)

    def __check_init__(self) -> None:
        check_df(self.df)

    @property
    def latents(self) -> int:
        return 3 if self.df is None else 2

    def _dfs(self, mean: Latent, variance: Latent, count: int) -> tuple[Array, Any]:
        if self.df is not None:
            return jnp.reshape(self.df, 1), np.ones(1)
        h, weights = self._nodes(mean, variance, 2, count)
        # Far beyond this the noise is Gaussian, and the difference of log gammas is rounding.
        return 3 + jnp.exp(jnp.minimum(h, 15.0)), weights

    def _df(self, f: Latent) -> Array:
        return self._dfs(f, jnp.zeros_like(f), 1)[0][0]

    def log_prob(self, y: Array, f: Latent) -> Array:
        return student_log_prob(y - f[0], self._scale(f[1]), self._df(f))

    def moments(self, f: Latent) -> tuple[Array, Array]:
        return f[0], self._scale(f[1]) ** 2 * self._df(f) / (self._df(f) - 2)

    def sample(self, key: Array, f: Latent) -> Array:
        return f[0] + self._scale(f[1]) * jax.random.t(key, self._df(f))

    def noises(self, mean: Latent, variance: Latent) -> tuple[Array, Array]:
        g, g_weights = self._nodes(mean, variance, 1, 7)
        dfs, df_weights = self._dfs(mean, variance, 3)
        precisions, log_weights = jax.vmap(lambda df: gamma_rule(df / 2, 40))(dfs)
        log_weights += np.log(df_weights)[:, None] + np.log(g_weights)[:, None, None]
        return (self._scale(g)[:, None, None] ** 2 / precisions).ravel(), log_weights.ravel()

    @formula
    def expected_log_prob(self, y: Array, mean: Latent, variance: Latent) -> Array:
        # Each latent value has an axis of its own, so the log gammas are few.
        (f, f_weights), (g, g_weights) = (
            self._nodes(mean, variance, *at) for at in ((0, 8), (1, 4))
        )
        dfs, df_weights = self._dfs(mean, variance, 3)
        terms = student_log_prob(y - f, self._scale(g)[:, None], dfs[:, None, None])
        return jnp.sum(terms * np.einsum("h,g,f->hgf", df_weights, g_weights, f_weights))

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        return super().defaults(scales) | {"df": Parameter(4.0, bounds=(2.1, 100.0))}
