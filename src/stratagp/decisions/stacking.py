"""Several predictions as one.

Averaging the members' means cancels their errors, which a plain mixture of their densities would
count as more doubt. So the stack is mainly one Gaussian *consensus*, at several widths to allow for
any tails. A member with a warped target also speaks for itself, since its skew would be lost.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp import queries
from stratagp.likelihoods import Gaussian, Likelihood
from stratagp.likelihoods.warped import Linked, without_noise
from stratagp.metrics import balanced_score
from stratagp.numerics.scope import outermost_jit, precision, to_numpy
from stratagp.parameters import Parameter, Value, log_prior, move, step_limits, unwrap
from stratagp.predictive import Marginals
from stratagp.priors import Normal
from stratagp.registry import register
from stratagp.training import descend

WIDTHS = np.array([0.3, 0.6, 1.0, 1.7, 4.0])  # of the consensus, in standard deviations
OWN_WIDTHS = np.array([0.5, 1.0, 1.4])  # of a warped member; wider ones could ruin its mean
_SMALL_SHARE = 0.03


class Voices(NamedTuple):
    """The members' predictions as (rows, members): of the target, and before the warp if any."""

    mean: Any
    variance: Any
    inner_mean: Any
    inner_variance: Any


def voice(likelihoods: Any, mixture: Any, noise: np.ndarray, latent: bool = False) -> Voices:
    """One member's, from its latent mixture and each row's known noise."""
    (means, variances), own = mixture, likelihoods[0]
    given = list(map(without_noise, likelihoods)) if latent else likelihoods
    mean, std = Marginals.held(given, means, variances).ask(queries.moments, noise).T
    inner = variances[:, 0, 0] + (own.variance if own.has_link and not latent else 0)
    return Voices(mean, np.maximum(std**2 + noise, 1e-300), means[:, 0, 0], inner)


def together(voices: list[Voices]) -> Voices:
    return jax.tree.map(lambda *each: np.stack(each, axis=1), *voices)


class _Either(Linked):
    """A warp, or with `warped` zero none, so that all components have one form."""

    warp: Likelihood = eqx.field(kw_only=True)
    warped: Any = eqx.field(kw_only=True)
    positive: bool = eqx.field(static=True, kw_only=True)  # whether every component is

    @property
    def support(self) -> tuple[float, float]:
        return 0.0 if self.positive else -np.inf, np.inf

    def _inside(self, y: Array, value: Array, outside: Any) -> Array:
        return jnp.where((self.warped > 0) & (y <= self.warp.support[0]), outside, value)

    def link(self, value: Array) -> Array:
        inside = jnp.where(value > self.warp.support[0], value, self.warp.pivot)  # type: ignore[attr-defined]
        return jnp.where(self.warped > 0, self.warp.link(inside), value)

    def inverse_link(self, latent: Array) -> Array:
        return jnp.where(self.warped > 0, self.warp.inverse_link(latent), latent)


@register
class Stacking(eqx.Module):
    """The first four fields hold logarithms of weights, or of a factor."""

    of_means: Value  # (members,)
    of_variances: Value  # (members,): in a geometric mean
    factor: Value  # on the consensus's variance
    of_components: Value  # `WIDTHS`, then `OWN_WIDTHS` if there is a `warp`
    warp: Likelihood | None
    warped: int = eqx.field(static=True)  # the member that has it
    alone: bool = eqx.field(static=True, default=False)  # whether that has all the weight
    inflation: Value = 1.0  # of every variance, for what held-out scores cannot see
    rounding: Value = 0.0  # the variance that rounding adds to a target with few values

    @staticmethod
    def start(scores: np.ndarray, warps: list[Likelihood | None]) -> "Stacking":
        """Trusting most the members with the best `scores`, in nats a row."""

        def around(values: Any, std: float) -> Parameter:
            return Parameter(values, unit=1.0, prior=Normal(np.asarray(values), std))

        own = [at for at, warp in enumerate(warps) if warp is not None]
        warped, lead = max(own, key=lambda at: scores[at], default=0), scores - scores.max()
        shares = np.log([0.02, 0.12, 0.8, 0.05, 0.01, *[0.05, 0.5, 0.05] * bool(own)])
        weights = around(np.maximum(10 * lead, -5), 2.0)
        return Stacking(
            weights, weights, around(0.0, 0.5), around(shares, 2.0), warps[warped], warped
        )

    @property
    def likelihoods(self) -> list[Likelihood]:
        if self.warp is None:
            return [Gaussian(0.0)]
        positive = self.alone and self.warp.support[0] == 0
        flags = [0.0] * len(WIDTHS) * (not self.alone) + [1.0] * len(OWN_WIDTHS)
        return [_Either(0.0, warp=self.warp, warped=flag, positive=positive) for flag in flags]

    def mixture(
        self, voices: Voices, latent: bool = False, xp: Any = np, floors: Any = (0.0, 0.0)
    ) -> tuple[Any, Any, Any]:
        """Means, variances and log weights of the components, as `Marginals` takes them.

        `floors` lie under each row's variance: the consensus's, and the warped member's.
        """

        def shares(logs: Any) -> Any:
            return xp.exp(logs - logs.max()) / xp.sum(xp.exp(logs - logs.max()))

        # The widths describe the noise and the model's errors together, and not the function.
        widths, own = (
            np.ones(len(each)) if latent else self.inflation * each**2
            for each in (WIDTHS, OWN_WIDTHS)
        )
        origin = voices.mean[:, :1]
        mean = origin + (voices.mean - origin) @ shares(self.of_means)[:, None]
        logs = xp.log(voices.variance) @ shares(self.of_variances) + self.factor * (not latent)
        consensus = xp.maximum(xp.exp(logs), floors[0])[:, None]
        parts = [(mean, consensus * widths + self.rounding * (not latent))] * (not self.alone)
        if self.warp is not None:
            at = self.warped
            inner = voices.inner_variance[:, at] * xp.maximum(floors[1] / voices.variance[:, at], 1)
            parts.append((voices.inner_mean[:, at, None], inner[:, None] * own))
        means = xp.hstack([xp.broadcast_to(mean, variance.shape) for mean, variance in parts])
        weights = xp.broadcast_to(xp.log(shares(self.of_components)), means.shape)
        return means[..., None], xp.hstack([variance for _, variance in parts])[..., None], weights

    @property
    def own_share(self) -> float:
        """The weight of the warped member's own components."""
        weights = np.exp(unwrap(self.of_components))
        return (
            0.0 if self.warp is None else float(weights[-len(OWN_WIDTHS) :].sum() / weights.sum())
        )

    @property
    def shares(self) -> np.ndarray:
        """Each member's part in the mean."""
        weights = np.exp(unwrap(self.of_means))
        own = np.arange(len(weights)) == self.warped
        return (1 - self.own_share) * weights / weights.sum() + self.own_share * own

    @property
    def matters(self) -> np.ndarray:
        """Marks the members with a say in the mean or the variance."""
        spread = np.exp(unwrap(self.of_variances))
        return np.maximum(self.shares, (1 - self.own_share) * spread / spread.sum()) >= _SMALL_SHARE

    def keeping(self, kept: np.ndarray) -> "Stacking":
        """With these members only, and without a side that has next to no weight."""

        def cut(parameter: Parameter, chosen: Any) -> Parameter:
            return jax.tree.map(lambda leaf: leaf[chosen] if np.ndim(leaf) else leaf, parameter)

        alone, warp = self.own_share > 1 - 3 * _SMALL_SHARE, self.warp
        components = slice(len(WIDTHS) if alone else 0, None)
        if self.own_share < _SMALL_SHARE:
            components, warp = slice(len(WIDTHS)), None
        weights = cut(self.of_means, kept), cut(self.of_variances, kept), self.factor
        own = cut(self.of_components, components)
        return Stacking(*weights, own, warp, int(kept[: self.warped].sum()), alone)


class Targets(NamedTuple):
    y: Any
    weights: Any
    step: Any  # between the values that y can take, or None if it is continuous

    @staticmethod
    def of(y: np.ndarray, weights: np.ndarray, every: np.ndarray) -> "Targets":
        """Tied targets are scored by their bin's probability, so a spike wins nothing."""
        values, counts = np.unique(every, return_counts=True)
        tied = len(values) > 1 and np.sum((counts / len(every)) ** 2) > 0.02 + 2 / len(every)
        return Targets(y, weights / weights.mean(), np.median(np.diff(values)) if tied else None)


def log_scores(ask: Any, targets: Targets, xp: Any = np) -> Any:
    """Each row's log density, from `ask(query, values)`."""
    if targets.step is None:
        return ask(queries.log_prob, targets.y)
    high, low = (ask(queries.cdf, targets.y + side * targets.step / 2) for side in (1, -1))
    return xp.log((xp.maximum(high - low, 0) + 1e-12) / targets.step)


def _judged(stacking: Stacking, voices: Voices, targets: Targets) -> tuple[Array, Array]:
    """The mean log-likelihood and the mean squared error."""
    likelihoods = jax.tree.map(lambda *each: jnp.stack(each), *stacking.likelihoods)
    rows = queries.Row(likelihoods, *stacking.mixture(voices, xp=jnp))
    logs = log_scores(lambda query, y: queries.on_rows(query, rows, y), targets, jnp)
    # Each component's mean is taken as that of its member, which saves a quadrature.
    shares, means = jnp.exp(rows.log_weights[0]), rows.means[..., 0]
    if stacking.warp is not None:
        means = means.at[:, -len(OWN_WIDTHS) :].set(voices.mean[:, stacking.warped, None])
    squares = (targets.y - means @ shares) ** 2 + 1e-12 * jnp.mean(voices.variance)
    return jnp.mean(targets.weights * logs), jnp.mean(targets.weights * squares)


def _slopes(steps: Array, start: Stacking, voices: Voices, targets: Targets) -> Any:
    def loss(steps: Array) -> tuple[Array, Any]:
        stacking = move(start, steps)
        found = _judged(unwrap(stacking), voices, targets)
        return -2 * len(targets.y) * balanced_score(*found, jnp) - log_prior(stacking), found

    return jax.value_and_grad(loss, has_aux=True)(steps)


def learn_stacking(
    start: Stacking, voices: Voices, targets: Targets
) -> tuple[Stacking, float, float]:
    """The best weights, with their mean log-likelihood and their RMSE."""
    slopes = outermost_jit(_slopes, brief=True)

    def evaluate(steps: np.ndarray) -> tuple[Any, Any]:
        (loss, _), slope = slopes(steps, start, voices, targets)
        return loss, slope

    with precision():
        best = descend(evaluate, start, len(targets.y), tolerance=1e-4, max_steps=80).parameters
        zeros = np.zeros(step_limits(best).shape[1])
        log_likelihood, square = to_numpy(slopes(zeros, best, voices, targets)[0][1])
    return best, float(log_likelihood), float(square) ** 0.5
