"""Particle filtering and smoothing, for any state-space model that can be sampled and scored."""

import abc
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.numerics.scope import precision, to_numpy

MAX_NUMBERS = 2**28  # particles × steps × states, which a smoother holds at once


class StateSpaceModel(eqx.Module):
    """Write the methods in JAX, for one state vector `x` and one step's inputs `u` and outputs `y`.

    The first state is drawn by `initial`, and each later one by `transition` with its own step's
    inputs. Parameters can be fields.
    """

    @abc.abstractmethod
    def initial(self, key: Array) -> Array:
        """A draw of the first state."""

    @abc.abstractmethod
    def transition(self, key: Array, x: Array, u: Array) -> Array:
        """A draw of the state after `x`."""

    @abc.abstractmethod
    def log_observation(self, y: Array, x: Array, u: Array) -> Array:
        """ln p(y | x, u). Give a term for each output if they can be missing one at a time."""

    def log_transition(self, following: Array, x: Array, u: Array) -> Array:
        """ln p(following | x, u), which only smoothing needs."""
        raise NotImplementedError(f"smoothing needs {type(self).__name__}.log_transition")

    def log_seen(self, y: Array, x: Array, u: Array) -> Array:
        """`log_observation` of the outputs that are not NaN."""
        terms, seen = self.log_observation(jnp.nan_to_num(y), x, u), ~jnp.isnan(y)
        return jnp.sum(jnp.where(seen if jnp.shape(terms) == y.shape else seen.all(), terms, 0))


class Filtered(NamedTuple):
    mean: np.ndarray  # (steps, states): of each state, given the outputs up to its step
    std: np.ndarray
    log_likelihood: float  # its exponential is an unbiased estimate of p(y)
    effective: np.ndarray  # (steps,): the effective number of particles


def _pick(positions: Array, log_weights: Array) -> Array:
    """The particles at these positions, between 0 and 1, along their summed weights."""
    ends = jnp.cumsum(jax.nn.softmax(log_weights))
    method = "compare_all" if len(ends) <= 64 else "scan"
    return jnp.searchsorted(ends, positions * ends[-1], method=method).clip(max=len(ends) - 1)


def _opening(model: StateSpaceModel, key: Array, count: int) -> Array:
    return jax.vmap(lambda key: jnp.atleast_1d(model.initial(key)))(jax.random.split(key, count))


@eqx.filter_jit
def _filter(model: StateSpaceModel, key: Array, u: Array, y: Array, count: int, keep: bool) -> Any:
    def report(x: Array, log_weights: Array) -> Any:
        weights = jax.nn.softmax(log_weights)
        mean, gained = weights @ x, jax.nn.logsumexp(log_weights)
        found = mean, jnp.sqrt(weights @ (x - mean) ** 2), gained, 1 / jnp.sum(weights**2)
        return (x, log_weights - gained), (found, (x, log_weights) if keep else None)

    def advance(carry: Any, step: Any) -> Any:
        (x, log_weights), keys = carry, jax.random.split(step[0], count + 1)
        # Systematic resampling, and only once under half of the particles count.
        thin = jnp.sum(jnp.exp(2 * log_weights)) > 2 / count
        chosen = _pick((jnp.arange(count) + jax.random.uniform(keys[0])) / count, log_weights)
        x, log_weights = jnp.where(thin, x[chosen], x), jnp.where(thin, -np.log(count), log_weights)
        x = jax.vmap(model.transition, (0, 0, None))(keys[1:], x, step[1]).reshape(x.shape)
        return report(
            x, log_weights + jax.vmap(model.log_seen, (None, 0, None))(step[2], x, step[1])
        )

    keys = jax.random.split(key, len(y))
    x = _opening(model, keys[0], count)
    carry, first = report(
        x, jax.vmap(model.log_seen, (None, 0, None))(y[0], x, u[0]) - np.log(count)
    )
    later = jax.lax.scan(advance, carry, (keys[1:], u[1:], y[1:]))[1]
    return jax.tree.map(lambda one, rest: jnp.concatenate([one[None], rest]), first, later)


@eqx.filter_jit
def _backward(
    model: StateSpaceModel, key: Array, u: Array, x: Array, log_weights: Array, paths: int
) -> Array:
    def earlier(following: Array, step: Any) -> tuple[Array, Array]:
        luck, u, x, log_weights = step

        def one(luck: Array, following: Array) -> Array:
            fits = jax.vmap(lambda each: jnp.sum(model.log_transition(following, each, u)))(x)
            return x[_pick(luck, log_weights + fits)]

        return (found := jax.vmap(one)(luck, following)), found

    luck = jax.random.uniform(key, (len(x), paths))
    last = x[-1][_pick(luck[-1], log_weights[-1])]
    steps = luck[:-1], u[1:], x[:-1], log_weights[:-1]
    return jnp.concatenate([jax.lax.scan(earlier, last, steps, reverse=True)[1], last[None]])


def conditional_path(
    key: Array,
    path: Array,
    count: int,
    prepare: Callable[[Array, Any], Any],
    log_transition: Callable[[Array, Any, Any], Array],
    propose: Callable[[Any, Array, Any], tuple[Array, Array]],
    steps: Any,
) -> Array:
    """One step of particle Gibbs with ancestor sampling (Lindsten et al., 2014): a new path.

    The old `path` is the last particle, and draws a new past at each step. For any `count` above 1
    the smoothing distribution is left unchanged. The functions take all particles, and a row of
    `steps`, which also holds their random numbers:

    - `prepare(states, step)` gives whatever the other two need of each particle's past.
    - `log_transition(kept, prepared, step)` scores the old path's state after each.
    - `propose(prepared, kept, step)` gives new states, the last being `kept`, and log weights.
    """

    def advance(carry: Any, each: Any) -> Any:
        (x, log_weights), (luck, kept, step) = carry, each
        prepared = prepare(x, step)
        own = _pick(luck[-1], log_weights + log_transition(kept, prepared, step))
        parents = jnp.append(_pick(luck[:-1], log_weights), own)
        new, gained = propose(jax.tree.map(lambda part: part[parents], prepared), kept, step)
        return (new, gained), (new, parents)

    luck = jax.random.uniform(key, (len(path) + 1, count))
    carry = jnp.zeros((count, path.shape[1])), jnp.zeros(count)
    (_, log_weights), found = jax.lax.scan(advance, carry, (luck[1:], path, steps))
    last = _pick(luck[0, 0], log_weights)
    return jax.lax.scan(lambda at, step: (step[1][at], step[0][at]), last, found, reverse=True)[1]


def _run(model: Any, y: Any, u: Any, count: int, seed: int, keep: bool) -> tuple[Any, ...]:
    if not isinstance(model, StateSpaceModel):
        raise TypeError(f"the model must be an instance of a StateSpaceModel, not {model!r}")
    if not isinstance(count, numbers.Integral) or not 2 <= count <= 10**7:
        raise ValueError(f"n_particles must be a whole number from 2 to 10,000,000, not {count!r}")
    if not isinstance(seed, numbers.Integral):
        raise ValueError(f"random_state must be a whole number, not {seed!r}")
    y = np.asarray(y, float)
    u = np.empty((len(y), 0)) if u is None else np.asarray(u, float)
    if len(u) != len(y) or not len(y):
        raise ValueError(f"u and y need the same steps, one or more: got {len(u)} and {len(y)}")
    if keep and count * len(y) * _opening(model, jax.random.key(0), 1).size > MAX_NUMBERS:
        raise ValueError(f"particles × steps × states is above the limit of {MAX_NUMBERS:,}")
    u, y = (each[:, None] if each.ndim == 1 else each for each in (u, y))
    found, kept = _filter(model, jax.random.key(int(seed)), u, y, int(count), keep)
    mean, std, gains, effective = to_numpy(found)
    if not (sound := np.isfinite(gains) & np.isfinite(mean).all(axis=1)).all():
        raise ValueError(
            f"no particle explains step {sound.argmin()}: each has probability zero or NaN. Check "
            "the model and that step's values, or use more particles"
        )
    return Filtered(mean, std, float(gains.sum()), effective), u, kept


def particle_filter(
    model: StateSpaceModel, y: Any, u: Any = None, *, n_particles: int = 1000, random_state: int = 0
) -> Filtered:
    """Each state given the outputs so far, and the likelihood. Outputs may be NaN."""
    with precision():
        return _run(model, y, u, n_particles, random_state, False)[0]


def particle_smoother(
    model: StateSpaceModel,
    y: Any,
    u: Any = None,
    *,
    n_paths: int = 100,
    n_particles: int = 1000,
    random_state: int = 0,
) -> np.ndarray:
    """(paths, steps, states): draws given all outputs, by sampling backward through the filter."""
    if not isinstance(n_paths, numbers.Integral) or not 1 <= n_paths <= 10**4:
        raise ValueError(f"n_paths must be a whole number from 1 to 10,000, not {n_paths!r}")
    with precision():
        _, u, kept = _run(model, y, u, n_particles, random_state, True)
        key = jax.random.fold_in(jax.random.key(random_state), 2**31)
        return np.array(_backward(model, key, u, *kept, int(n_paths))).swapaxes(0, 1)
