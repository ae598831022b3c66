"""`GPRegressor.fit` for a table in pieces: columns and parameters from a sample, then all rows."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from stratagp.estimators.arguments import read_targets
from stratagp.estimators.copies import merge_rows
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.fitting import large
from stratagp.estimators.fitting.methods import METHODS
from stratagp.estimators.fitting.problem import IN_PIECES, Fit, Problem
from stratagp.estimators.pieces import Sample, sample_of
from stratagp.estimators.supervised import check_targets, per_target, usable_rows
from stratagp.likelihoods import Gaussian, Likelihood
from stratagp.tables import cells
from stratagp.training.shards import Shards, Streamed

SAMPLE_ROWS = 100_000


def numbers_of(table: Any, y: Any, weights: Any, noise: Any) -> tuple[Any, ...]:
    """The table, its targets, and weights and known noise that may still be cells of text."""

    def read(given: Any) -> Any:
        return cells.numbers(given)[0] if hasattr(given, "iloc") and given.ndim == 1 else given

    return table, y, read(weights), read(noise)


def _encoded(_: int, piece: Any, encoder: Encoder, likelihood: Likelihood) -> Any:
    if not piece:
        return ()
    table, y, weights, noise = numbers_of(*piece)
    values, names = read_targets(y)
    Y = values.reshape(len(values), -1)
    weights = per_target("sample_weight", weights, Y.shape, 1.0)
    check_targets(table, np.where(weights > 0, Y, np.nan), names, likelihood)
    noise = per_target("noise_variance", noise, Y.shape, 0.0)
    return encoder.codes(table, "the model"), Y, weights, noise


def obstacle(model: Any) -> str | None:
    """Why these settings need the whole table in memory, if they do."""
    if model.method not in ("auto", *large.METHODS) or model.n_neighbours:
        return f"a table in pieces needs one of the methods {list(large.METHODS)}"
    if not model._part("likelihood").conjugate or model.hyperparameters != "evidence":
        return "a table in pieces needs Gaussian or warped noise, and hyperparameters='evidence'"
    return None


def _fit_all(model: Any, shards: Shards, sample: Sample, job: Any) -> None:
    table, Y, weights, noise, names, shape = model._read_rows(*numbers_of(*sample.parts))
    likelihood: Gaussian = model._part("likelihood")
    usable = usable_rows(Y, weights, names)
    model._refuse_noise_under_a_link(likelihood, noise)
    encoder, codes = Encoder.learn(table, usable, model.kernel is None)
    encoder = encoder.knowing(codes[usable])
    pieces, inputs = shards.map(_encoded, encoder, likelihood), encoder.inputs(codes)
    census = pieces.total(large.census_of, encoder, combine=large.Census.plus)
    method = "sparse" if model.method == "auto" else model.method
    reason = f"{IN_PIECES}: {census.pieces:,}"

    def fit(seed: int, progress: Any, at: int) -> Fit:
        rows = merge_rows(inputs, Y[:, at], weights[:, at], noise[:, at])
        unit = rows.conditioning.weights.sum() / weights[rows.origin >= 0, at].sum()
        kernel, mean = model._part("kernel"), model._part("mean")
        parts = kernel, mean, likelihood.settled(census.lowest[at])
        limits = model.n_inducing, model.max_iter
        problem = Problem(rows, *parts, encoder.positions, *limits, seed, progress)
        beyond = large.AllRows(pieces, census, encoder, at, float(unit), job)
        problem = replace(problem, beyond=beyond, box=encoder.inputs(census.ends))
        found = METHODS[method](problem, reason)
        return replace(found, missing_targets=int(census.missing[at]))

    with model._training() as scope:
        fits = tuple(map(functools.partial(fit, *scope), range(len(names))))
    # Where the sample had one value the model knows no other, so those stay outside its range.
    varied = np.array([column.low < column.high for column in encoder.used])
    model.encoder_ = encoder.covering(np.where(varied, census.ends, np.nan))
    model.fits_, model.codes_ = fits, None
    model.target_names_, model.target_shape_ = names, shape


def fit_in_pieces(model: Any, shards: Shards, job: Any) -> Sample:
    """Fit a `GPRegressor`. A file that the sample covers is fitted like any table."""
    model._check_settings()
    if hindrance := obstacle(model):
        raise ValueError(hindrance)
    sample = sample_of(shards, SAMPLE_ROWS, model._seed())
    if isinstance(shards, Streamed) and sample.rows == len(sample.keys):
        model.fit(*numbers_of(*sample.parts))
    else:
        _fit_all(model, shards, sample, job)
    return sample
