"""Samplers from BlackJAX, run in the coordinates that the Laplace approximation makes round."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.numerics.scope import outermost_jit, to_numpy
from stratagp.training.laplace import Density, Draws, Peak
from stratagp.training.progress import FitError, Progress

CHAINS = 4
_WARM_ROUNDS, _MOST_ROUNDS = 5, 60
_PARTICLES = 128  # in each of the independent runs
R_HAT, EFFECTIVE = 1.02, 300  # Chains run until every parameter reaches both.


def _blackjax() -> Any:
    try:
        import blackjax
        import blackjax.smc.resampling
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "the samplers need BlackJAX: pip install 'stratagp[samplers]'"
        ) from None
    return blackjax


def _diagnostics(chains: Array) -> tuple[Array, Array]:
    """Split R-hat and the effective sample size, from (chains, draws, parameters)."""
    halves, tools = chains.reshape(2 * len(chains), -1, chains.shape[2]), _blackjax().diagnostics
    found = tools.potential_scale_reduction(halves), tools.effective_sample_size(halves)
    return found[0].reshape(-1), found[1].reshape(-1)


def _diagnosed(chains: np.ndarray) -> Draws:
    return Draws(
        chains.reshape(-1, chains.shape[2]),
        *to_numpy(outermost_jit(_diagnostics, brief=True)(chains)),
    )


def _refitted(peak: Peak, points: np.ndarray, trust: float) -> Peak:
    """The Gaussian of these points, drawn towards the old one as if that had `trust` of them."""
    offsets = points - points.mean(axis=0)
    covariance = (offsets.T @ offsets + trust * peak.root @ peak.root.T) / (len(points) + trust)
    return Peak(points.mean(axis=0), np.linalg.cholesky(covariance))


@functools.partial(jax.jit, static_argnums=0)
def _round(nuts: bool, density: Density, peak: Peak, step: Array, key: Array, starts: Array) -> Any:
    """30 draws of each chain, and the mean acceptance rate. Metropolis keeps one step in many."""
    blackjax, size = _blackjax(), starts.shape[1]
    sampler = (
        blackjax.nuts(density, step, peak.root @ peak.root.T, max_num_doublings=6)
        if nuts
        else blackjax.additive_step_random_walk.normal_random_walk(density, step * peak.root)
    )
    thinning = 1 if nuts else 2 * size

    def advance(state: Any, key: Array) -> tuple[Any, Any]:
        state, info = sampler.step(key, state)
        return state, (state.position, info.acceptance_rate)

    def chain(start: tuple[Array, Array]) -> Any:
        keys = jax.random.split(start[0], 30 * thinning)
        return jax.lax.scan(advance, sampler.init(start[1]), keys)[1]

    points, rates = jax.lax.map(chain, (jax.random.split(key, CHAINS), starts))
    return points[:, thinning - 1 :: thinning], jnp.mean(jnp.nan_to_num(rates))


def _chains(nuts: bool, density: Density, peak: Peak, seed: int, progress: Progress) -> Draws:
    size, rng = len(peak.centre), np.random.default_rng(seed)
    step, wanted = (size**-0.25, 0.85) if nuts else (2.4 / size**0.5, 0.23 + 0.2 / size)
    rounds, first = [peak.at(rng.normal(size=(CHAINS, 1, size)))], peak

    def run() -> float:
        key = jax.random.key(rng.integers(2**31))
        points, rate = to_numpy(_round(nuts, density, peak, np.array(step), key, rounds[-1][:, -1]))
        rounds.append(points)
        progress.update(30 * len(rounds))
        return float(rate)

    for done in range(_WARM_ROUNDS):
        step *= np.exp((1.5 if nuts else 2.5) * (run() - wanted))
        if done < _WARM_ROUNDS - 2:
            peak = _refitted(first, np.hstack(rounds[1:]).reshape(-1, size), 10.0 * size)
    # The length doubles between checks, so that the diagnostics compile only a few times.
    for length in (6, 12, 24, _MOST_ROUNDS):
        while len(rounds) <= _WARM_ROUNDS + length:
            run()
        draws = _diagnosed(np.hstack(rounds[-length:]))
        if has_mixed(draws):
            break
    return draws


def has_mixed(draws: Any) -> bool:
    return bool(np.all(draws.r_hat < R_HAT) and np.all(draws.effective > EFFECTIVE))


metropolis = functools.partial(_chains, False)
nuts = functools.partial(_chains, True)


@jax.jit
def _temper(density: Density, start: Peak, root: Array, key: Array, state: Any) -> Any:
    """One stage on the way from the Gaussian `start` to the density."""
    blackjax, size = _blackjax(), len(root)
    walk, whitener = blackjax.additive_step_random_walk, jnp.linalg.inv(start.root)
    # One particle at a time, since each needs a whole covariance matrix.
    target = functools.partial(jax.custom_batching.sequential_vmap(Density.__call__), density)

    def log_start(u: Array) -> Array:
        return -jnp.sum((whitener @ (u - start.centre)) ** 2) / 2

    def step(key: Array, state: Any, log_density: Any) -> Any:
        return walk.normal_random_walk(log_density, 2.4 / size**0.5 * root).step(key, state)

    return blackjax.adaptive_tempered_smc(
        log_start,
        lambda u: jnp.maximum(target(u), -1e100) - log_start(u),
        step,
        blackjax.mcmc.random_walk.init,
        {},
        blackjax.smc.resampling.systematic,
        target_ess=0.7,
        num_mcmc_steps=8 + 2 * size,
    ).step(key, state)[0]


def tempered_smc(density: Density, peak: Peak, seed: int, progress: Progress) -> Draws:
    """Independent runs, which R-hat compares, each from a Gaussian twice as wide as the peak."""
    smc, rng, runs = _blackjax().smc, np.random.default_rng(seed), []
    start, size = Peak(peak.centre, 2 * peak.root), len(peak.centre)
    for _ in range(CHAINS):
        state = smc.tempered.init(start.at(rng.normal(size=(_PARTICLES, size))))
        state, stages = state._replace(tempering_param=np.zeros(())), 0
        while True:
            # A stage moves at the old temperature and then reweights, so one more evens it out.
            last, stages = state.tempering_param > 1 - 1e-9, stages + 1
            root = _refitted(peak, np.asarray(state.particles), size).root
            key = jax.random.key(rng.integers(2**31))
            state = to_numpy(_temper(density, start, root, key, to_numpy(state)))
            progress.update(stages)
            if last:
                break
            if stages == 200:
                raise FitError("tempering did not reach the posterior in 200 stages; try 'nuts'")
        runs.append(state.particles)
    return _diagnosed(np.array(runs))
