"""Where a latent model starts: linear components, and a kernel that keeps their distances."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from stratagp.estimators.latent.timeline import Timeline
from stratagp.kernels import RBF, Kernel, Stationary
from stratagp.layers import InducingPoints, Mapping, Normals
from stratagp.layers.rules import AtMean, Rule, choose_rule
from stratagp.likelihoods import Gaussian
from stratagp.parameters import Parameter, unwrap
from stratagp.parts import Scales
from stratagp.training import Progress

NOISE_FLOOR = 1e-5  # of a standardised column


@dataclass(frozen=True)
class LatentProblem:
    """Standardised views with NaN in their gaps, and the user's settings."""

    views: list[np.ndarray]
    width: int | None
    kernel: Kernel | None
    rule: str | Rule
    bayesian: bool
    n_inducing: int | None
    max_iter: int | None
    seed: int
    progress: Progress
    timeline: Timeline | None = None
    dynamics: Kernel | None = None

    @property
    def ends(self) -> tuple[int, ...]:
        return tuple(itertools.accumulate(view.shape[1] for view in self.views))

    def __len__(self) -> int:
        return len(self.views[0])


def _svd(Y: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    if min(Y.shape) > 4 * count + 100:
        return randomized_svd(Y, count, n_iter=5, random_state=0)
    U, S, V = np.linalg.svd(Y, full_matrices=False)
    # Signs by a rule, so that rounding does not choose between mirror images.
    sign = np.sign(np.sum(U**3, axis=0) + 1e-9)
    return (U * sign)[:, :count], S[:count], (V * sign[:, None])[:count]


def completed(Y: np.ndarray, count: int) -> np.ndarray:
    """With its gaps filled by shrunken principal components."""
    gaps = np.isnan(Y)
    filled = np.where(gaps, 0, Y)
    for _ in range(20 * gaps.any()):
        U, S, V = _svd(filled, min(count + 1, max(2, Y.shape[1] * 2 // 3)))
        filled = np.where(gaps, (U * np.maximum(S - S[-1] ** 2 / np.maximum(S, 1e-9), 0)) @ V, Y)
    return filled


def usual_width(Y: np.ndarray, most: int) -> int:
    """Components that hold nine tenths of the variance: from 10 to `most`, if the data allow."""
    S = _svd(Y, most)[1]
    needed = 1 + np.sum(np.cumsum(S**2) < 0.9 * np.sum(Y**2))
    return int(min(np.clip(needed, 10, most), Y.shape[1], max(1, len(Y) // 2)))


def _shared_first(views: list[np.ndarray], width: int) -> np.ndarray:
    """Directions that views agree on (canonical variates), then each view's own strongest."""
    depth = max(1, min(width, len(views[0]) // 10))
    bases = [
        (U * S / np.hypot(S, 0.1 * S[0] + 1e-9)) for U, S, _ in (_svd(Y, depth) for Y in views)
    ]
    U, S, _ = _svd(np.hstack(bases), width)
    shared = U[:, : min(np.sum(S**2 > 1.5), max(1, width - len(views)))]
    own = [_svd(Y - shared @ (shared.T @ Y), width)[:2] for Y in views]
    strengths = np.hstack([S / np.sqrt(Y.shape[1]) for (_, S), Y in zip(own, views, strict=True)])
    return np.hstack([shared, np.hstack([U for U, _ in own])[:, np.argsort(-strengths)]])


def components(views: list[np.ndarray], width: int, seed: int) -> np.ndarray:
    """Latent values of unit variance. Dimensions that the data cannot fill get a little noise."""
    found = _svd(views[0], width)[0] if len(views) == 1 else _shared_first(views, width)
    X = 0.01 * np.random.default_rng(seed).normal(size=(len(found), width))
    X[:, : found.shape[1]] = found[:, :width] * np.sqrt(len(X))
    return X


def has_lengthscales(kernel: Any) -> bool:
    """Whether each dimension has a learned lengthscale, which lets it be rescaled or dropped."""
    plain = isinstance(kernel, Stationary) and kernel.ard and kernel.columns is None
    return plain and isinstance(kernel.lengthscale, Parameter) and not kernel.lengthscale.fixed


def start_mapping(
    problem: LatentProblem, x: Normals, Y: np.ndarray, reach: float, seed: int
) -> Mapping:
    """A layer from x to the complete view Y, nearly linear and with little noise."""
    X, (rows, width) = x.mean, x.mean.shape
    slopes = np.linalg.solve(X.T @ X + 1e-3 * rows * np.eye(width), X.T @ Y)
    shares = np.sum(slopes**2, axis=1) + 1e-12
    lengthscale = reach / np.sqrt(shares / shares.sum() + 1e-4)
    kernel: Any = problem.kernel or RBF()
    if has_lengthscales(kernel) and kernel.lengthscale.value is None:
        kernel = replace(
            kernel, lengthscale=Parameter(lengthscale, bounds=np.outer([1e-3, 1e4], np.ones(width)))
        )
        if isinstance(kernel.variance, Parameter) and kernel.variance.value is None:
            kernel = replace(kernel, variance=Parameter(1.0, bounds=(1e-6, 100.0)))
    kernel = kernel.initialise(Scales(X, Y, 0.0, 1.0, reach / 1.35))
    usual = 100 if problem.ends[-1] > 32 and rows >= 400 else 50
    count = problem.n_inducing or min(usual, max(2, rows // 2))
    Z = unwrap(InducingPoints.among(X.round(6), count, 1 / lengthscale, seed).Z)
    noise = Parameter(max(0.01, np.mean((Y - X @ slopes) ** 2) / 2), bounds=(NOISE_FLOOR, 10.0))
    rule = choose_rule(problem.rule, kernel, width) if problem.bayesian else AtMean()
    return Mapping(kernel, InducingPoints(Parameter(Z, unit=1.0)), Gaussian(noise), rule)
