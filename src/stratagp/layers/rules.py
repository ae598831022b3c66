"""Rules: how a Gaussian input passes through a kernel."""

import abc
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.kernels import Kernel
from stratagp.layers.psi import ClosedPsi, Normals, Psi, PsiAtPoints, has_closed_form
from stratagp.numerics.quadrature import hermite_rule, normal_points
from stratagp.registry import register

MAX_POINTS = 4096


class Rule(eqx.Module):
    family: ClassVar[str] = "rule"

    @abc.abstractmethod
    def expect(self, kernel: Kernel, Z: Array, x: Normals) -> Psi:
        """The expectations of an unwrapped kernel. Call it inside a `formula` or `precision()`."""

    def evaluations(self, width: int) -> int:
        """Points at which the kernel is evaluated, for an input with this many columns."""
        return 1


@register
class Analytic(Rule):
    """Exact, for RBF, linear, constant and white kernels and their sums."""

    def expect(self, kernel: Kernel, Z: Array, x: Normals) -> Psi:
        if not has_closed_form(kernel):
            raise ValueError(
                "the analytic rule takes sums of RBF, Linear, Constant and White kernels, not "
                f"{' + '.join(term.name for term in kernel.terms)}; use rule='auto'"
            )
        return ClosedPsi(kernel, Z, x)


class PointRule(Rule):
    """An average over fixed points, for any kernel."""

    @abc.abstractmethod
    def points(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Points and weights that stand for N(0, I)."""

    def evaluations(self, width: int) -> int:
        return len(self.points(width)[1])

    def expect(self, kernel: Kernel, Z: Array, x: Normals) -> Psi:
        points, weights = self.points(Z.shape[1])
        std = jnp.sqrt(jnp.maximum(x.variance, 1e-300))
        return PsiAtPoints(kernel, Z, x.mean[:, None] + std[:, None] * points, weights)


@register
class AtMean(PointRule):
    """Ignores the variance: for inputs that are point estimates."""

    def points(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((1, width)), np.ones(1)


@register
class Unscented(PointRule):
    """Two points on each axis, √width standard deviations out. Exact to degree 3."""

    def points(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        axes = np.sqrt(width) * np.eye(width)
        return np.vstack([axes, -axes]), np.full(2 * width, 1 / (2 * width))


@register
class GaussHermite(PointRule):
    """A grid with `nodes` along each axis. Exact to degree 2 · nodes − 1."""

    nodes: int = eqx.field(default=2, static=True)

    def points(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        if self.nodes < 2 or self.nodes**width > MAX_POINTS:
            raise ValueError(
                f"Gauss-Hermite takes 2 nodes or more and up to {MAX_POINTS:,} points, not "
                f"{self.nodes} in each of {width} dimensions; use rule='auto'"
            )
        return hermite_rule(*[self.nodes] * width)


@register
class MonteCarlo(PointRule):
    """Fixed, mirrored quasi-random draws that all rows share. `count` is a power of two."""

    count: int = eqx.field(default=32, static=True)

    def points(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        if self.count not in 2 ** np.arange(1, MAX_POINTS.bit_length()):
            raise ValueError(f"count must be a power of two up to {MAX_POINTS:,}, not {self.count}")
        return normal_points(self.count, width), np.full(self.count, 1 / self.count)


BY_NAME = {
    "analytic": Analytic,
    "unscented": Unscented,
    "gauss_hermite": GaussHermite,
    "monte_carlo": MonteCarlo,
}


def choose_rule(rule: str | Rule, kernel: Kernel, width: int) -> Rule:
    """The given or named rule; for "auto" the analytic one if it exists, else the most accurate."""
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, str) and rule in BY_NAME:
        return BY_NAME[rule]()
    if rule != "auto":
        raise ValueError(f"rule must be a Rule or one of {['auto', *BY_NAME]}, not {rule!r}")
    if has_closed_form(kernel):
        return Analytic()
    if width <= 3:
        return GaussHermite((8, 4, 3)[width - 1])
    return MonteCarlo() if width <= 8 else Unscented()
