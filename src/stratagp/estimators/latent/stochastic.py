"""Training in minibatches, for many rows or a recognition network, from a subset's fit."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from stratagp.data import Data
from stratagp.estimators.latent.inference import take
from stratagp.estimators.latent.start import LatentProblem
from stratagp.layers import Belief, Free, Normals, Points, Recognition, Stack
from stratagp.models.latent.gplvm import LatentModel, LatentPosterior, Latents
from stratagp.numerics.chunks import padded_size
from stratagp.numerics.scope import one_blas_thread, to_numpy
from stratagp.training import Minibatch, Trained
from stratagp.training.minibatch import take_local

_SLAB = 2048  # rows
_UNITS = 256
_BLUR = 0.3  # standard deviations, without which the network would learn its rows by heart


def condition_in_slabs(model: LatentModel, data: Data) -> tuple[LatentPosterior, Latents, float]:
    """The posterior, the beliefs and the bound, in memory that hardly grows with the rows."""
    size, beliefs = min(_SLAB, padded_size(len(data))), []
    total: Any = None
    with one_blas_thread:
        for at in range(0, len(data), size):
            rows = data.take(slice(at, at + size))
            part, padded = take_local(model, at + np.arange(size)), rows.padded(size)
            sums, latents = to_numpy(part.statistics(padded))
            total = sums if total is None else jax.tree.map(np.add, total, sums)
            beliefs.append(take(latents, slice(len(rows))))
        posterior, bound = to_numpy(part.conclude(total, padded))
    return posterior, jax.tree.map(lambda *each: np.vstack(each), *beliefs), float(bound)


def train_in_batches(
    problem: LatentProblem, rough: LatentModel, latents: Latents, data: Data, recognise: bool
) -> Trained[LatentModel]:
    """From the layers of `rough`, and beliefs about all rows."""

    def belief(x: Normals) -> Belief:
        if recognise:
            some = np.random.default_rng(problem.seed).permutation(len(data))[:8192]
            return Recognition.imitating(data.X[some], x.take(some), _BLUR, _UNITS, problem.seed)
        return Free.at(x) if problem.bayesian else Points(Free.at(x).mean)

    stacks = [
        Stack(stack.mappings, tuple(map(belief, hidden)))
        for stack, hidden in zip(rough.stacks, latents[1], strict=True)
    ]
    model = LatentModel(belief(latents[0]), tuple(stacks), rough.ends)
    for at, view in enumerate(condition_in_slabs(model, data)[0].views):
        pairs = zip(stacks[at].mappings, view, strict=True)
        stacks[at] = replace(
            stacks[at], mappings=tuple(replace(m, q=d.explicit()) for m, d in pairs)
        )
    problem.progress.stage = "Fitting in minibatches"
    size, steps = (1024, 3000) if len(data) > 20_000 else (256, 1500)
    trainer = Minibatch(size, rate=0.005, tolerance=2e-3, max_steps=problem.max_iter or steps)
    settings: dict[str, Any] = {"seed": problem.seed, "progress": problem.progress}
    return trainer.fit(LatentModel.loss, replace(model, stacks=tuple(stacks)), data, **settings)
