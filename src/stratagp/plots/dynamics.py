"""Plots of a dynamical model on a record."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stratagp.estimators.arguments import read_targets
from stratagp.plots.regression import band
from stratagp.plots.style import BLUE, GREY, axes, literal
from stratagp.predictive import Predictive


def _outputs(model: Any, y: Any) -> np.ndarray:
    values = read_targets(y, model.target_names_)[0]
    return values.reshape(len(values), -1)


def simulation(
    dist: Predictive,
    y: Any = None,
    *,
    start: int | None = None,
    target: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """A simulation's mean and 95% band, over the measured outputs `y` from step 0 on.

    `start` is the step at which the simulation begins; by default it ends where `y` does.
    """
    ax = axes(ax)
    if y is not None:
        measured = read_targets(y, dist.names)[0].reshape(len(y), -1)[:, target]
        start = max(0, len(measured) - len(dist)) if start is None else start
        # Markers too, or a value between two gaps would not show.
        marker = "." if np.isnan(measured).any() else ""
        ax.plot(
            measured, color="black", linewidth=0.8, marker=marker, markersize=2, label="measured"
        )
    steps = (start or 0) + np.arange(len(dist))
    band(steps, dist, target=target, ax=ax, linewidth=1.2, label="simulated, with 95% band")
    ax.set(xlabel="step", ylabel=literal(dist.names[target]))
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    ax.set_title("Simulation", loc="left")
    return ax


def residual_correlation(
    model: Any, u: Any, y: Any, *, lags: int = 25, target: int = 0, ax: Axes | None = None
) -> Axes:
    """How one-step errors correlate with earlier errors and inputs; outside the band is a flaw."""
    ax, dist = axes(ax), model.predict_ahead(u, y)
    errors = ((_outputs(model, y).reshape(dist.shape) - dist.mean) / dist.std).reshape(
        len(dist), -1
    )
    errors, lags = errors[:, target], min(lags, len(dist) // 2)

    def standard(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1))

    def correlation(series: np.ndarray, first: int) -> tuple[range, list[float]]:
        a, b, shown = standard(errors), standard(series), range(first, lags + 1)
        return shown, [a[lag:] @ b[: len(b) - lag] / count for lag in shown]

    count = max(1, np.sum(~np.isnan(errors)))
    ax.axhspan(
        -2 / count**0.5, 2 / count**0.5, color=GREY, alpha=0.2, linewidth=0, label="within chance"
    )
    ax.plot(*correlation(errors, 1), "o-", color=BLUE, markersize=3, label="with earlier errors")
    inputs = model._inputs(u, len(dist))
    for at, column in enumerate(model.encoder_.used[:5]):
        series, name = inputs[:, model.encoder_.positions[column.name][0]], literal(column.name)
        ax.plot(
            *correlation(series, 0), "s-", color=f"C{at + 1}", markersize=3, label=f"with {name}"
        )
    ax.set(xlabel="lag", ylabel="correlation")
    ax.set_title("One-step errors", loc="left")
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + (high - low) / 2)  # room for the legend
    ax.legend(frameon=False, fontsize="small", loc="upper left", ncols=2)
    return ax
