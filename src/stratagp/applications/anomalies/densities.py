"""Densities of windows. Each gives ln p(x, class | context), or for LOF a score that stands in."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from threadpoolctl import threadpool_limits

from stratagp.data import Data
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import compiled
from stratagp.parameters import Parameter, formula, unwrap
from stratagp.registry import register
from stratagp.training import Minibatch, Progress

LAYERS, WIDTH = 4, 64
_JITTER = 0.1  # added to the windows in training, in their own units
_APART = 6.0  # between the centres of classes
_PATIENCE, _MOST_ROUNDS = 3, 60
_COMPONENTS, _NEIGHBOURS, _MOST_ROWS = 10, 20, 50_000


def _bijection(coupling: bool, size: int, context: int) -> Any:
    """One of FlowJAX's layers, whose weights are yet to be put in."""
    import paramax
    from flowjax import bijections

    # Bounded log scales, since neighbouring points are nearly equal and would draw them to zero.
    scale: Any = paramax.Parameterize(lambda raw: jnp.exp(2 * jnp.tanh(raw / 2)), jnp.zeros(()))
    affine = eqx.tree_at(lambda each: each.scale, bijections.Affine(), scale)
    shared: dict[str, Any] = {
        "transformer": affine,
        "dim": size,
        "cond_dim": context,
        "nn_width": max(WIDTH, 2 * size),
        "nn_depth": 1,
    }
    if coupling:
        return bijections.Coupling(jax.random.key(0), untransformed_dim=size // 2, **shared)
    return bijections.MaskedAutoregressive(jax.random.key(0), **shared)


def _filled(bijection: Any, weights: tuple[Array, ...], biases: tuple[Array, ...]) -> Any:
    """The layer with these weights, each still under its mask."""

    def is_linear(node: Any) -> bool:
        return isinstance(node, eqx.nn.Linear)

    def fill(node: Any) -> Any:
        if not is_linear(node):
            return node
        weight, bias = next(given)
        return jax.tree.map(
            lambda a: {2: weight, 1: bias}[a.ndim] if eqx.is_inexact_array(a) and a.ndim else a,
            node,
        )

    given = zip(weights, biases, strict=True)
    return jax.tree.map(fill, bijection, is_leaf=is_linear)


@register
class WindowFlow(eqx.Module):
    """MAF, or with `coupling` RealNVP, onto a unit Gaussian around a centre for each class."""

    weights: tuple[Any, ...]  # of the hidden and the last layer, each with a first axis over steps
    biases: tuple[Any, ...]
    centres: Any
    log_shares: Any
    coupling: bool = eqx.field(static=True)

    @staticmethod
    def start(
        coupling: bool, size: int, context: int, shares: np.ndarray, seed: int
    ) -> "WindowFlow":
        """The identity."""
        rng, width, kept = np.random.default_rng(seed), max(WIDTH, 2 * size), size // 2 * coupling
        inputs, outputs = (kept if coupling else size) + context, 2 * (size - kept)
        weights = (
            rng.normal(size=(LAYERS, width, inputs)) / inputs**0.5,
            np.zeros((LAYERS, outputs, width)),
        )
        biases = rng.normal(size=(LAYERS, width)) / 2, np.zeros((LAYERS, outputs))
        # Centres stay on a grid. Learned, they would draw together and tell no class apart.
        axes = min(size, len(shares).bit_length())
        grid = np.unravel_index(range(len(shares)), [math.ceil(len(shares) ** (1 / axes))] * axes)
        centres = np.pad(
            _APART * (np.transpose(grid) - shares @ np.transpose(grid)), [(0, 0), (0, size - axes)]
        )
        learned = jax.tree.map(lambda each: Parameter(each, unit=1.0), (weights, biases))
        return WindowFlow(*learned, centres, np.log(shares), coupling)  # type: ignore[call-arg]

    @formula
    def log_joint(self, x: Any, context: Any) -> Array:
        empty = _bijection(self.coupling, x.shape[1], context.shape[1])

        def step(z: Array, own: Any) -> tuple[Array, Array]:
            z, log_det = jax.vmap(_filled(empty, *own).transform_and_log_det)(z, context)
            return z[:, ::-1], log_det

        z, log_dets = jax.lax.scan(step, x, (self.weights, self.biases))
        squares = jnp.sum((z[:, None] - self.centres) ** 2 + np.log(2 * np.pi), axis=2)
        return self.log_shares - squares / 2 + log_dets.sum(axis=0)[:, None]

    def score(self, x: np.ndarray, context: np.ndarray) -> np.ndarray:
        return map_rows(self.log_joint, x, context, size=512)


@compiled
def _loss(flow: WindowFlow, batch: Data, key: Array) -> Array:
    """A row's targets are its class, or −1 where that is unknown."""
    size = flow.centres.shape[1]
    rows = batch.X + _JITTER * jax.random.normal(key, batch.X.shape, jnp.float32)
    return -batch.weights[:, 0] @ _fits(flow.log_joint(rows[:, :size], rows[:, size:]), batch.y)


@compiled
def _fits(log_joint: Any, classes: Any) -> Array:
    possible = (classes < 0) | (classes == jnp.arange(log_joint.shape[1]))
    return jax.nn.logsumexp(log_joint, axis=1, where=possible)


def fit_flow(
    coupling: bool,
    x: np.ndarray,
    context: np.ndarray,
    classes: np.ndarray,
    held: np.ndarray,
    seed: int,
    progress: Progress,
) -> WindowFlow:
    """Trained on the rows that are not `held`, for as long as those gain by it."""
    counts = np.bincount(classes[classes >= 0], minlength=1) + 1.0
    best = WindowFlow.start(coupling, x.shape[1], context.shape[1], counts / counts.sum(), seed)
    trainer, data = (
        Minibatch(256, rate=0.004),
        Data.of(np.hstack([x, context])[~held], classes[~held]),
    )
    state, scores = trainer.start(best, seed), [-np.inf]
    checked = np.flatnonzero(held)[:: 1 + held.sum() // 4096]
    try:
        while (
            len(scores) - np.argmax(scores) <= _PATIENCE
            and len(scores) <= _MOST_ROUNDS
            and not progress.interrupted
        ):
            state = trainer.advance(
                _loss,
                state,
                data,
                0.5 ** (len(scores) - 1 - np.argmax(scores)) / (1 + len(scores) / 10),
            )
            flow = unwrap(state.parameters)
            fits = np.asarray(
                _fits(flow.score(x[checked], context[checked]), classes[checked, None])
            )
            # The worst windows are cut short, or one odd track would decide when to stop.
            scores.append(np.maximum(fits, np.quantile(fits, 0.1)).mean())
            best = flow if scores[-1] == max(scores) else best
            progress.update(100 * len(scores), state.losses[-1])
    except KeyboardInterrupt:
        progress.interrupted = True
    return unwrap(best)


@register
@dataclass(frozen=True)
class WindowMixture:
    weights: np.ndarray
    centres: np.ndarray
    roots: np.ndarray  # of each component's precision

    @staticmethod
    def of(x: np.ndarray, seed: int) -> "WindowMixture":
        count = int(np.clip(len(x) // (5 * x.shape[1] + 20), 1, _COMPONENTS))
        with threadpool_limits(1):  # Threads would add up in a varying order.
            found = GaussianMixture(count, reg_covar=_JITTER**2, random_state=seed).fit(
                x[:: 1 + len(x) // _MOST_ROWS]
            )
        return WindowMixture(found.weights_, found.means_, found.precisions_cholesky_)

    def score(self, x: np.ndarray, context: np.ndarray) -> np.ndarray:
        mixture = GaussianMixture(len(self.weights))
        mixture.weights_, mixture.means_, mixture.precisions_cholesky_ = (
            self.weights,
            self.centres,
            self.roots,
        )
        return mixture.score_samples(x)[:, None]


@register
@dataclass(frozen=True)
class WindowNeighbours:
    """Minus the log of the local outlier factor."""

    windows: np.ndarray

    @staticmethod
    def of(x: np.ndarray, seed: int) -> "WindowNeighbours":
        # A little noise parts equal windows, whose density would be infinite.
        some = x[:: 1 + len(x) // _MOST_ROWS]
        return WindowNeighbours(
            some + _JITTER / 10 * np.random.default_rng(seed).normal(size=some.shape)
        )

    @functools.cached_property
    def _index(self) -> LocalOutlierFactor:
        return LocalOutlierFactor(min(_NEIGHBOURS, len(self.windows) - 1), novelty=True).fit(
            self.windows
        )

    def score(self, x: np.ndarray, context: np.ndarray) -> np.ndarray:
        return -np.log(-self._index.score_samples(x))[:, None]
