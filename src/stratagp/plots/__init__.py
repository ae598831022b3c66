"""Pictures of a fitted model. Each function draws on `ax`, or on new axes, and returns them."""

from stratagp.plots.classification import confusion, reliability
from stratagp.plots.decisions import convergence, pareto_front, portfolio, sensitivity, surrogate
from stratagp.plots.dynamics import residual_correlation, simulation
from stratagp.plots.fields import field_map, position, tracks
from stratagp.plots.figures import latent_overview, overview, search_overview
from stratagp.plots.latent import dimensions, latent_space
from stratagp.plots.regression import band, calibration, effect, predictions, relevance

__all__ = [
    "band",
    "calibration",
    "confusion",
    "convergence",
    "dimensions",
    "effect",
    "field_map",
    "latent_overview",
    "latent_space",
    "overview",
    "pareto_front",
    "portfolio",
    "position",
    "predictions",
    "relevance",
    "reliability",
    "residual_correlation",
    "search_overview",
    "sensitivity",
    "simulation",
    "surrogate",
    "tracks",
]
