"""Pictures of a fitted model. Each function draws on `ax`, or on new axes, and returns them."""

from stratagp.plots.classification import confusion, reliability
from stratagp.plots.figures import overview
from stratagp.plots.regression import band, calibration, effect, predictions, relevance

__all__ = [
    "band",
    "calibration",
    "confusion",
    "effect",
    "overview",
    "predictions",
    "relevance",
    "reliability",
]
