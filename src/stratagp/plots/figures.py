"""Several plots of a model in one figure."""

from typing import Any

from matplotlib.figure import Figure
from sklearn.base import is_classifier

from stratagp.estimators.summary import relevances
from stratagp.plots.classification import confusion, reliability
from stratagp.plots.decisions import convergence, pareto_front, surrogate
from stratagp.plots.latent import dimensions, latent_space
from stratagp.plots.regression import calibration, effect, predictions, relevance


def overview(model: Any, X: Any, y: Any, *, target: int = 0) -> Figure:
    """The plots that suit the model, for rows that it has not seen."""
    if is_classifier(model):
        figure = Figure(figsize=(13, 4.5), layout="constrained")
        axes = figure.subplots(1, 3)
        confusion(model, X, y, ax=axes[0])
        reliability(model, X, y, ax=axes[1])
        if hasattr(model, "latent_"):
            dimensions(model.latent_, ax=axes[2])
        else:
            relevance(model, ax=axes[2])
        return figure
    has_inputs = hasattr(model, "fits_")
    figure = Figure(figsize=(10, 7.5 if has_inputs else 4), layout="constrained")
    axes = figure.subplots(1 + has_inputs, 2).ravel()
    predictions(model, X, y, target=target, ax=axes[0])
    calibration(model, X, y, target=target, ax=axes[1])
    if has_inputs:
        relevance(model, target=target, ax=axes[2])
        strongest = next(iter(relevances(model.encoder_, model.fits_[target])))
        effect(model, strongest, target=target, ax=axes[3])
    return figure


def latent_overview(model: Any, colour: Any = None) -> Figure:
    """A latent model's two most relevant dimensions, and the relevance of all."""
    figure = Figure(figsize=(11.5, 5.5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 1])
    latent_space(model, colour, ax=left)
    dimensions(model, ax=right)
    return figure


def search_overview(search: Any) -> Figure:
    """A search's convergence or its Pareto front, and its surrogate."""
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    single = getattr(search, "optimizer", search).n_objectives == 1
    (convergence if single else pareto_front)(search, ax=left)
    surrogate(search, ax=right)
    return figure
