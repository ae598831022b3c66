"""Plots of a magnetic map, of a position's posterior and of trajectories."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Circle

from stratagp.applications.anomalies.tracks import each_track
from stratagp.plots.style import BLUE, GREY, axes, literal


def field_map(
    model: Any, component: Any = None, *, height: Any = None, ax: Axes | None = None
) -> Axes:
    """A `MagneticMap`'s strength, or one component by name, faded where it is uncertain.

    A map of a volume is cut at `height`, by default that of the median reading.
    """
    ax, names = axes(ax), list(model.target_names_)
    if component is not None and component not in names:
        raise ValueError(f"component must be one of {names}, not {component!r}")
    low, high = (box := model.box_[:, :2]) + 0.3 * np.ptp(box, axis=0).max() * np.array([[-1], [1]])
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 120).T), axis=-1).reshape(-1, 2)
    if model.n_features_in_ == 3:
        level = np.median(model.rows[:, 2]) if height is None else height
        grid = np.column_stack([grid, np.full(len(grid), level)])
    dist = model.predict_dist(grid, latent=True)
    at = slice(None) if component is None else [names.index(component)]
    values = np.linalg.norm(dist.mean, axis=1) if component is None else dist.mean[:, at][:, 0]
    prior = np.asarray(model.survey_.posterior.model.prior_variance())
    doubt = dist.variance[:, at].sum(axis=1) / prior[at].sum()
    colours = ScalarMappable(Normalize(*np.quantile(values, [0, 1])), colormaps["viridis"])
    picture = colours.to_rgba(values)
    picture[:, 3] = np.clip(1 - 1.1 * doubt**0.75, 0, 1)
    ax.imshow(
        picture.reshape(120, 120, 4),
        origin="lower",
        extent=(low[0], high[0], low[1], high[1]),
        interpolation="bilinear",
    )
    ax.figure.colorbar(colours, ax=ax, label=literal(component or "field strength"), shrink=0.8)
    first, second = (literal(column.name) for column in model.encoder_.used[:2])
    ax.set(xlabel=first, ylabel=second, title="The map, faded where it is uncertain")
    return ax


def position(found: Any, level: float = 0.95, *, ax: Axes | None = None) -> Axes:
    """One position's credible region and modes, among the anchors. A third axis is left out."""
    ax, region = axes(ax), found.region(level)
    for anchor, reach in zip(found.anchors, found.ranges, strict=True):
        if len(anchor) == 2 and not np.isnan(reach):
            ax.add_artist(
                Circle(anchor, reach, fill=False, color=GREY, linewidth=0.6, linestyle=":")
            )
    ax.plot(*found.anchors.T[:2], "^", color="black", label="anchors")
    some = region[:: 1 + len(region) // 20_000]
    ax.plot(*some.T[:2], "s", color=BLUE, markersize=2, label=f"{level:.0%} region")
    for mode, weight in zip(found.modes[:4] if found.located else [], found.weights, strict=False):
        ax.annotate(f"{weight:.0%}", mode[:2], (12, 8), textcoords="offset points", color=BLUE)
    ax.set_aspect("equal", "datalim")
    ax.margins(0.15)
    ax.set(title="Mirror images" if found.located and found.ambiguous else "Position")
    ax.legend(frameon=False)
    return ax


def tracks(detector: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Each trajectory on a map, or a series' first column through time, coloured by its score."""
    ax, scores, layout = axes(ax), detector.score_rows(X), detector.layout_
    _, which, times, values = layout.read(X)
    names = [literal(column.name) for column in layout.encoder.used]
    if detector.moving_ and values.shape[1] > 1:
        points = values[:, :2]
        squeeze = np.cos(np.radians(np.nanmean(values[:, 1]))) if layout.geographic else 1
        ax.set_aspect(1 / squeeze, "datalim")
    else:
        points, names = (
            np.column_stack([times, values[:, 0]]),
            [names[-1] if layout.timed else "row", names[0]],
        )
    pairs = np.vstack([np.column_stack([r[:-1], r[1:]]) for r in each_track(which, times)])
    pairs = pairs[np.argsort(np.nan_to_num(scores[pairs[:, 1]], nan=-np.inf))]
    colours = colormaps["autumn_r"].with_extremes(bad="whitesmoke", under="darkgrey")
    lowest = min(np.nanquantile(scores, 0.85), detector.tail_.tail_start_)
    lines = LineCollection(
        points[pairs], array=scores[pairs[:, 1]], cmap=colours, clim=(lowest, np.nanmax(scores))
    )
    ax.add_collection(lines)
    ax.autoscale()
    ax.figure.colorbar(lines, ax=ax, label="score", extend="min", shrink=0.8)
    ax.set(xlabel=names[0], ylabel=names[1], title="Odd stretches")
    return ax
