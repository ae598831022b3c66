"""The exact GP of one output, computed tile by tile around calls to LAPACK.

JAX lacks `potri`, which inverts B in a third of the work of solving against the identity. So B is
filled in and differentiated by two small compiled functions of a pair of row blocks. They visit
the lower triangle only, stay in cache, and are compiled once whatever the number of rows.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.linalg import lapack

from stratagp.data import Data
from stratagp.models.shallow.exact import ExactGP, ExactPosterior
from stratagp.numerics.chunks import padded_size
from stratagp.numerics.linalg import half_lower
from stratagp.numerics.scope import one_blas_thread, precision, to_numpy
from stratagp.parameters import log_prior, move, step_limits, unwrap
from stratagp.training import FitError

TILE = 256
_THREADS_PAY_FROM = 1200  # rows


@jax.jit
def _tile(steps: Array, model: ExactGP, a: Data, b: Data, place: Array) -> tuple[Array, ...]:
    """The block of B between rows a and b; z of rows a; their share of the rest of the loss."""
    on_diagonal, first = place
    model = move(model, steps)
    values = unwrap(model)
    (root_a, z, constant), root_b = values.row_terms(a), values.row_terms(b)[0]
    block = root_a * values.kernel.cross(a.X, b.X) * root_b.T
    diagonal = 1 + root_a**2 * values.kernel.diagonal(a.X)[:, None]
    block = jnp.where(on_diagonal & jnp.eye(len(a), dtype=bool), diagonal, block)
    return block, z[:, 0], on_diagonal * constant / 2 - first * log_prior(model)


@jax.jit
def _tile_gradient(
    steps: Array, model: ExactGP, a: Data, b: Data, place: Array, inverse: Array, alphas: Array
) -> Array:
    """The tile's share of the gradient: ∂loss/∂B = (B⁻¹ − ααᵀ) / 2 and ∂loss/∂z = α."""
    on_diagonal = place[0]
    bar = inverse - jnp.outer(*alphas)  # Twice the half, as it stands for its mirror image too.
    bar = jnp.where(on_diagonal, half_lower(bar), bar)
    pullback = jax.vjp(lambda steps: _tile(steps, model, a, b, place), steps)[1]
    return pullback((bar, on_diagonal * alphas[0], 1.0))[0]


class TiledEvidence:
    """`ExactGP.loss` with its gradient, and `ExactGP.condition`, on fixed data."""

    def __init__(self, data: Data) -> None:
        self.data, self.size = data, min(TILE, padded_size(len(data)))
        self.spans = [slice(start, start + self.size) for start in range(0, len(data), self.size)]
        with precision():
            self.blocks = jax.device_put([data.take(span).padded(self.size) for span in self.spans])
        self.B = np.zeros((len(data), len(data)))

    def _tiles(self) -> Iterator[tuple[slice, slice, tuple[Any, ...]]]:
        for i, rows in enumerate(self.spans):
            for j, columns in enumerate(self.spans[: i + 1]):
                yield rows, columns, (self.blocks[i], self.blocks[j], np.array([i == j, i == 0]))

    def _factorise(self, model: ExactGP, steps: np.ndarray) -> tuple[np.ndarray, float]:
        """Leave chol(B) in the lower triangle of `self.B`; return z and the loss less ½ zᵀB⁻¹z."""
        z, loss = np.empty(len(self.data)), 0.0
        for rows, columns, arguments in self._tiles():
            block, z_rows, rest = map(np.asarray, _tile(steps, model, *arguments))
            height, width = self.B[rows, columns].shape
            self.B[rows, columns], z[rows] = block[:height, :width], z_rows[:height]
            loss += float(rest)
        # The transpose is the same memory in the column order that LAPACK works on in place.
        failed = lapack.dpotrf(self.B.T, clean=False, overwrite_a=True)[1]
        return z, np.nan if failed else loss + np.log(np.diagonal(self.B)).sum()

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        small = len(self.data) < _THREADS_PAY_FROM
        with precision(), one_blas_thread if small else contextlib.nullcontext():
            yield

    def _loss_and_gradient(self, model: ExactGP, steps: np.ndarray) -> tuple[float, np.ndarray]:
        with self._scope():
            z, loss = self._factorise(model, steps)
            if not np.isfinite(loss):
                return loss, steps
            alpha = np.zeros(len(self.spans) * self.size)
            alpha[: len(z)] = lapack.dpotrs(self.B.T, z)[0]
            lapack.dpotri(self.B.T, overwrite_c=True)
            gradient = np.zeros_like(steps)
            for rows, columns, arguments in self._tiles():
                inverse = np.zeros((self.size, self.size))
                height, width = self.B[rows, columns].shape
                inverse[:height, :width] = self.B[rows, columns]
                alphas = np.stack([alpha[rows], alpha[columns]])
                gradient += np.asarray(_tile_gradient(steps, model, *arguments, inverse, alphas))
            return loss + z @ alpha[: len(z)] / 2, gradient

    def evaluator(self, model: ExactGP) -> Any:
        """The function of the model's steps that `training.descend` minimises."""
        with precision():
            return functools.partial(self._loss_and_gradient, jax.device_put(model))

    def condition(self, model: ExactGP) -> ExactPosterior:
        """The posterior, padded to a standard size. It uses up this object's matrix."""
        steps, rows, data = np.zeros(step_limits(model).shape[1]), len(self.data), self.data.padded()
        with self._scope():
            if not np.isfinite(self._factorise(jax.device_put(model), steps)[1]):
                raise FitError
            lapack.dtrtri(self.B.T, overwrite_c=True)
            whitener = np.zeros((1, len(data), len(data)))
            np.copyto(whitener[0, :rows, :rows], self.B, where=np.tri(rows, dtype=bool))
            del self.B
            return to_numpy(_posterior(unwrap(model), data, whitener))


@jax.jit
def _posterior(model: ExactGP, data: Data, inverse_root: Array) -> ExactPosterior:
    return model.posterior(data, inverse_root * model.row_terms(data)[0][:, 0])
