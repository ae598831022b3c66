"""The exact GP of one output, computed tile by tile around calls to LAPACK.

JAX lacks `potri`, which inverts Σ = K + R⁻¹ in a third of the work of solving against the
identity. So Σ is filled in and differentiated by two small compiled functions of a pair of row
blocks. They visit one triangle only, stay in cache, and compile once whatever the number of rows.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.linalg import blas, lapack

from stratagp.data import Data
from stratagp.models.shallow.exact import ExactGP, ExactPosterior
from stratagp.numerics.chunks import padded_size
from stratagp.numerics.scope import outermost_jit, precision, to_numpy
from stratagp.parameters import log_prior, move, step_limits, unwrap
from stratagp.training import FitError
from stratagp.training.quasi_newton import Evaluate, loss_and_gradient

TILE = 256
_BRIEF_ROWS = 128  # Up to here a fit is over sooner than its code would be optimised.


def _tile(steps: Array, model: ExactGP, a: Data, b: Array, prior: Array) -> tuple[Array, Array]:
    """K between rows a and inputs b, and for each row of a: Σ's diagonal, residual, loss term."""
    model = move(model, steps)
    values = unwrap(model)
    r, constant = values.precisions(a)
    r = jnp.where(a.weights > 0, r, 1.0)[:, 0]
    rest = (jnp.log(r) + constant[:, 0]) / 2 - prior * log_prior(model)
    rows = values.kernel.diagonal(a.X) + 1 / r, values.residual(a)[:, 0], rest
    return values.kernel.cross(a.X, b), jnp.stack(rows)


def _tile_gradient(
    steps: Array, model: ExactGP, a: Data, b: Array, prior: Array, bar: Any
) -> Array:
    return jax.vjp(lambda steps: _tile(steps, model, a, b, prior), steps)[1](bar)[0]


class TiledEvidence:
    """`ExactGP.loss` with its gradient, and `ExactGP.condition`, for rows of positive weight."""

    def __init__(self, data: Data) -> None:
        self.data, self.size = data, min(TILE, padded_size(len(data)))
        self.matrix = np.zeros((len(data), len(data)))
        brief = self.size <= _BRIEF_ROWS
        self._tile, self._slope = (outermost_jit(f, brief=brief) for f in (_tile, _tile_gradient))
        spans = [slice(start, start + self.size) for start in range(0, len(data), self.size)]
        with precision():
            blocks = jax.device_put([data.take(span).padded(self.size) for span in spans])
            priors = jax.device_put([np.eye(1, self.size)[0], np.zeros(self.size)])
        # The prior is charged to the first row.
        self.tiles = [
            (rows, columns, (blocks[i], blocks[j].X, priors[j > 0]))
            for i, rows in enumerate(spans)
            for j, columns in enumerate(spans)
            if i <= j
        ]

    def _factorise(self, model: ExactGP, steps: np.ndarray) -> tuple[np.ndarray, float]:
        """Leave chol(Σ)ᵀ in the matrix's upper triangle; return the residual and the loss terms."""
        by_row = np.empty((3, len(self.data)))
        for rows, columns, arguments in self.tiles:
            block, terms = self._tile(steps, model, *arguments)
            height, width = self.matrix[rows, columns].shape
            self.matrix[rows, columns] = np.asarray(block)[:height, :width]
            if rows == columns:
                by_row[:, rows] = np.asarray(terms)[:, :height]
        np.fill_diagonal(self.matrix, by_row[0])
        # The transpose is the same memory in the column order that LAPACK works on in place.
        # Its lower-triangle routines give the accurate inverse (see `inverse_root`).
        failed = lapack.dpotrf(self.matrix.T, lower=True, clean=False, overwrite_a=True)[1]
        return by_row[1], np.nan if failed else by_row[2].sum()

    def _invert(self, model: ExactGP, steps: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Leave Σ⁻¹ in the upper triangle; return α = Σ⁻¹ residual, the loss and its row terms."""
        residual, terms = self._factorise(model, steps)
        if not np.isfinite(terms):
            return residual, np.nan, np.nan
        alpha = lapack.dpotrs(self.matrix.T, residual, lower=True)[0]
        loss = terms + np.log(np.diagonal(self.matrix)).sum() + residual @ alpha / 2
        lapack.dpotri(self.matrix.T, lower=True, overwrite_c=True)
        return alpha, loss, terms

    def _loss_and_gradient(self, model: ExactGP, steps: np.ndarray) -> tuple[float, np.ndarray]:
        with precision():
            alpha, loss, _ = self._invert(model, steps)
            if not np.isfinite(loss):
                return loss, steps
            # ∂loss/∂Σ = (Σ⁻¹ − ααᵀ) / 2, and an entry off the diagonal stands for two.
            blas.dsyr(-1.0, alpha, lower=True, a=self.matrix.T, overwrite_a=True)
            by_row = np.stack([np.diagonal(self.matrix) / 2, alpha, np.ones(len(alpha))])
            parts = []
            for rows, columns, arguments in self.tiles:
                block, terms = np.zeros((self.size, self.size)), np.zeros((3, self.size))
                height, width = self.matrix[rows, columns].shape
                inside = _above_diagonal(height) if rows == columns else True
                np.copyto(block[:height, :width], self.matrix[rows, columns], where=inside)
                terms[:, :height] = by_row[:, rows] * (rows == columns)
                parts.append(np.asarray(self._slope(steps, model, *arguments, (block, terms))))
            return loss, np.sum(parts, axis=0)

    def evaluator(self, model: ExactGP) -> Evaluate:
        """The function of the model's steps that `training.descend` minimises."""
        return functools.partial(self._loss_and_gradient, _placed(model)[0])

    def leave_one_out_loss(self, model: ExactGP) -> float:
        """The loss with Σ ln p(y_i | other rows) in place of the evidence."""
        with precision():
            alpha, _, terms = self._invert(*_placed(model))
        precisions = np.diagonal(self.matrix)
        return float(terms + np.sum(alpha**2 / precisions - np.log(precisions)) / 2)

    def condition(self, model: ExactGP) -> ExactPosterior:
        """The posterior, padded to a standard size."""
        rows, data = len(self.data), self.data.padded()
        with precision():
            if not np.isfinite(self._factorise(*_placed(model))[1]):
                raise FitError
            lapack.dtrtri(self.matrix.T, lower=True, overwrite_c=True)
        whitener = np.zeros((1, len(data), len(data)))
        np.copyto(whitener[0, :rows, :rows], self.matrix.T, where=np.tri(rows, dtype=bool))
        return to_numpy(to_numpy(unwrap(model)).posterior(data, whitener))


class WholeEvidence:
    """The same three jobs with the whole matrix on an accelerator, which tiles would leave idle."""

    def __init__(self, data: Data) -> None:
        with precision():
            self.data = jax.device_put(data.padded())

    def evaluator(self, model: ExactGP) -> Evaluate:
        placed = _placed(model)[0]

        def evaluate(steps: np.ndarray) -> Any:
            with precision():
                return to_numpy(loss_and_gradient(ExactGP.loss, steps, placed, self.data))

        return evaluate

    def leave_one_out_loss(self, model: ExactGP) -> float:
        return float(to_numpy(model).leave_one_out_loss(self.data))

    def condition(self, model: ExactGP) -> ExactPosterior:
        return to_numpy(to_numpy(unwrap(model)).condition(self.data))


def evidence_of(data: Data) -> TiledEvidence | WholeEvidence:
    return (TiledEvidence if jax.default_backend() == "cpu" else WholeEvidence)(data)


@functools.lru_cache(maxsize=4)
def _above_diagonal(size: int) -> np.ndarray:
    return ~np.tri(size, dtype=bool)


def _placed(model: ExactGP) -> tuple[ExactGP, np.ndarray]:
    """The model on the device, and the steps that leave it as it is."""
    model = to_numpy(model)
    with precision():
        return jax.device_put(model), np.zeros(step_limits(model).shape[1])
