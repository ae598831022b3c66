"""Regression on derivatives and averages of a function, and on fields that meet a constraint."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from stratagp import operators
from stratagp.estimators.coordinates import check_numeric, complete
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.stacked import StackedRegressor, stack_rows
from stratagp.kernels import RBF, Blend, Kernel
from stratagp.kernels.base import Points
from stratagp.likelihoods import Gaussian, Likelihood
from stratagp.models.fields.functionals import NODES, Functionals, Operated, OperatedMean
from stratagp.models.shallow.cokriging import OutputPosterior, PerOutput
from stratagp.numerics.chunks import map_rows
from stratagp.operators import Operator
from stratagp.parts import spread
from stratagp.predictive import Marginals, Predictive
from stratagp.registry import register
from stratagp.training import Progress

_NAMED = {"curl_free": operators.curl, "divergence_free": operators.divergence}
MAX_COLUMNS = 20
_LONGEST = {1: 12, 2: 4, 3: 2}  # lengthscales across a box, by the columns averaged over


class _AtPoints(OutputPosterior):
    """An output with no width to average over."""

    def _rows(self, X: Points, output: Any) -> Array:
        kernel: Any = self.process.kernel
        return super()._rows(jnp.pad(X, [(0, 0), (0, len(kernel.functionals.averaged))]), output)


def _in_days(given: Any) -> Any:
    """Widths with each duration as a number of days, the unit of dates."""
    if isinstance(given, Mapping | pd.DataFrame) and all(isinstance(key, str) for key in given):
        return {name: _in_days(given[name]) for name in given}
    values = np.asarray(given)
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    if values.dtype.kind == "O" and any(isinstance(each, timedelta) for each in values.flat):
        days = [e / timedelta(1) if isinstance(e, timedelta) else e for e in values.flat]
        return np.reshape(days, values.shape)
    return given


def _widths(encoder: Encoder, given: Any, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns to average over, and each row's widths along all columns."""
    given = _in_days(given)
    if given is not None and np.ndim(given) == 1 and codes.shape[1] == 1:
        given = np.asarray(given)[:, None]
    widths = encoder.errors(given, codes, "width")
    widths = np.zeros(codes.shape) if widths is None else widths
    if len(averaged := np.flatnonzero(widths.any(axis=0))) > max(NODES):
        raise ValueError(f"averages run over at most {max(NODES)} columns, not {len(averaged)}")
    return averaged, widths


def _check_reach(kernel: Kernel, widths: np.ndarray, columns: int) -> None:
    """Refuse a box in which the quadrature would miss what the function does."""
    spans = widths.max(axis=0) * kernel.relevance(np.ones(widths.shape[1]))
    if columns and spans.max() > _LONGEST[columns]:
        raise ValueError(
            f"a width spans {spans.max():.1f} lengthscales, and the limit is "
            f"{_LONGEST[columns]}; use shorter intervals"
        )


@register
class OperatorRegressor(StackedRegressor):
    """A Gaussian process seen through linear operators, or a field that meets a linear constraint.

    Each column of y is one quantity, and may be NaN in any row.

    Args:
        kernel: Of the function, or of the field's potentials. Default: `Blend`, or `RBF` for
            derivatives beyond the second.
        observed: For each column of y, the operator that it measures. Default: the value.
        constraint: Makes the columns of y the components of a field. "curl_free" and
            "divergence_free" take them along the first columns of X. Otherwise a list of
            equations, each with an operator or a number for every component, whose sum is zero.
        method: "exact", "sparse", or "auto" to choose by the number of values.
        n_inducing: Inducing points of the sparse method, for all columns of y together.
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds subsets and inducing points.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        observed: Sequence[Operator] | Operator | None = None,
        constraint: str | Sequence[Sequence[Any]] | None = None,
        method: str = "auto",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.observed = observed
        self.constraint = constraint
        self.method = method
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        noise_variance: Any = None,
        *,
        width: Any = None,
    ) -> Self:
        """Learn from coordinates, numbers or dates, and the quantities measured there.

        Args:
            width: Makes each row the average over an interval or a box centred on it: a number,
                one for each column or cell, or a mapping from column names to those.
        """
        return self._fit(X, y, sample_weight, noise_variance, width=width)

    def _equations(self, count: int, encoder: Encoder) -> list[list[Operator]]:
        given: Any = self.constraint
        if isinstance(given, str) and given in _NAMED:
            if not 2 <= count <= len(encoder.used):
                raise ValueError(
                    f"a {given} field needs two or more columns of y, and as many of X: "
                    f"got {count} and {len(encoder.used)}"
                )
            given = _NAMED[given](*range(count))
        listed = isinstance(given, list | tuple) and len(given) > 0
        if not listed or not all(isinstance(e, list | tuple) and len(e) == count for e in given):
            raise ValueError(
                f"constraint must be one of {list(_NAMED)}, or a list of equations that each have "
                f"{count} entries, one for each column of y; not {given!r}"
            )
        return [[Operator.of(each).among(encoder.positions) for each in row] for row in given]

    def _outputs(self, count: int, encoder: Encoder, X: np.ndarray) -> list[list[Operator]]:
        """For each column of y, its operator on each potential."""
        if self.constraint is not None:
            if self.observed is not None:
                raise ValueError("give observed or constraint, not both")
            vectors = operators.solutions(self._equations(count, encoder), spread(X))
            return list(map(list, zip(*vectors, strict=True)))
        given: Any = operators.value if self.observed is None else self.observed
        given = given if isinstance(given, list | tuple) else [given]
        if len(given) != count:
            raise ValueError(
                f"y has {count} columns, but observed names {len(given)}: give an operator for "
                "each, or a constraint"
            )
        return [[Operator.of(each).among(encoder.positions)] for each in given]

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
        check_numeric(encoder, "the inputs")
        if (dimensions := codes.shape[1]) > MAX_COLUMNS:
            raise ValueError(f"{dimensions} inputs are more than the limit of {MAX_COLUMNS}")
        seen = ~np.isnan(columns[0]).all(axis=1)
        complete(encoder, np.where(seen[:, None], codes, 0))
        outputs = self._outputs(columns[0].shape[1], encoder, codes[seen])
        averaged, widths = _widths(encoder, more["width"], codes)
        functionals = Functionals.of(outputs, dimensions, averaged)
        base = self.kernel or (Blend() if functionals.order <= Blend.derivatives else RBF())
        parts = Operated(base, functionals), OperatedMean(functionals), PerOutput(likelihood)
        rows = stack_rows(np.hstack([codes, widths[:, averaged]]), *columns)
        problem = Problem(
            rows, *parts, encoder.positions, self.n_inducing, self.max_iter, seed, progress
        )
        fit = self._fit_target(replace(problem, dimensions=dimensions))
        if np.any(widths.max(axis=0) > 2 * widths.min(axis=0)):  # Narrow rows show fine detail.
            _check_reach(fit.posterior.kernel.base, widths, len(averaged))  # type: ignore[attr-defined]
        self.outputs_ = outputs
        return self._joined(fit, rows)

    def _view(self, *fields: Any) -> OutputPosterior:
        return _AtPoints(*fields)

    def _codes(self, X: Any) -> np.ndarray:
        codes = super()._codes(X)
        return complete(self.encoder_, codes)

    @property
    def kernel_(self) -> Kernel:
        """The fitted kernel of the function, or of the potentials."""
        return self.joint_.posterior.process.kernel.base

    def apply(self, operator: Any, X: Any, *, width: Any = None) -> Predictive:
        """The distribution of an operator on the function at each row, without noise.

        Args:
            operator: For a field, a list with an entry for each component, whose results add up.
            width: Averages the result, as in `fit`.
        """
        codes, process = self._codes(X), self.joint_.posterior.process
        field = [[operators.value]] if self.constraint is None else self.outputs_
        given = operator if isinstance(operator, list | tuple) else [operator]
        if len(given) != len(field):
            raise ValueError(f"the operator needs {len(field)} entries, one for each component")
        own = [Operator.of(each).among(self.encoder_.positions) for each in given]
        asked = [sum(map(Operator.__mul__, own, vector)) for vector in zip(*field, strict=True)]
        averaged, widths = _widths(self.encoder_, width, codes)
        learned, dimensions = process.kernel.functionals.averaged, codes.shape[1]
        # Further columns would change the rule, and so the covariance of the training rows.
        both = np.union1d(learned, averaged).astype(int)
        if learned and len(both) > len(learned):
            names = [self.encoder_.used[at].name for at in learned]
            raise ValueError(f"a model fitted to averages over {names} can average only over those")
        _check_reach(self.kernel_, widths, len(both))
        functionals = Functionals.of([*self.outputs_, asked], dimensions, both)  # type: ignore[list-item]
        Z = np.insert(process.inducing.Z, [-1] * (len(both) - len(learned)), 0.0, axis=1)
        process = replace(
            process,
            kernel=Operated(self.kernel_, functionals),
            mean=replace(process.mean, functionals=functionals),
            inducing=replace(process.inducing, Z=Z),
        )
        rows = np.column_stack([codes, widths[:, both], np.full(len(codes), len(self.outputs_))])
        mean, variance = map_rows(process.marginals, rows, numbers_a_row=process.numbers_a_row)
        moments = mean[:, None], np.maximum(variance, 1e-300)[:, None]
        return Predictive([Marginals.held([Gaussian(0.0)], *moments)], (len(codes),))
