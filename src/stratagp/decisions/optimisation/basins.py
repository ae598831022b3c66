"""The default strategy: expected improvement, which tries other basins once the best is settled.

A GP that has studied one basin judges the rest of the space by it, and sees no reason to leave.
So the runs are sorted into basins, and the most promising other one is descended for its own sake.
"""

import numpy as np
from scipy.spatial.distance import cdist

from stratagp.acquisitions import ExpectedImprovement
from stratagp.decisions.experiments.surrogate import T
from stratagp.decisions.optimisation.outlook import Outlook


def leaders(outlook: Outlook) -> np.ndarray:
    """For each run, the best run of its basin.

    A run follows the nearest better one if that is close, or if the model sees no hill between.
    """
    X, values, model = outlook.inputs, outlook.values[:, 0], outlook.objectives[0]
    unit = np.minimum(model.lengthscale, T.get("cap", 1e9))
    apart = np.where(values < values[:, None], cdist(X / unit, X / unit), np.inf)
    better, distance = apart.argmin(axis=1), apart.min(axis=1)
    between = X + np.reshape([0.2, 0.5], (-1, 1, 1)) * (X[better] - X)
    hill = model.marginals(between.reshape(-1, X.shape[1]))[0].reshape(2, -1).max(axis=0) - values
    follows = (distance < T.get("near", 0.3)) | ((distance < T.get("far", 1.5)) & (hill <= 0))
    leader = np.arange(len(X))
    for run in np.argsort(values):
        leader[run] = leader[better[run]] if follows[run] else run
    return leader


def choose(outlook: Outlook, step: int, memory: dict) -> np.ndarray:
    model, improvement = outlook.objectives[0], ExpectedImprovement()
    values = model.warp.inverse(outlook.values[:, 0])
    order, top = np.argsort(values), T.get("top", 3)
    depth = np.quantile(values, 0.75) - values.min()
    ratio = (values[order[top]] - values.min()) / (depth or 1) if len(order) > top else 1
    plan = (
        "p"
        if ratio > T.get("settle", 0.02)
        else T.get("mid", "prg")
        if ratio > T.get("done", 1e-4)
        else T.get("late", "prgrgrg")
    )
    if (kind := plan[step % len(plan)]) == "p":
        return outlook.nominee(improvement)[0]
    margin = float(
        model.warp(values.min()) - model.warp(values.min() - T.get("margin", 0.01) * depth)
    )
    wide = ExpectedImprovement(min(margin, 1.0))
    if kind == "g":
        return outlook.nominee(wide)[0]
    leader = leaders(outlook)
    for run in order[leader[order] == order][1:]:
        own = values[order[leader[order] == run]]
        if (
            len(own) > top
            and own[top] - own[0]
            < T.get("quit", 0.2) * (own[0] - values.min()) + T.get("floor", 0.002) * depth
        ):
            continue
        reach = T.get("reach", 0.5) * outlook.search.unit
        reach = np.where(model.lengthscale.max() < 0, 1, reach)
        box = (outlook.places[run] + np.array([[-1], [1]]) * reach).clip(0, 1)
        place, gain = outlook.improving(improvement, [run], box)
        if gain > T.get("gain", -7):
            return place
        break
    return outlook.nominee(wide)[0]
