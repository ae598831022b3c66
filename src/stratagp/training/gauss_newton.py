"""Least squares under Gaussian priors, by Levenberg and Marquardt's damped Gauss-Newton steps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, block_diag, cho_factor, cho_solve

from stratagp.training.progress import Progress


class Block(NamedTuple):
    """A Gaussian prior on some entries of the vector. Entries in no block stay as they are."""

    place: np.ndarray
    mean: np.ndarray
    shape: np.ndarray  # the precision is strength × shape
    strength: float
    adapts: bool = False  # whether the evidence sets the strength


class Expansion(NamedTuple):
    """Around one point: −2 ln likelihood, half its slope and curvature, and its value elsewhere."""

    value: float
    slope: np.ndarray
    curvature: np.ndarray
    at: Callable[[np.ndarray], float]


def _precision(blocks: Sequence[Block]) -> np.ndarray:
    return block_diag(*(block.strength * block.shape for block in blocks))


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    return cho_solve(cho_factor(matrix, check_finite=False), right, check_finite=False)


def _adapted(blocks: Sequence[Block], curvature: np.ndarray, x: np.ndarray) -> list[Block]:
    """MacKay's update: the number of well-determined directions over the block's square size."""
    covariance = _solve(curvature + _precision(blocks), np.eye(len(curvature)))
    found, end = [], 0
    for block in blocks:
        own, end = slice(end, end + len(block.place)), end + len(block.place)
        if block.adapts:
            old, offset = block.strength, x[block.place] - block.mean
            determined = len(offset) - old * np.sum(block.shape * covariance[own, own])
            new = (determined + 0.1) / (offset @ block.shape @ offset + 1e-12)
            block = block._replace(strength=float(np.clip(new, old / 5, old * 5)))
        found.append(block)
    return found


def gauss_newton(
    expand: Callable[[np.ndarray], Expansion],
    x: np.ndarray,
    blocks: Sequence[Block],
    max_steps: int,
    progress: Progress,
) -> tuple[np.ndarray, Sequence[Block]]:
    """The most probable vector near `x`, and the priors with their strengths adapted."""
    free, mean = (np.concatenate(each) for each in list(zip(*blocks, strict=True))[:2])
    damping = 1e-2
    try:
        for step in range(max_steps * (not progress.interrupted)):
            here = expand(x)
            curvature = here.curvature[np.ix_(free, free)]
            if not np.isfinite(curvature).all():
                break
            if step % 4 == 3:
                blocks = _adapted(blocks, curvature, x)
            prior, offset = _precision(blocks), x[free] - mean
            slope, value = here.slope[free] + prior @ offset, here.value + offset @ prior @ offset
            # Damping in the prior's metric makes a short step one that the prior finds small.
            metric = prior + np.diag(1e-6 * np.diag(curvature))
            for _ in range(8):
                tried = x.copy()
                tried[free] -= _solve(curvature + prior + damping * metric, slope)
                gain = value - here.at(tried) - (tried[free] - mean) @ prior @ (tried[free] - mean)
                if gain > 0:
                    x, damping = tried, max(damping / 3, 1e-3)
                    break
                damping = max(5 * damping, 1.0)
            progress.update(step + 1)
            if not gain > 0.05 * (step > 3):
                break
    except LinAlgError:
        pass  # The last point that was accepted stands.
    except KeyboardInterrupt:
        progress.interrupted = True
    return x, blocks
