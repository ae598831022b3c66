"""The last step for a member of the ensemble: its output layer, its disturbance, its outliers."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from stratagp.estimators.dynamics.linear import autocovariance, ridge
from stratagp.estimators.dynamics.records import Records
from stratagp.estimators.dynamics.refining import Candidate, Trial
from stratagp.estimators.dynamics.starts import gram
from stratagp.estimators.dynamics.weighing import Ensemble
from stratagp.models.dynamics.recurrent import Cell, Recurrent
from stratagp.numerics.scope import compiled

_GROSS = 3.5  # robust standard deviations
_WHITE = 0.002  # the share of the disturbance that is left as white noise


@compiled
def _at_rows(cell: Cell, Z: Any) -> tuple[Any, Any]:
    return jax.vmap(lambda z: (cell.features(z), cell(z)[0]))(Z)


def _scale(errors: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, read off the smaller errors, which outliers leave alone."""
    sizes = np.ma.masked_invalid(np.abs(errors))
    scale = np.ma.median(sizes, axis=0).filled(1.0) / 0.6745
    for _ in range(5):
        scale = np.sqrt(np.ma.masked_where(sizes > _GROSS * scale, sizes**2).mean(axis=0).filled(0))
    return np.maximum(scale, 1e-6)


def _without_outliers(errors: np.ndarray) -> np.ndarray:
    return np.where(np.abs(errors) > _GROSS * _scale(errors), np.nan, errors)


def _windows(candidate: Candidate) -> np.ndarray:
    """What the output layer saw at each step, but for a record's last: the next step's past."""
    return np.roll(candidate.states[:, -len(candidate.system.output.centre) :], -1, axis=0)


def _for_all_outputs(
    candidate: Candidate, records: Records, directions: np.ndarray
) -> tuple[Cell, np.ndarray]:
    """An output layer for every column, where only their components were trained on; its errors."""
    cell, z = candidate.system.output, _windows(candidate)
    whitener = np.linalg.inv(np.linalg.cholesky(gram(cell)))
    F = np.hstack([z, np.asarray(_at_rows(cell, z)[0]) @ whitener.T])
    known = records.seen & (np.roll(records.age, -1) > 0)[:, None]
    pairs = zip(records.y.T, known.T, strict=True)
    weights = np.column_stack([ridge(F[rows], y[rows], 1 / rows.sum()) for y, rows in pairs])
    slope, curved, level = np.split(weights, [z.shape[1], -1])
    blank = Cell.blank(z.shape[1], len(directions), len(cell.Z), False)
    cell = replace(blank, centre=cell.centre, log_scale=cell.log_scale, Z=cell.Z)
    cell = replace(cell, affine=np.vstack([slope, level]), coefficients=whitener.T @ curved)
    return cell, np.where(known, records.y - F @ weights[:-1] - level, np.nan)


def finished(
    candidate: Candidate, held_out: Trial, records: Records, directions: np.ndarray, robust: bool
) -> tuple[Recurrent, np.ndarray]:
    """The system, and the autocovariances of the disturbance on its outputs.

    That is what the training errors show, plus what held-out errors have beyond their claim.
    """
    clean = _without_outliers if robust else np.asarray
    count, errors, cell = (
        5 if len(directions) <= 4 else 2,
        clean(held_out.errors),
        candidate.system.output,
    )
    unseen = autocovariance(errors, count)
    claimed = np.ma.masked_array(np.minimum(held_out.variances, 4 * unseen[0]), np.isnan(errors))
    beyond = 1 - claimed.mean(axis=0).filled(0) / np.maximum(unseen[0], 1e-300)
    found = autocovariance(clean(candidate.errors), count) + unseen * beyond.clip(0)
    found = found @ directions.T**2
    if len(directions) > directions.shape[1]:
        cell, left = _for_all_outputs(candidate, records, directions)
        found += autocovariance(clean(left), count)
    found[0] = found[0] * (1 + 1e-6) + 1e-12
    # Away from its inducing points the output GP returns to its prior, unless that would show
    # within the training record too.
    features, inverse = (
        np.asarray(_at_rows(cell, _windows(candidate)[:4096])[0]),
        np.linalg.inv(gram(cell)),
    )
    novelty = np.mean(1 - np.sum(features @ inverse * features, axis=1))
    prior = float(np.mean(cell.coefficients * (gram(cell) @ cell.coefficients)))
    prior = min(prior, 0.1 * found[0].min() / max(novelty, 1e-6))
    cell = replace(cell, noise=_WHITE * found[0] + prior, change=-prior * inverse)
    return Recurrent(candidate.noisy.hidden, cell), found


def outliers_of(ensemble: Ensemble, records: Records, directions: np.ndarray) -> np.ndarray:
    """Marks the training outputs that the members, together, miss by far more than the rest."""
    reduced = len(directions) > directions.shape[1]
    each = [
        _for_all_outputs(c, records, directions)[1] if reduced else c.errors
        for c in ensemble.candidates
    ]
    errors = np.median(np.repeat(each, ensemble.counts, axis=0), axis=0)
    return np.abs(errors) > _GROSS * _scale(errors)
