"""Plots of a fitted classifier."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stratagp.estimators.classifier import Classifier
from stratagp.plots.style import BLUE, GREY, axes, literal


def _known(model: Classifier, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and true positions of the rows whose label is one of the classes."""
    dist = model.predict_dist(X)
    positions = dist.positions(y)
    return dist.probabilities[positions >= 0], positions[positions >= 0].astype(int)


def confusion(model: Classifier, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """How often each class is taken for each other."""
    ax, (chances, true), size = axes(ax), _known(model, X, y), len(model.classes_)
    counts = np.bincount(size * true + chances.argmax(axis=1), minlength=size**2).reshape(
        size, size
    )
    ax.imshow(counts, cmap="Blues", vmin=0)
    if size <= 15:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            ax.text(column, row, str(count or ""), ha="center", va="center", color=colour)
        labels = [literal(label)[:20] for label in model.classes_]
        ax.set_xticks(range(size), labels, rotation=30, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(size), labels)
    ax.set(xlabel="predicted", ylabel="actual", title="Classes")
    return ax


def reliability(model: Classifier, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """How often a class occurs, against the probability that it was given, in tenths."""
    ax, (chances, true) = axes(ax), _known(model, X, y)
    occurred = (true[:, None] == np.arange(len(model.classes_))).ravel()
    tenth = np.minimum(10 * chances.ravel(), 9).astype(int)
    counts = np.bincount(tenth)
    claimed, actual = (
        np.bincount(tenth, each)[counts > 0] / counts[counts > 0]
        for each in (chances.ravel(), occurred)
    )
    chance = 2 * np.sqrt(claimed * (1 - claimed) / counts[counts > 0])
    ends = np.clip([claimed - chance, claimed + chance], 0, 1)
    ax.vlines(claimed, *ends, color=GREY, alpha=0.3, linewidth=6, label="within chance")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    ax.plot(claimed, actual, "o", color=BLUE, label="model")
    ax.set(xlabel="claimed probability", ylabel="actual frequency", title="Calibration")
    ax.legend(frameon=False, loc="upper left")
    return ax
