"""Plots of predictions, calibration and inputs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stratagp.estimators.arguments import read_targets
from stratagp.estimators.regressor import Regressor
from stratagp.estimators.summary import relevances
from stratagp.estimators.supervised import Supervised
from stratagp.plots.style import BLUE, GREY, axes, literal
from stratagp.predictive import Predictive
from stratagp.tables.names import find_columns

_MOST_POINTS = 2000


def _column(values: np.ndarray, target: int) -> np.ndarray:
    return values.reshape(len(values), -1)[:, target]


def predictions(
    model: Regressor, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """Predicted against actual values, with 95% intervals."""
    ax, dist = axes(ax), model.predict_dist(X)
    shown = slice(None, None, 1 + len(dist) // _MOST_POINTS)
    parts = read_targets(y, model.target_names_)[0], dist.mean, *dist.interval(0.95)
    actual, mean, low, high = (_column(part, target)[shown] for part in parts)
    ax.vlines(actual, low, high, color=BLUE, alpha=0.25, linewidth=1, label="95% interval")
    ax.scatter(actual, mean, s=10, color=BLUE, label="mean")
    ends = np.nanmin(actual), np.nanmax(actual)
    ax.plot(ends, ends, color=GREY, linestyle="--", linewidth=1)
    name = literal(model.target_names_[target])
    ax.set(xlabel=f"actual {name}", ylabel=f"predicted {name}", title="Predictions")
    ax.legend(frameon=False, loc="upper left")
    return ax


def calibration(
    model: Regressor, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """How often central intervals hold the target, against how often they claim to."""
    ax, levels = axes(ax), np.linspace(0, 1, 101)
    ranks = _column(model.predict_dist(X).cdf(read_targets(y, model.target_names_)[0]), target)
    needed = np.sort(np.abs(2 * ranks[~np.isnan(ranks)] - 1))
    chance = 2 * np.sqrt(levels * (1 - levels) / len(needed))
    band = np.clip([levels - chance, levels + chance], 0, 1)
    ax.fill_between(levels, *band, color=GREY, alpha=0.2, linewidth=0, label="within chance")
    ax.plot(
        levels, np.searchsorted(needed, levels, "right") / len(needed), color=BLUE, label="model"
    )
    ax.set(xlabel="claimed coverage", ylabel="actual coverage", title="Calibration")
    ax.legend(frameon=False, loc="upper left")
    return ax


def relevance(model: Supervised, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """The 20 inputs along which the function changes fastest."""
    ax, found = axes(ax), list(relevances(model.encoder_, model.fits_[target]).items())[19::-1]
    ax.barh([literal(name) for name, _ in found], [value for _, value in found], color=BLUE)
    ax.set(xlabel="standard deviation / lengthscale", title="Relevance")
    return ax


def effect(
    model: Regressor, column: int | str = 0, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """The prediction along one input, with the others at their medians, and its 95% interval."""
    ax, encoder = axes(ax), model.encoder_
    name = column if isinstance(column, str) else encoder.columns[column].name
    at = find_columns([name], [each.name for each in encoder.used])[0]
    varied = encoder.used[at]
    labels = varied.levels or (("false", "true") if varied.kind == "boolean" else ())
    grid = np.arange(len(labels)) if labels else np.linspace(varied.low, varied.high, 256)
    codes = np.tile([each.typical_code for each in encoder.used], (len(grid), 1))
    codes[:, at] = grid
    dist = model.predict_codes(codes)
    if labels:
        mean, low, high = (_column(part, target) for part in (dist.mean, *dist.interval(0.95)))
        ticks = [literal(label) for label in labels]
        ax.errorbar(ticks, mean, np.abs([mean - low, high - mean]), fmt="o", color=BLUE)
    else:
        x = (grid * 86_400_000).astype("datetime64[ms]") if varied.kind == "date" else grid
        band(x, dist, target=target, ax=ax)
        ax.tick_params(axis="x", labelrotation=30 * (varied.kind == "date"))
    names = literal(varied.name), literal(model.target_names_[target])
    ax.set(xlabel=names[0], ylabel=names[1], title=f"Effect of {names[0]}, with 95% interval")
    return ax


def band(
    x: Any, dist: Predictive, *, target: int = 0, ax: Axes | None = None, **style: Any
) -> Axes:
    """A prediction's mean and 95% interval along x. `style` goes to the line."""
    ax, parts = axes(ax), (dist.mean, *dist.interval(0.95))
    x, (mean, low, high) = np.ravel(x), (_column(part, target) for part in parts)
    style.setdefault("color", BLUE)
    (line,) = ax.plot(x, mean, **style)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return ax
