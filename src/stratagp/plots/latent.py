"""Plots of a latent space."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from stratagp.estimators.latent.base import LatentEstimator
from stratagp.plots.style import BLUE, GREY, axes, literal

_MOST_POINTS, _MOST_LABELS, _GRID = 5000, 10, 64
_COLOURS = (
    BLUE,
    "#e07b00",
    "#2a9d4b",
    "#c8326e",
    "#7d57c1",
    "#8c564b",
    "#17a2b8",
    "#a6a800",
    "#e377c2",
    "#222222",
)


def _scatter(ax: Axes, Z: np.ndarray, colour: pd.Series | None) -> None:
    style: dict[str, Any] = {"s": 14, "edgecolors": "white", "linewidths": 0.3}
    if colour is None:
        ax.scatter(*Z.T, color=BLUE, **style)
        return
    title = literal("" if colour.name is None else colour.name)
    if pd.api.types.is_numeric_dtype(colour) and colour.nunique() > _MOST_LABELS:
        shown = ax.scatter(Z[:, 0], Z[:, 1], c=colour.astype(float), plotnonfinite=True, **style)
        ax.figure.colorbar(shown, ax=ax, label=title)
        return
    common = sorted(colour.value_counts().index[:_MOST_LABELS], key=str)
    groups = [
        (f"{label:g}" if isinstance(label, float) else label, colour == label, shade)
        for label, shade in zip(common, _COLOURS, strict=False)
    ]
    groups += [("other", ~colour.isin(common), GREY)] * (not colour.isin(common).all())
    handles = [
        ax.scatter(*Z[rows.to_numpy(bool, na_value=False)].T, color=shade, **style)
        for _, rows, shade in groups
    ]
    ax.legend(handles, [literal(label)[:24] for label, *_ in groups], title=title, framealpha=0.8)


def latent_space(
    model: LatentEstimator,
    colour: Any = None,
    *,
    dimensions: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The training rows in two latent dimensions. Darker ground is where the map is less certain.

    Args:
        colour: A label or a number for each training row.
    """
    ax, Z = axes(ax), model.embedding_
    if colour is not None and np.shape(colour) != (len(Z),):
        raise ValueError(f"colour has shape {np.shape(colour)}, but there are {len(Z):,} rows")
    if Z.shape[1] < 2 or len(set(dimensions) & set(range(Z.shape[1]))) != 2:
        raise ValueError(f"{dimensions} are not two of the model's {Z.shape[1]} latent dimensions")
    shown, plane = slice(None, None, 1 + len(Z) // _MOST_POINTS), list(dimensions)
    Z = Z[shown]
    low, high = Z[:, plane].min(axis=0), Z[:, plane].max(axis=0)
    margin = np.maximum(0.15 * (high - low), 0.3)
    x, y = (low - margin + np.linspace(0, 1, _GRID)[:, None] * (high - low + 2 * margin)).T
    grid = np.tile(np.median(Z, axis=0), (_GRID**2, 1))
    grid[:, plane] = np.reshape(np.meshgrid(x, y), (2, -1)).T
    doubt = model.uncertainty(grid).reshape(_GRID, _GRID)
    shade = ax.contourf(x, y, np.log10(doubt), 24, cmap="Greys", alpha=0.75, antialiased=True)
    bar = ax.figure.colorbar(shade, ax=ax, label="std of a new row, in the columns' stds")
    ticks = np.log10(np.geomspace(doubt.min(), doubt.max(), 5))
    bar.set_ticks(list(ticks), labels=[f"{10**tick:.2g}" for tick in ticks])
    _scatter(ax, Z[:, plane], None if colour is None else pd.Series(colour).iloc[shown])
    ax.set(xlabel=f"dimension {plane[0]}", ylabel=f"dimension {plane[1]}", title="Latent space")
    return ax


def dimensions(model: Any, *, ax: Axes | None = None) -> Axes:
    """The relevance of each latent dimension; for several views, which are shared or private."""
    ax, found = axes(ax), np.atleast_2d(model.relevance_)
    width, at = 0.8 / len(found), np.arange(found.shape[1])
    for view, own in enumerate(found):
        offset, shade = width * (view + 0.5) - 0.4, _COLOURS[view % len(_COLOURS)]
        ax.bar(at + offset, own, width, color=shade, label=f"view {view}")
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.set(xlabel="dimension", ylabel="relevance", title="Dimensions", xlim=(-0.6, at[-1] + 0.6))
    if len(found) > 1:
        for count, shared in enumerate(model.shared_):
            label = "_" * bool(count) + "shared"
            ax.axvspan(
                shared - 0.48,
                shared + 0.48,
                color=GREY,
                alpha=0.15,
                linewidth=0,
                zorder=0,
                label=label,
            )
        ax.legend(frameon=False)
    return ax
