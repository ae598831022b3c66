"""REVARB: the mean-field bound of the recurrent GP, whole, in minibatches, and with Student's t.

A row is a step. `data.X` starts with the window of inputs; a recognition network reads all of it.
After the outputs come two blank targets, whose weights mark the steps that follow the dynamics and
the `lags` steps in front of each record, whose states have the prior N(0, 1).
"""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array

from stratagp.data import Data
from stratagp.kernels import Kernel
from stratagp.layers import Belief, Decoder, InducingPoints, Mapping, Normals, Statistics
from stratagp.numerics.scope import compiled
from stratagp.parameters import Value, formula, log_prior

DF = 2.0  # of Student's t: precisions follow Gamma(DF / 2, DF / 2), in units of the noise's


def _window(x: Normals, lags: range) -> Normals:
    return jax.tree.map(lambda each: jnp.hstack([jnp.roll(each, k, axis=0) for k in lags]), x)


def _student_terms(precision: Array) -> Array:
    """½ (E ln τ − ln E τ) − KL(q(τ) ‖ p(τ)), for q(τ) = Gamma(α + ½, ·) with this mean."""
    alpha, a = DF / 2, DF / 2 + 0.5
    constant = gammaln(a) - gammaln(alpha) + a - jnp.log(a) / 2 - alpha * jnp.log(a / alpha)
    return constant + alpha * (jnp.log(precision) - precision)


class SteadyPoints(InducingPoints):
    """With more jitter: a long, quiet record would magnify Ψ2's rounding errors beyond its size."""

    jitter: float = eqx.field(static=True)

    def jittered(self, kernel: Kernel, jitter: float) -> tuple[Array, Array]:
        return super().jittered(kernel, self.jitter)


class Revarb(eqx.Module):
    mappings: tuple[Mapping, ...]  # the hidden layers, then the output layer
    beliefs: tuple[Belief, ...]  # about each hidden layer's series
    precision: Value  # (rows, outputs): E τ of each observation, or None for Gaussian noise
    lags: int = eqx.field(static=True)
    inputs: int = eqx.field(static=True)  # columns in the window of inputs
    run: int = eqx.field(default=0, static=True)  # consecutive rows in a batch; 0 for all of them

    @formula
    def states(self, data: Data) -> list[Normals]:
        return [belief.infer(data)[0] for belief in self.beliefs]

    @formula
    def regressors(self, data: Data) -> list[Normals]:
        """What each layer sees at each step."""
        u = data.X[:, : self.inputs]
        below, found = Normals(u, jnp.zeros_like(u)), []
        for x in self.states(data):
            past = _window(x, range(1, self.lags + 1))
            found.append(jax.tree.map(lambda *two: jnp.hstack(two), past, below))
            below = _window(x, range(self.lags))
        return [*found, below]

    @formula
    def terms(self, data: Data) -> tuple[list[Statistics], Array]:
        """Each layer's statistics, and the rest of the bound. Both add up over stretches of steps.

        A run's first rows only give the others their past.
        """
        run, outputs = self.run or len(data), data.y.shape[1] - 2
        counted = jnp.arange(len(data)) % run >= self.lags
        moving, opening = data.output_weights[:, -2] * counted, data.output_weights[:, -1]
        observed, states = data.outputs(0, outputs), self.states(data)
        observed = replace(observed, weights=observed.weights * counted[:, None])
        rest: Any = sum(moving @ x.entropy() - opening @ x.kl() for x in states)
        if self.precision is not None:
            weights, noise = observed.output_weights, self.mappings[-1].likelihood.variance
            own = noise / self.precision - noise
            observed = Data(None, observed.y, weights, own, tuple(range(outputs)))
            rest += jnp.sum(weights * _student_terms(self.precision))
        *regressors, last = self.regressors(data)
        statistics = []
        for mapping, z, x in zip(self.mappings, regressors, states, strict=False):
            series = Data(
                None, x.mean, moving[:, None], 0 * moving[:, None], (0,) * x.mean.shape[1]
            )
            statistics.append(mapping.statistics(z, series, x.variance))
        return [*statistics, self.mappings[-1].statistics(last, observed)], rest

    def _patterns(self, statistics: list[Statistics], data: Data) -> list[tuple[int, ...]]:
        outputs = data.y.shape[1] - 2
        last = data.outputs(0, outputs).pattern if self.precision is None else range(outputs)
        return [*((0,) * each.psi1y.shape[1] for each in statistics[:-1]), tuple(last)]

    @formula
    def objective(self, data: Data, key: Array | None = None) -> Array:
        statistics, total = self.terms(data)
        share = self.run / (self.run - self.lags) if self.run else 1.0
        statistics, total = jax.tree.map(lambda each: share * each, (statistics, total))
        patterns = self._patterns(statistics, data)
        return sum(map(Mapping.bound_from, self.mappings, statistics, patterns), total)

    @compiled
    def loss(self, data: Data, key: Array | None = None) -> Array:
        return -self.objective(data, key) - log_prior(self)

    @formula
    def conclude(self, statistics: list[Statistics], like: Data) -> list[Decoder]:
        """The conditioned layers, from statistics however they were added up."""
        patterns = self._patterns(statistics, like)
        return list(map(Mapping.conclude, self.mappings, statistics, patterns))
