"""Regression on a few accurate runs and many rough ones."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stratagp.data import output_of
from stratagp.estimators.arguments import as_table
from stratagp.estimators.copies import merge_rows
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.fitting.fidelity import METHODS, allowing_for_estimates
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.regressor import Regressor
from stratagp.kernels import Blend, Kernel
from stratagp.likelihoods import Gaussian, Likelihood
from stratagp.means import Constant
from stratagp.models import DeepPosterior
from stratagp.models.deep.multi_fidelity import chained
from stratagp.registry import register
from stratagp.tables import cells
from stratagp.tables.names import find_columns, listed
from stratagp.training import Progress

MAX_LEVELS = 20


def _joined(parts: Any) -> Any:
    if all(isinstance(part, pd.DataFrame | pd.Series) for part in parts):
        if len({frozenset(getattr(part, "columns", ())) for part in parts}) > 1:
            raise ValueError("the levels' tables have different columns")
        return pd.concat(parts)
    if len({np.shape(part)[1:] for part in parts}) > 1:
        raise ValueError(f"the levels have different columns: {[np.shape(each) for each in parts]}")
    return np.concatenate(parts)


def _read_levels(fidelity: Any) -> tuple[np.ndarray, np.ndarray]:
    """The labels from lowest to highest, and each row's position among them."""
    given = pd.Series(fidelity.to_pandas() if hasattr(fidelity, "to_pandas") else fidelity)
    given = given.rename(given.name or "fidelity")
    if not (isinstance(given.dtype, pd.CategoricalDtype) and given.cat.ordered):
        advice = " (a fidelity is a number that grows with accuracy, or an ordered category)"
        numbers = cells.numbers(given.astype(object).infer_objects(), advice=advice)[0]
        given = pd.Series(numbers, given.index, name=given.name).convert_dtypes()
    if given.isna().any():
        cells.refuse(given, given.isna(), "is missing; every row needs its fidelity")
    positions, labels = pd.factorize(given, sort=True)
    if not 2 <= len(labels) <= MAX_LEVELS:
        raise ValueError(f"fidelity must have from 2 to {MAX_LEVELS} levels, not {len(labels)}")
    return np.array(labels.tolist(), object), positions


@register
class MultiFidelityRegressor(Regressor):
    """Predicts the most accurate level of a simulator or an instrument, helped by the others.

    Args:
        method: "linear", where a level is a multiple of the one below plus a GP; "nonlinear", where
            it is a GP of the inputs and the level below; "deep", which trains all such levels
            together; or "auto" for the first two, of which the evidence picks one.
        kernel: Over the inputs, as the pattern for every level. Default: `kernels.Blend`.
        n_inducing: Inducing points. Default: none up to 5,000 rows, and 128 a level for "deep".
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds subsets, inducing points and minibatches.
    """

    choices: ClassVar = {"method": tuple(METHODS)}

    def __init__(
        self,
        method: str = "auto",
        *,
        kernel: Kernel | None = None,
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.kernel = kernel
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def _part(self, name: str) -> Any:
        return Blend() if name == "kernel" and self.kernel is None else super()._part(name)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        fidelity: Any = None,
        *,
        sample_weight: Any = None,
        noise_variance: Any = None,
    ) -> Self:
        """Learn from lists with the X and y of each level, lowest first, or from one table.

        Args:
            fidelity: With one table, each row's level or the name of its column: numbers that grow
                with accuracy, or an ordered category.
        """
        if isinstance(fidelity, str):
            X = pd.DataFrame(as_table(X))
            (at,) = find_columns([fidelity], list(map(str, X.columns)))
            X, fidelity = X.drop(columns=X.columns[at]), X.iloc[:, at]
        elif fidelity is None:
            if not all(isinstance(each, list | tuple) for each in (X, y)) or np.ndim(y[0]) == 0:
                raise ValueError("give `fidelity`, or lists with the X and y of each level")
            if (rows := list(map(len, X))) != list(map(len, y)):
                raise ValueError(f"the levels have {rows} rows of X, but {list(map(len, y))} of y")
            X, y = _joined([as_table(each) for each in X]), _joined(y)
            fidelity = np.repeat(range(len(rows)), rows)
        labels, levels = _read_levels(fidelity)
        if len(levels) != len(X):
            raise ValueError(f"X has {len(X)} rows, but fidelity has {len(levels)}")
        return self._fit(X, y, sample_weight, noise_variance, labels=labels, levels=levels)

    def _fit_targets(
        self,
        encoder: Encoder,
        codes: np.ndarray,
        likelihood: Likelihood,
        seed: int,
        progress: Progress,
        *columns: np.ndarray,
        errors: np.ndarray | None = None,
        **more: Any,
    ) -> tuple[Fit, ...]:
        X = np.column_stack([encoder.inputs(codes), more["levels"]])
        labels = more["labels"]
        ladders = []
        for y, weights, noise in zip(*(each.T for each in columns), strict=True):
            rows = merge_rows(X, y, weights, noise)
            counts = np.bincount(output_of(rows.learning.X), minlength=len(labels))
            if counts.min() < 2:
                raise ValueError(
                    f"level {labels[counts.argmin()]!r} needs at least 2 rows with a target"
                )
            parts = self._part("kernel"), Constant(), likelihood
            limits = self.n_inducing, self.max_iter
            ladder = METHODS[self.method](
                Problem(rows, *parts, encoder.positions, *limits, seed, progress)
            )
            fit = allowing_for_estimates(ladder.fit, rows.learning)
            ladders.append(
                ladder._replace(fit=replace(fit, missing_targets=int(np.isnan(y).sum())))
            )
        self.levels_, self.noise_variances_ = labels, np.array([each.noises for each in ladders])
        return tuple(each.fit for each in ladders)

    def at_level(self, level: Any) -> Self:
        """The same model, predicting one of `levels_`."""
        check_is_fitted(self)
        if level not in (labels := self.levels_.tolist()):
            raise ValueError(f"there is no level {level!r}; the levels are {listed(labels)}")
        at, view = labels.index(level), copy.copy(self)

        def lowered(fit: Any, noises: np.ndarray) -> Fit:
            noise, top = Gaussian(noises[at]), fit.posterior
            if isinstance(top, DeepPosterior):
                return replace(fit, posterior=chained(noise, top.layers[: at + 1]))
            if at < top.output:  # Only the top level's spread was widened.
                top = replace(top, process=top.process.widened(1 / top.process.scale))
            return replace(fit, posterior=replace(top, likelihood=noise, output=at))

        view.fits_ = tuple(map(lowered, self.fits_, self.noise_variances_))
        view.levels_ = self.levels_[: at + 1]
        return view
