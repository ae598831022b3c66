"""Plots of predictions, calibration and inputs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stratagp.estimators.encoding import read_targets
from stratagp.estimators.regressor import Regressor
from stratagp.estimators.summary import relevances
from stratagp.tables.names import find_columns

_BLUE, _GREY = "#1f6fb2", "#666666"
_MOST_POINTS = 2000


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _literal(text: str) -> str:
    """Keeps Matplotlib from reading a column name as a formula."""
    return text.replace("$", r"\$")


def _column(values: np.ndarray, target: int) -> np.ndarray:
    return values.reshape(len(values), -1)[:, target]


def predictions(
    model: Regressor, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """Predicted against actual values, with 95% intervals."""
    ax, dist = _axes(ax), model.predict_dist(X)
    shown = slice(None, None, 1 + len(dist) // _MOST_POINTS)
    parts = read_targets(y, model.target_names_)[0], dist.mean, *dist.interval(0.95)
    actual, mean, low, high = (_column(part, target)[shown] for part in parts)
    ax.vlines(actual, low, high, color=_BLUE, alpha=0.25, linewidth=1, label="95% interval")
    ax.scatter(actual, mean, s=10, color=_BLUE, label="mean")
    ends = np.nanmin(actual), np.nanmax(actual)
    ax.plot(ends, ends, color=_GREY, linestyle="--", linewidth=1)
    name = _literal(model.target_names_[target])
    ax.set(xlabel=f"actual {name}", ylabel=f"predicted {name}", title="Predictions")
    ax.legend(frameon=False, loc="upper left")
    return ax


def calibration(
    model: Regressor, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """How often central intervals hold the target, against how often they claim to."""
    ax, levels = _axes(ax), np.linspace(0, 1, 101)
    ranks = _column(model.predict_dist(X).cdf(read_targets(y, model.target_names_)[0]), target)
    needed = np.sort(np.abs(2 * ranks[~np.isnan(ranks)] - 1))
    chance = 2 * np.sqrt(levels * (1 - levels) / len(needed))
    band = np.clip([levels - chance, levels + chance], 0, 1)
    ax.fill_between(levels, *band, color=_GREY, alpha=0.2, linewidth=0, label="within chance")
    ax.plot(
        levels, np.searchsorted(needed, levels, "right") / len(needed), color=_BLUE, label="model"
    )
    ax.set(xlabel="claimed coverage", ylabel="actual coverage", title="Calibration")
    ax.legend(frameon=False, loc="upper left")
    return ax


def relevance(model: Regressor, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """The 20 inputs along which the function changes fastest."""
    ax, found = _axes(ax), list(relevances(model.encoder_, model.fits_[target]).items())[19::-1]
    ax.barh([_literal(name) for name, _ in found], [value for _, value in found], color=_BLUE)
    ax.set(xlabel="standard deviation / lengthscale", title="Relevance")
    return ax


def effect(
    model: Regressor, column: int | str = 0, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """The prediction along one input, with the others at their medians, and its 95% interval."""
    ax, encoder = _axes(ax), model.encoder_
    name = column if isinstance(column, str) else encoder.columns[column].name
    at = find_columns([name], [each.name for each in encoder.used])[0]
    varied = encoder.used[at]
    labels = varied.levels or (("false", "true") if varied.kind == "boolean" else ())
    grid = np.arange(len(labels)) if labels else np.linspace(varied.low, varied.high, 256)
    codes = np.tile([each.typical_code for each in encoder.used], (len(grid), 1))
    codes[:, at] = grid
    dist = model.predict_codes(codes)
    mean, low, high = (_column(part, target) for part in (dist.mean, *dist.interval(0.95)))
    if labels:
        ticks = [_literal(label) for label in labels]
        ax.errorbar(ticks, mean, np.abs([mean - low, high - mean]), fmt="o", color=_BLUE)
    else:
        x = (grid * 86_400_000).astype("datetime64[ms]") if varied.kind == "date" else grid
        ax.fill_between(x, low, high, color=_BLUE, alpha=0.2, linewidth=0)
        ax.plot(x, mean, color=_BLUE)
        ax.tick_params(axis="x", labelrotation=30 * (varied.kind == "date"))
    names = _literal(varied.name), _literal(model.target_names_[target])
    ax.set(xlabel=names[0], ylabel=names[1], title=f"Effect of {names[0]}, with 95% interval")
    return ax


def overview(model: Regressor, X: Any, y: Any, *, target: int = 0) -> Figure:
    """The four plots in one figure, for rows that the model has not seen."""
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    axes = figure.subplots(2, 2).ravel()
    predictions(model, X, y, target=target, ax=axes[0])
    calibration(model, X, y, target=target, ax=axes[1])
    relevance(model, target=target, ax=axes[2])
    strongest = next(iter(relevances(model.encoder_, model.fits_[target])))
    effect(model, strongest, target=target, ax=axes[3])
    return figure
