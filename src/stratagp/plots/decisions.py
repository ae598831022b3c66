"""Plots of a search, from an `Optimizer` or its result, and of sensitivities."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from stratagp.decisions.experiments.dimensions import Categorical
from stratagp.plots.style import BLUE, GREY, axes, literal
from stratagp.tables.names import find_columns

RED = "#c8402f"


def _runs(search: Any) -> tuple[Any, pd.DataFrame, np.ndarray]:
    """The optimiser, its objectives with a row for each run, and which runs met the constraints."""
    optimizer = getattr(search, "optimizer", search)
    outputs, count = optimizer.history.iloc[:, len(optimizer.space) : -1], optimizer.n_objectives
    met = (outputs.iloc[:, count:] <= 0).all(axis=1) & outputs.notna().all(axis=1)
    return optimizer, outputs.iloc[:, :count], met.to_numpy()


def convergence(
    search: Any, *, target: int = 0, minimum: float | None = None, ax: Axes | None = None
) -> Axes:
    """Each run's value and the best so far. Given the true `minimum`, the gap on a log scale."""
    ax, (optimizer, objectives, met) = axes(ax), _runs(search)
    values, sign = objectives.iloc[:, target].to_numpy(), optimizer.signs[target]
    label, runs = literal(objectives.columns[target]), np.arange(1, len(values) + 1)
    if minimum is not None:
        values, sign, label = np.abs(values - minimum), 1, "distance from the optimum"
        ax.set_yscale("log")
    ax.plot(runs[met], values[met], ".", color=GREY, label="run")
    if (broke := ~met & ~np.isnan(values)).any():
        ax.plot(
            runs[broke],
            values[broke],
            "o",
            color=RED,
            fillstyle="none",
            markersize=4,
            label="infeasible",
        )
    if (failed := np.isnan(values)).any():
        ax.plot(
            runs[failed],
            np.full(failed.sum(), 0.98),
            "x",
            color=RED,
            transform=ax.get_xaxis_transform(),
            label="failed",
        )
    best = sign * np.fmin.accumulate(np.where(met, sign * values, np.nan))
    ax.step(runs, best, where="post", color=BLUE, label="best so far")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="run", ylabel=label, title="Convergence")
    ax.legend(fontsize="small")
    return ax


def _along(ax: Axes, axis: str, dimension: Any, name: str) -> np.ndarray:
    """Label an axis, and give the codes to draw along it."""
    ax.set(**{f"{axis}label": literal(name)})
    if isinstance(dimension, Categorical):
        getattr(ax, f"set_{axis}ticks")(range(int(dimension.size)), map(literal, dimension.choices))
    elif dimension.log:
        ax.set(**{f"{axis}scale": "log"})
    return np.unique(dimension.codes(np.linspace(0, 1, 101)))


def surrogate(
    search: Any, dimensions: Any = None, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """The surrogate along one or two dimensions, by default the first, through the best point."""
    ax, (optimizer, objectives, _) = axes(ax), _runs(search)
    space, best = optimizer.space, optimizer.result().front.index[0]
    asked = [0, 1][: len(space)] if dimensions is None else np.array(dimensions, object, ndmin=1)
    chosen = [find_columns([d], space.names)[0] if isinstance(d, str) else d for d in asked]
    if len(chosen) not in (1, 2):
        raise ValueError(f"a surrogate is drawn along one dimension or two, not {len(chosen)}")
    runs = space.read_many(optimizer.points)
    grids = np.meshgrid(
        *(
            _along(ax, axis, space.dimensions[d], space.names[d])
            for axis, d in zip("xy", chosen, strict=False)
        )
    )
    codes = np.tile(runs[best], (grids[0].size, 1))
    codes[:, chosen] = np.column_stack([grid.ravel() for grid in grids])
    name = objectives.columns[target]
    found = optimizer.predict(space.frame(codes))[name]
    if len(chosen) == 1:
        ax.plot(grids[0], found["median"], color=BLUE)
        ax.fill_between(
            grids[0], found["lower"], found["upper"], color=BLUE, alpha=0.2, linewidth=0
        )
        ax.set(ylabel=literal(name))
        points = np.column_stack([runs[:, chosen], objectives.iloc[:, target]])
    else:
        mesh = ax.pcolormesh(
            *grids,
            found["median"].to_numpy().reshape(grids[0].shape),
            cmap="Blues_r",
            rasterized=True,
        )
        ax.figure.colorbar(mesh, ax=ax, label=literal(name))
        points = runs[:, chosen]
    ax.plot(*points.T, "o", color="black", markeredgecolor="white", markersize=5, clip_on=False)
    ax.plot(*points[best], "*", color=RED, markeredgecolor="white", markersize=14, clip_on=False)
    ax.set_title("Surrogate" + ", through the best run" * (len(chosen) < len(space)))
    return ax


def portfolio(search: Any, *, ax: Axes | None = None) -> Axes:
    """Each acquisition's chance of being followed, run by run."""
    ax, weights = axes(ax), _runs(search)[0].weights
    ax.stackplot(
        weights.index + 1, weights.to_numpy().T, labels=weights.columns, step="mid", alpha=0.85
    )
    ax.set(xlabel="run", ylabel="chance", ylim=(0, 1), title="Portfolio weights", xmargin=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False, fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.15))
    return ax


def pareto_front(search: Any, *, ax: Axes | None = None) -> Axes:
    """Two objectives of each feasible run, with the front marked and coloured by any third."""
    ax, (optimizer, objectives, met) = axes(ax), _runs(search)
    if optimizer.n_objectives == 1:
        raise ValueError("a Pareto front needs several objectives")
    names, front = list(map(literal, objectives.columns)), np.transpose(optimizer.result().fun)
    ax.plot(*objectives.to_numpy()[met, :2].T, ".", color=GREY, alpha=0.6, label="run")
    dots = ax.scatter(
        front[0], front[1], c=front[2] if len(front) > 2 else BLUE, zorder=3, label="on the front"
    )
    if len(front) > 2:
        ax.figure.colorbar(dots, ax=ax, label=names[2])
    ax.set(xlabel=names[0], ylabel=names[1], title="Pareto front")
    ax.legend(fontsize="small")
    return ax


def sensitivity(indices: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The 20 largest Sobol indices, with their intervals."""
    ax, shown = axes(ax), indices.nlargest(20, "total")[::-1]
    places = np.arange(len(shown))
    for kind, shift, colour in (("first", 0.2, BLUE), ("total", -0.2, "#a9cbe8")):
        reach = np.abs([shown[f"{kind}_{end}"] - shown[kind] for end in ("lower", "upper")])
        ax.barh(places + shift, shown[kind], 0.4, xerr=reach, color=colour, label=kind)
    ax.set_yticks(places, map(literal, shown.index))
    ax.set(xlabel="share of the variance", title="Sobol indices")
    ax.legend(frameon=False)
    return ax
