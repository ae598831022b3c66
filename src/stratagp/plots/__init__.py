"""Pictures of a fitted regressor. Each function draws on `ax`, or on new axes, and returns them."""

from stratagp.plots.regression import calibration, effect, overview, predictions, relevance

__all__ = ["calibration", "effect", "overview", "predictions", "relevance"]
