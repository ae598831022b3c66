"""Stochastic training: an optax optimiser, with natural gradients where parameters ask for them."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import Data
from stratagp.numerics.scope import one_blas_thread, precision, sized_jit, to_numpy
from stratagp.parameters import Gaussian, Role, free_parameters, map_parameters, move
from stratagp.training.natural import natural_moments, natural_step, with_natural_moments
from stratagp.training.progress import FitError, Loss, Progress, Status, T, Trained

_GLOBAL: tuple[Role] = ("global",)
_LOCAL: tuple[Role] = ("local",)
ROUND = 100  # steps in one compiled call


@functools.cache
def _adam() -> Any:
    """One shared instance, so that trainers share compilations."""
    import optax

    return optax.scale_by_adam(b2=0.99)


class MinibatchState(NamedTuple):
    """All that training needs to go on. It holds NumPy arrays only, and can be pickled."""

    start: Any
    steps: Any  # of the global parameters, from `start`
    moments: list[Gaussian]
    optimiser: Any
    local: Any  # the steps of the local parameters
    seed: int
    losses: tuple[float, ...]  # mean loss a row in each round so far

    @property
    def parameters(self) -> Any:
        return _moved(self.start, self.steps, self.moments, self.local)


def _moved(start: T, steps: list[Array], moments: list[Gaussian], local: list[Array]) -> T:
    return with_natural_moments(move(move(start, steps, _GLOBAL), local, _LOCAL), moments)


def take_local(tree: T, rows: Any) -> T:
    """The same tree with only these rows of its local parameters."""

    def take(array: Any) -> Any:
        return array.take(rows, axis=0, mode="clip") if array.ndim == 2 else array

    return map_parameters(lambda p: jax.tree.map(take, p) if p.role == "local" else p, tree)


def _steps(
    loss: Loss,
    optimiser: Any,
    batch_size: int,
    run: int,
    start: Any,
    carry: Any,
    limits: list[Array | None],
    data: Data,
    rows: Array,
    rates: Array,
    seed: Array,
) -> tuple[Any, Array]:
    import optax

    def step(carry: Any, inputs: tuple[Array, Array, Array]) -> tuple[Any, Array]:
        (steps, moments, inner, local), (key, chosen, (rate, natural_rate, local_rate)) = (
            carry,
            inputs,
        )
        batch, scale = data, jnp.ones(())
        if batch_size < len(data):
            batch, scale = data.take(chosen), rows / batch_size
            batch = replace(batch, weights=batch.weights * scale)
        else:
            chosen = jnp.arange(len(data))

        def batch_loss(*moves: Any) -> Array:
            return loss(_moved(take_local(start, chosen), *moves), batch, key)

        own = [each.take(chosen, axis=0, mode="clip") for each in local]
        value, (slope, slopes, pulls) = jax.value_and_grad(batch_loss, (0, 1, 2))(
            steps, moments, own
        )
        # Plain steps, since momentum would keep moving the rows that are not in the batch.
        local = [
            each.at[chosen].add(-local_rate * (pull / scale).clip(-3, 3), mode="drop")
            for each, pull in zip(local, pulls, strict=True)
        ]
        direction, inner = optax.with_extra_args_support(optimiser).update(
            slope, inner, steps, value=value, value_fn=lambda to: batch_loss(to, moments, own)
        )
        moments = [natural_step(*pair, natural_rate) for pair in zip(moments, slopes, strict=True)]
        steps = [s - rate * d for s, d in zip(steps, direction, strict=True)]
        steps = [
            s if ends is None else s.clip(*ends) for s, ends in zip(steps, limits, strict=True)
        ]
        return (steps, moments, inner, local), value

    keys = jax.random.split(jax.random.wrap_key_data(seed, impl="threefry2x32"), ROUND + 1)
    firsts = jax.random.uniform(keys[0], (ROUND, batch_size // run)) * (rows - run + 1)
    chosen = (firsts.astype(int)[..., None] + jnp.arange(run)).reshape(ROUND, -1)
    return jax.lax.scan(step, carry, (keys[1:], chosen, rates))


_round = sized_jit(_steps, 0, 1, 2, 3, calls=ROUND)


@dataclass(frozen=True)
class Minibatch:
    """Trains at a constant rate until the loss levels off, then lets the rate fall to zero.

    Args:
        batch_size: Rows a step; smaller data are used whole.
        rate: Multiplies the optimiser's direction.
        natural_rate: The share of the way to their optimum that natural parameters move a step.
        local_rate: Multiplies the slope of a row's own parameters, when the row is in the batch.
        optimiser: An optax transformation without a learning rate; Adam by default. It is offered
            the batch's loss as `value` and `value_fn`.
        tolerance: The loss is level once 1,000 steps change it by under this many nats a row.
        max_steps: A ceiling, the falling rate included.
        run: A batch is made of runs of this many consecutive rows.
    """

    batch_size: int = 512
    rate: float = 0.02
    natural_rate: float = 0.1
    optimiser: Any = field(default_factory=_adam, repr=False)
    tolerance: float = 0.01
    max_steps: int = 10_000
    local_rate: float = 0.2
    run: int = 1

    def start(self, parameters: Any, seed: int = 0) -> MinibatchState:
        parameters = to_numpy(parameters)
        steps, local = (
            [np.zeros(each.value.shape) for each in free_parameters(parameters, role)]
            for role in (_GLOBAL, _LOCAL)
        )
        with precision():
            inner = to_numpy(jax.jit(self.optimiser.init)(steps))
        return MinibatchState(
            parameters, steps, natural_moments(parameters), inner, local, seed, ()
        )

    def advance(
        self, loss: Loss, state: MinibatchState, data: Data, pace: Any = 1.0
    ) -> MinibatchState:
        """One round of steps, with the rates multiplied by `pace`: a number, or one a step."""
        padded = data.padded()
        free, total = free_parameters(state.start, _GLOBAL), data.output_weights.sum()
        limits = [each.bounds and each.step_limits() for each in free]
        seed = np.array([state.seed, len(state.losses)], np.uint32)
        size = self.batch_size if self.batch_size < len(data) else max(self.batch_size, len(padded))
        # A round that fails is taken again with shorter steps.
        for caution in (1.0, 0.1, 0.01):
            usual = self.rate, self.natural_rate, self.local_rate
            rates = np.outer(caution * pace * np.ones(ROUND), usual)
            fixed = loss, self.optimiser, size, self.run, state.start
            with precision(), one_blas_thread:
                result = _round(*fixed, state[1:5], limits, padded, len(data), rates, seed)
                (steps, moments, inner, local), values = result = to_numpy(result)
            if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result)):
                losses = (*state.losses, float(values.mean() / total))
                return MinibatchState(state.start, steps, moments, inner, local, state.seed, losses)
        raise FitError

    def has_levelled_off(self, state: MinibatchState) -> bool:
        window = max(3, len(state.losses) // 5)
        if len(state.losses) < 2 * window:
            return False
        before, after = np.reshape(state.losses[-2 * window :], (2, window))
        # Noisy losses can hide a gain, so the change must be small even one standard error up.
        change = abs(before.mean() - after.mean()) + np.sqrt(2 * after.var(ddof=1) / window)
        return bool(change < self.tolerance * window * ROUND / 1000)

    def fit(
        self,
        loss: Loss,
        parameters: T,
        data: Data,
        *,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> Trained[T]:
        """Minimise `loss(parameters, batch, key)`; a batch's weights are scaled up to all rows."""
        state, progress = self.start(parameters, seed), progress or Progress()

        journal, form = progress.journal, jax.tree.structure(state[1:5])
        # The first round is always computed, and its result identifies the loss and the optimiser.
        job = journal.key(repr(self), state, data)

        def run(pace: Any) -> None:
            nonlocal state

            def advanced() -> Any:
                found = self.advance(loss, state, data, pace)
                return found.losses[-1], found[1:5]

            if state.losses:
                value, *leaves = journal.recall(advanced, job, state.losses, pace)
            else:
                value, *leaves = jax.tree.leaves(advanced())
            losses = (*state.losses, float(value))
            state = MinibatchState._make(
                [state.start, *jax.tree.unflatten(form, leaves), seed, losses]
            )
            progress.update(ROUND * len(state.losses), state.losses[-1])

        status: Status = "step limit"
        try:
            while not progress.interrupted and len(state.losses) < 0.7 * self.max_steps // ROUND:
                run(1.0)
                if self.has_levelled_off(state):
                    status = "converged"
                    break
            falling = max(1, int(0.3 / 0.7 * len(state.losses)))
            for pace in np.linspace(1, 0, falling * ROUND).reshape(falling, ROUND):
                if not progress.interrupted:
                    run(pace)
        except KeyboardInterrupt:
            progress.interrupted = True
        status = "interrupted" if progress.interrupted else status
        value = state.losses[-1] * data.output_weights.sum() if state.losses else np.inf
        return Trained(state.parameters, value, ROUND * len(state.losses), status)
