"""The sparse variational layer."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from stratagp.kernels import Kernel
from stratagp.kernels.base import Points
from stratagp.layers.inducing import Inducing
from stratagp.layers.process import Outputs, Process
from stratagp.means import Mean, Zero
from stratagp.numerics.linalg import column_quadratics, unwhiten
from stratagp.parameters import Gaussian, Value, formula
from stratagp.registry import register

JITTER = 1e-6


@register
class SparseLayer(eqx.Module):
    """Outputs mean(x) + scale · g_d(x), each g_d a GP whose whitened inducing values follow q."""

    kernel: Kernel
    inducing: Inducing
    q: Gaussian
    mean: Mean = eqx.field(default_factory=Zero)
    scale: Value = 1.0

    @formula
    def marginals(self, X: Points) -> tuple[Outputs, Outputs]:
        """Mean and variance at each row, in the form that is cheapest to differentiate.

        The whitener W is folded into m × m matrices, leaving one product with Kuf. The jitter
        bounds W, which keeps the rounding error of this form under the jitter itself.
        """
        Kuu, Kuf = self.inducing.jittered(self.kernel, JITTER)[0], self.inducing.Kuf(self.kernel, X)
        coefficients, changes = unwhiten(Kuu, self.q.mean, jnp.triu(self.q.root))
        change = jnp.stack([column_quadratics(C, Kuf) for C in changes], axis=1)
        variance = self.scale**2 * jnp.maximum(self.kernel.diagonal(X)[:, None] + change, 1e-300)
        mean = self.mean(X) + self.scale * (coefficients.T @ Kuf).T
        return mean, jnp.broadcast_to(variance, mean.shape)

    @formula
    def kl(self) -> Array:
        return self.q.kl()

    @formula
    def condition(self) -> Process:
        """The layer with Kuu factorised once, for predictions and sampled functions."""
        pattern = tuple(output % len(self.q.root) for output in range(self.q.mean.shape[1]))
        parts = self.kernel, self.mean, self.inducing
        return Process.given(self.q, *parts, JITTER, pattern, self.scale)
