"""Anchors and ranges as the user gives them, and the log posterior of a position."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.applications.ranging.likelihood import RangeErrors
from stratagp.estimators.coordinates import as_numbers

MAX_ANCHORS = 1000


def read_scene(anchors: Any, ranges: Any) -> tuple[np.ndarray, np.ndarray]:
    """Anchors as (anchors, dimensions), and ranges with a last axis over them."""
    anchors, ranges = as_numbers(anchors), as_numbers(ranges)
    if anchors.ndim != 2 or anchors.shape[1] not in (2, 3) or np.isnan(anchors).any():
        raise ValueError(
            "anchors need a row each, of 2 or 3 coordinates with none missing; "
            f"got shape {anchors.shape}"
        )
    if len(anchors) > MAX_ANCHORS:
        raise ValueError(f"{len(anchors):,} anchors are more than the limit of {MAX_ANCHORS:,}")
    if ranges.shape[-1] != len(anchors):
        raise ValueError(f"there are {len(anchors)} anchors, but ranges has shape {ranges.shape}")
    if np.any(ranges <= 0):
        raise ValueError(
            f"a range is {np.nanmin(ranges):g}, not above 0; give NaN for a missing one"
        )
    if np.isnan(ranges).all():
        raise ValueError("every range is missing")
    return anchors, ranges


class Scene(NamedTuple):
    """One fix, or with a first axis on `ranges`, `seen`, `repeats` and `prior_std`, many."""

    anchors: Any
    errors: RangeErrors
    prior_mean: Any
    prior_std: Any
    ranges: Any  # a missing one is 1
    seen: Any
    repeats: Any  # how many of the ranges go to each one's anchor

    @staticmethod
    def of(anchors: np.ndarray, ranges: np.ndarray, errors: RangeErrors, prior: Any) -> "Scene":
        seen, centre = ~np.isnan(ranges), anchors.mean(axis=0)
        if prior is None:
            reach = np.linalg.norm(anchors - centre, axis=1).max() + np.nan_to_num(ranges).max(
                axis=1
            )
            prior = centre, np.where(reach > 0, reach, np.nanmax(ranges))[:, None]
        std = np.broadcast_to(prior[1], (len(ranges), anchors.shape[1]))
        repeats = seen.astype(float) @ np.all(anchors[:, None] == anchors, axis=2)
        return Scene(anchors, errors, prior[0], std, np.where(seen, ranges, 1.0), seen, repeats)

    def with_rows(self, *rows: Any) -> "Scene":
        return Scene(*self[:3], *rows)

    @property
    def rows(self) -> tuple[Any, ...]:
        return self[3:]

    def terms(self, distances: Array, slack: Any = 0.0) -> Array:
        """`log_probs`. Ranges to one anchor share its error, so each bears that many times it."""
        errors = replace(self.errors, anchor_std=self.errors.anchor_std * jnp.sqrt(self.repeats))
        return errors.log_probs(self.ranges, distances, self.anchors.shape[1], slack)

    def distances(self, position: Array) -> Array:
        return jnp.sqrt(jnp.sum((position - self.anchors) ** 2, axis=1) + 1e-300)

    def log_posterior(self, position: Array, slack: Any = 0.0) -> Array:
        """Up to a constant. With `slack`, about the most that it reaches within that distance."""
        fits = jax.nn.logsumexp(self.terms(self.distances(position), slack), axis=0)
        away = jnp.maximum(jnp.abs(position - self.prior_mean) - slack, 0) / self.prior_std
        return jnp.sum(self.seen * fits) - jnp.sum(away**2) / 2
