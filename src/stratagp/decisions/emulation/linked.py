"""Emulators joined along a graph, so that each passes its uncertainty on to the next."""

import graphlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from stratagp.estimators.arguments import as_table
from stratagp.estimators.base import Estimator
from stratagp.likelihoods import Gaussian
from stratagp.numerics.quadrature import normal_points
from stratagp.predictive import Marginals, Predictive
from stratagp.registry import register
from stratagp.tables.names import find_columns, listed, name_key

_DRAWS, _ROWS = 128, 512


def _inputs(model: Any) -> list[str]:
    return [column.name for column in model.encoder_.used]


def _pooled(output: Marginals, mean: np.ndarray, variance: np.ndarray) -> list[Marginals]:
    """Each row's mixture over its draws: of Gaussians, and if that is small, in its own shape."""
    (rows, draws), found = mean.shape, []
    if draws == 1 or output.components == 1:
        arrays = output.mixture(np.arange(rows * draws))
        own = (each.reshape(rows, -1, *each.shape[2:]) for each in arrays)
        found.append(Marginals.held(output.likelihoods, *own))
    return [*found, Marginals.held([Gaussian(0.0)], mean[..., None], variance[..., None])]


def _joined(parts: list[list[Marginals]], sizes: list[int]) -> Marginals:
    alike = len({(len(each), each[0].components) for each in parts}) == 1
    chosen = [each[0 if alike else -1] for each in parts]
    arrays = (each.mixture(np.arange(size)) for each, size in zip(chosen, sizes, strict=True))
    return Marginals.held(chosen[0].likelihoods, *map(np.concatenate, zip(*arrays, strict=True)))


@register
class LinkedEmulator(Estimator):
    """Fitted regressors, each of which may take the outputs of others as inputs of the same name.

    Args:
        models: In any order. They were fitted to frames, with named targets.
    """

    def __init__(self, models: Sequence[Any] = ()) -> None:
        self.models = models

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._in_order())

    def fit(self, X: Any = None, y: Any = None) -> "LinkedEmulator":
        """Checks the links. There is nothing to learn, since each model is fitted already."""
        self._in_order()
        return self

    def _in_order(self) -> list[Any]:
        """Each model after those that it depends on."""
        if not len(self.models) or not all(
            hasattr(each, "predict_cov") and hasattr(each, "encoder_") and each.encoder_.named
            for each in self.models
        ):
            raise ValueError(
                "models must be a list of regressors, fitted to frames with named columns"
            )
        names = [name for each in self.models for name in each.target_names_]
        makers = {
            name_key(name): at for at, each in enumerate(self.models) for name in each.target_names_
        }
        if len(makers) < len(names):
            raise ValueError(f"each output needs a name of its own, but they are {listed(names)}")
        graph = {
            at: {makers[key] for key in map(name_key, _inputs(each)) if key in makers}
            for at, each in enumerate(self.models)
        }
        try:
            return [self.models[at] for at in graphlib.TopologicalSorter(graph).static_order()]
        except graphlib.CycleError as error:
            circle = (self.models[at].target_names_[0] for at in error.args[1][1:])
            raise ValueError(f"{listed(circle)} depend on each other in a circle") from None

    @property
    def outputs(self) -> list[str]:
        return [name for each in self._in_order() for name in each.target_names_]

    @property
    def inputs(self) -> list[str]:
        """The columns that no model supplies."""
        made = set(map(name_key, self.outputs))
        wanted = {name_key(name): name for each in self._in_order() for name in _inputs(each)}
        return [name for key, name in wanted.items() if key not in made]

    def _propagate(self, table: pd.DataFrame) -> dict[str, list[Marginals]]:
        """Each output's distribution over the draws of those before it."""
        found: dict[str, list[Marginals]] = {}
        rows, given = len(table), {name_key(name): name for name in table.columns}
        drawn: dict[str, np.ndarray] = {}
        # One draw of an output serves all that read it, which keeps their dependence.
        chances = iter(ndtr(normal_points(_DRAWS, len(self.outputs))).T)
        needed = {name_key(name) for each in self.models for name in _inputs(each)}
        for model in self._in_order():
            keys, names = {name: name_key(name) for name in _inputs(model)}, model.target_names_
            copies = _DRAWS if drawn.keys() & keys.values() else 1
            repeated = table.iloc[np.arange(rows).repeat(copies)].reset_index(drop=True)
            X = pd.DataFrame(
                {name: drawn[k] if k in drawn else repeated[given[k]] for name, k in keys.items()}
            )
            X.attrs = table.attrs
            dist = model.predict_dist(X)
            moments = np.reshape([dist.mean, dist.variance], (2, rows, copies, len(names)))
            for at, name in enumerate(names):
                found[name] = _pooled(dist.marginals[at], *moments[..., at])
            p = np.column_stack([np.tile(next(chances), rows) for _ in names])
            if needed.intersection(map(name_key, names)):
                dist = dist.repeated(_DRAWS // copies)
                values = dist.quantile(p.reshape(dist.shape)).reshape(p.shape)
                drawn |= dict(zip(map(name_key, names), values.T, strict=True))
        return found

    def predict_dist(self, X: Any, output: str | Sequence[str] | None = None) -> Predictive:
        """The distribution of the named outputs, by default of those that no model reads."""
        table = as_table(X)
        read = {name_key(name) for each in self._in_order() for name in _inputs(each)}
        if not isinstance(table, pd.DataFrame):
            raise ValueError(f"X must be a frame with the columns {listed(self.inputs)}")
        table = table.iloc[:, find_columns(self.inputs, list(map(str, table.columns)))]
        last = [name for name in self.outputs if name_key(name) not in read]
        asked = last if output is None else [output] if isinstance(output, str) else list(output)
        names = [self.outputs[at] for at in find_columns(asked, self.outputs)]
        chunks = [table.iloc[at : at + _ROWS] for at in range(0, len(table), _ROWS)]
        parts, sizes = list(map(self._propagate, chunks)), list(map(len, chunks))
        outputs = [_joined([part[name] for part in parts], sizes) for name in names]
        return Predictive(outputs, (len(table), len(names))[: 1 + (len(names) > 1)], names)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        dist = self.predict_dist(X)
        return (dist.mean, dist.std) if return_std else dist.mean

    def summary(self) -> str:
        links = (
            f"{listed(each.target_names_)} from {listed(_inputs(each))}"
            for each in self._in_order()
        )
        return "\n  ".join(["LinkedEmulator", *links])
