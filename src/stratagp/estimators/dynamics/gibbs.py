"""Particle Gibbs for the GP state-space model: draw the states, then all else given the states."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from scipy.linalg import cho_factor, solve_triangular
from scipy.stats import invwishart

from stratagp import kernels, likelihoods, means
from stratagp.data import Data
from stratagp.estimators.dynamics.linear import moments_of, ridge
from stratagp.estimators.dynamics.records import Records
from stratagp.layers import HilbertBasis
from stratagp.models import ExactGP, Model
from stratagp.models.dynamics.state_space import BasisFunction, BasisSystem, draw_path
from stratagp.numerics.kalman import Moments
from stratagp.numerics.scope import compiled, one_blas_thread
from stratagp.parameters import unwrap
from stratagp.training import FitError, Progress, quasi_newton

_AFFINE = 4.0  # the prior variance of a slope or an offset
_FLOOR = 1e-4  # the scale of the priors on the noise variances


@compiled
def _features(function: BasisFunction, Z: Any) -> Any:
    return jax.vmap(function.features)(Z)


@dataclass(frozen=True)
class Regression:
    """One of the two functions, with the logs of its kernel's lengthscales and variance."""

    function: BasisFunction
    logs: np.ndarray
    first: np.ndarray  # where the logs started, which is the centre of their prior

    @staticmethod
    def start(
        Z: np.ndarray, T: np.ndarray, count: int, rng: np.random.Generator, progress: Progress
    ) -> "Regression":
        """An exact GP on some of what the affine part leaves sets the kernel, and so the basis."""
        affine, rows = ridge(Z, T, 1e-4), np.sort(rng.permutation(len(Z))[:256])
        data = Data.of(Z[rows], (T - Z @ affine[:-1] - affine[-1])[rows]).padded(256)
        model = ExactGP(kernels.Matern52(), means.Zero(), likelihoods.Gaussian()).initialise(data)
        kernel: Any = unwrap(
            quasi_newton(Model.loss, model, data, tolerance=1e-3, progress=progress).parameters
        ).kernel
        lengthscale = kernel.lengthscale.clip(np.ptp(Z, axis=0) / 25 + 1e-3, 1e3)
        basis, logs = (
            HilbertBasis.around(Z, lengthscale, count),
            np.log([*lengthscale, kernel.variance + 1e-6]),
        )
        weights = np.pad(affine, ((0, len(basis.orders)), (0, 0)))
        return Regression(BasisFunction(basis, weights), logs, logs)

    def _scales(self, logs: np.ndarray) -> np.ndarray:
        assert self.function.basis
        variances = self.function.basis.variances(np.exp(logs[:-1]), np.exp(logs[-1]))
        return np.sqrt(np.append(np.full(len(logs), _AFFINE), variances))

    def drawn(
        self, sums: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator
    ) -> "Regression":
        """The kernel by Metropolis with the weights integrated out, and then the weights.

        `sums` are ΦᵀΦ and Φᵀt of each independent target, both over its noise variance.
        """

        def factorised(logs: np.ndarray) -> tuple[float, list[Any]]:
            # In units of the prior, since high frequencies have variances that underflow.
            scales, value, parts = self._scales(logs), -np.sum((logs - self.first) ** 2) / 2, []
            for gram, moment in sums:
                root = cho_factor(scales[:, None] * gram * scales + np.eye(len(scales)))[0]
                parts.append((root, white := solve_triangular(root, scales * moment, "T")))
                value += white @ white / 2 - np.sum(np.log(np.diag(root)))
            return value, parts

        logs, (value, parts) = self.logs, factorised(self.logs)
        for at in rng.integers(len(logs), size=2):
            tried = logs + 0.2 * rng.normal() * (np.arange(len(logs)) == at) * (
                1 + (at == len(logs) - 1)
            )
            if (found := factorised(tried))[0] - value > -rng.exponential():
                logs, (value, parts) = tried, found
        weights = [
            solve_triangular(root, white + rng.normal(size=len(white))) for root, white in parts
        ]
        function = replace(self.function, weights=np.transpose(self._scales(logs) * weights))
        return replace(self, function=function, logs=logs)


class Chain:
    """With `learned` false the outputs are the first states, and g stays as it is."""

    def __init__(
        self,
        records: Records,
        path: np.ndarray,
        learned: bool,
        count: int,
        seed: int,
        progress: Progress,
    ) -> None:
        self.records, self.path, self.rng = records, path, np.random.default_rng(seed)
        self.u, self.moving = records.inputs(1), records.age > 0
        mean, covariance = moments_of(path)
        self.start = Moments(mean, covariance + 1e-2 * np.eye(len(mean)))
        self.f, self.g = Regression.start(*self._transitions(), count, self.rng, progress), None
        seen, outputs = np.hstack([path, records.u]), records.y.shape[1]
        g = BasisFunction(None, np.eye(seen.shape[1] + 1, outputs))
        if learned:
            self.g = Regression.start(seen, records.filled(), count // 2, self.rng, progress)
            g = self.g.function
        Z, T = self._transitions()
        left = np.var(
            T - np.asarray(_features(self.f.function, Z)) @ self.f.function.weights, axis=0
        )
        # Noise that starts too low would pin the states, and take very long to grow.
        self.Q, self.noise = np.diag(left / 4 + _FLOOR), np.full(outputs, left.min() / 4 + _FLOOR)
        self.output, self.slope = g, g.weights[: path.shape[1]].T

    def _transitions(self) -> tuple[np.ndarray, np.ndarray]:
        before = np.hstack([np.roll(self.path, 1, axis=0), self.u])
        return before[self.moving], self.path[self.moving]

    def draw_transition(self, noise_too: bool) -> None:
        Z, T = self._transitions()
        F, (variances, axes) = np.asarray(_features(self.f.function, Z)), np.linalg.eigh(self.Q)
        # Along Q's axes the targets are independent, and the prior is the same along any.
        gram, moments = F.T @ F, (T @ axes).T @ F
        found = self.f.drawn(
            [(gram / v, m / v) for m, v in zip(moments, variances, strict=True)], self.rng
        )
        self.f = replace(
            found, function=replace(found.function, weights=found.function.weights @ axes.T)
        )
        if noise_too:
            left, size = T - F @ self.f.function.weights, len(axes)
            scatter = left.T @ left + _FLOOR * np.eye(size)
            self.Q = np.atleast_2d(
                invwishart.rvs(size + 1 + len(T), scatter, random_state=self.rng)
            )

    def draw_observation(self, noise_too: bool) -> None:
        Z, seen = np.hstack([self.path, self.records.u]), self.records.seen
        F, y = np.asarray(_features(self.output, Z)), np.nan_to_num(self.records.y)
        if self.g:
            each = zip(seen.T, y.T, self.noise, strict=True)
            self.g = self.g.drawn([(F[ok].T @ F[ok] / v, t @ F / v) for ok, t, v in each], self.rng)
            self.output = self.g.function
            self.slope = ridge(Z, F @ self.output.weights)[: self.path.shape[1]].T
        if noise_too:
            squares = np.sum(seen * (y - F @ self.output.weights) ** 2, axis=0)
            self.noise = (squares + _FLOOR) / self.rng.chisquare(2 + seen.sum(axis=0))

    @property
    def system(self) -> BasisSystem:
        root = np.linalg.cholesky(self.Q)
        return BasisSystem(self.f.function, self.output, root, self.noise, self.records.u.shape[1])

    def draw_path(self, particles: int) -> None:
        key, steps = (
            jax.random.key(self.rng.integers(2**31)),
            (self.u, self.records.y, ~self.moving),
        )
        self.path = np.asarray(
            draw_path(particles, self.system, self.start, self.slope, key, self.path, *steps)
        )
        if not np.isfinite(self.path).all():
            raise FitError("the sampled states are not finite; check the record for huge values")

    def run(
        self, sweeps: int, particles: int, kept: int, progress: Progress
    ) -> list[tuple[BasisSystem, np.ndarray]]:
        """Evenly spaced draws of the system and the path, from the second half of the sweeps."""
        progress.stage, draws = "Sampling", []
        wanted = np.linspace(sweeps // 2, sweeps - 1, kept).round()
        with one_blas_thread:
            try:
                for sweep in range(sweeps):
                    # The first path is an estimate, with less noise in it than a draw would have.
                    self.draw_transition(sweep > 2)
                    self.draw_observation(sweep > 2)
                    draws += [(self.system, self.path)] * int(np.sum(wanted == sweep))
                    if progress.interrupted:
                        break
                    self.draw_path(particles)
                    progress.update(sweep + 1)
            except KeyboardInterrupt:
                progress.interrupted = True
        draws = draws or [(self.system, self.path)]
        return [draws[at % len(draws)] for at in range(kept)]
