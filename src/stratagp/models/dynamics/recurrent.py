"""The recurrent GP of Mattos et al. (2016), once its layers are conditioned.

Each hidden layer sees its own past and the window of the layer below, whose newest value belongs
to the same step. The first layer has the inputs below it, and the output layer no past.
"""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels import Matern52
from stratagp.layers import Decoder
from stratagp.models.dynamics.system import System, pushed
from stratagp.registry import register

KNOTS = np.linspace(-3, 3, 16)  # the inducing points of a ridge, in lengthscales


def ridge_features(position: Any) -> Array:
    return Matern52().correlation((position[..., None] - KNOTS) ** 2)


@register
class Cell(eqx.Module):
    """An affine map, plus a GP with an RBF kernel, plus a *ridge*: a GP along one direction."""

    affine: Any  # (inputs + 1, outputs)
    centre: Any  # (inputs,)
    log_scale: Any  # (inputs,): −ln lengthscale
    Z: Any  # (points, inputs), in lengthscales from the centre
    coefficients: Any  # (points, outputs)
    direction: Any  # (inputs + 1, outputs); no outputs if there is no ridge
    ridge: Any  # (outputs, knots)
    noise: Any  # (outputs,), a variance, which includes the GP's prior variance if `change` is set
    change: Any = None  # (points, points): the variance is noise + kᵀ change k

    def features(self, z: Array) -> Array:
        scaled = (z - self.centre) * jnp.exp(self.log_scale)
        return jnp.exp(self.Z @ scaled - (scaled @ scaled + jnp.sum(self.Z**2, axis=1)) / 2)

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """The mean and variance of the outputs at one point."""

        def times(vector: Array, matrix: Array) -> Array:  # Too small to pay for a library call.
            return jnp.sum(vector[:, None] * matrix, axis=0)

        k, lifted = self.features(z), jnp.append(z, 1.0)
        mean = times(lifted, self.affine) + times(k, self.coefficients)
        if self.ridge.size:
            mean += jnp.sum(ridge_features(times(lifted, self.direction)) * self.ridge, axis=1)
        if self.change is None:
            return mean, self.noise
        return mean, jnp.maximum(self.noise + k @ self.change @ k, 1e-14)

    @staticmethod
    def blank(inputs: int, outputs: int, points: int, ridged: bool = True) -> "Cell":
        """The function zero, without noise."""
        ridges = outputs * ridged
        shapes: Any = (inputs + 1, outputs), inputs, inputs, (points, inputs), (points, outputs)
        return Cell(*map(np.zeros, (*shapes, (inputs + 1, ridges), (ridges, len(KNOTS)), outputs)))

    @staticmethod
    def of(decoder: Decoder, ridged: bool = False) -> "Cell":
        """A conditioned layer with an RBF kernel. Needs NumPy leaves."""
        process: Any = decoder.process
        kernel, W, centre = process.kernel, process.whitener[0], decoder.Z.mean(axis=0)
        V = process.root[np.bincount(process.pattern).argmax()].T @ W
        blank = Cell.blank(len(centre), len(process.pattern), len(W), ridged)
        return replace(
            blank,
            centre=centre,
            log_scale=-np.log(kernel.lengthscale),
            Z=(decoder.Z - centre) / kernel.lengthscale,
            coefficients=kernel.variance * process.coefficients,
            noise=blank.noise + decoder.likelihood.variance + kernel.variance,
            change=kernel.variance**2 * (V.T @ V - W.T @ W),
        )


@register
class Recurrent(System):
    """The state is each hidden layer's window. `u` is the window of inputs."""

    hidden: tuple[Cell, ...]
    output: Cell

    @property
    def shocks(self) -> int:
        return len(self.hidden) * self.hidden[0].noise.shape[-1]

    def step(self, state: Array, u: Array, shock: Array) -> tuple[Array, Array, Array]:
        depth, windows = len(self.hidden), [u]
        for cell, own, luck in zip(
            self.hidden, state.reshape(depth, -1), shock.reshape(depth, -1), strict=True
        ):
            mean, variance = cell(jnp.concatenate([own, windows[-1]]))
            windows.append(pushed(own, mean + jnp.sqrt(variance) * luck))
        return jnp.concatenate(windows[1:]), *self.output(windows[-1])
