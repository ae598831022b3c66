"""Training rows as landmarks in the latent space."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.metrics import euclidean_distances

from stratagp.models.latent.gplvm import Latents
from stratagp.numerics.chunks import map_rows
from stratagp.registry import register

ANCHORS = 2048
# How much a jump and a misfit cost, each in its usual size. No one pair suits all sequences.
_CHAINS = {1.0: (1.0, 3.0), 2.0: (0.5, 1.0)}


@register
@dataclass(frozen=True)
class Anchors:
    """The search for a new row's belief starts from theirs. Frames are in order of time."""

    latents: Latents
    decoded: np.ndarray
    precision: np.ndarray  # of each column

    def misfits(self, Y: np.ndarray) -> np.ndarray:
        """(rows, anchors): squared distances over the known cells, in noise variances."""
        r, Y = ~np.isnan(Y) * self.precision, np.nan_to_num(Y)
        own = np.sum(r * Y**2, axis=1, keepdims=True)
        return own - 2 * (r * Y) @ self.decoded.T + r @ self.decoded.T**2

    def nearest(self, Y: np.ndarray, count: int) -> np.ndarray:
        count = min(count, len(self.decoded))

        def chunk(Y: np.ndarray) -> np.ndarray:
            return np.argpartition(self.misfits(Y), count - 1, axis=1)[:, :count]

        return map_rows(chunk, Y, numbers_a_row=256).astype(int)

    def chain(self, Y: np.ndarray) -> np.ndarray:
        """(frames, anchors): where consecutive frames probably lie, by a hidden Markov chain.

        A frame is near its anchor, and the next frame's anchor is near that one or its successor.
        """
        misfits = self.misfits(Y)
        misfits /= np.median(misfits.min(axis=1)).clip(0) + 1e-9
        jumps = euclidean_distances(self.decoded * np.sqrt(self.precision))
        jumps = np.minimum(jumps, np.roll(jumps, -1, axis=0)) / (
            np.median(np.diag(jumps, 1)) + 1e-9
        )
        total = np.zeros(misfits.shape)
        for jump, costs in _CHAINS.items():
            seen = softmax(-misfits[:, None] * np.array(costs)[:, None], axis=2)
            total += _smoothed(softmax(-jump * jumps, axis=1), seen).sum(axis=1)
        return total / total.sum(axis=1, keepdims=True)


def _smoothed(moves: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The forward-backward algorithm for likelihoods of shape (frames, chains, states)."""

    def shares(values: np.ndarray) -> np.ndarray:
        return values / values.sum(axis=-1, keepdims=True)

    forward, backward = seen.copy(), np.ones(seen.shape)
    for at in range(1, len(seen)):  # The small constant lets a chain jump anywhere.
        forward[at] = shares((forward[at - 1] @ moves + 1e-9) * seen[at])
        backward[-1 - at] = shares((backward[-at] * seen[-at]) @ moves.T + 1e-12)
    return shares(forward * backward)
