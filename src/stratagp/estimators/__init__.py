"""The scikit-learn face of the models: a raw table in, results in the user's units out."""

from stratagp.estimators.deep_gp_regressor import DeepGPRegressor
from stratagp.estimators.gp_regressor import GPRegressor
from stratagp.estimators.saving import load, save

__all__ = ["DeepGPRegressor", "GPRegressor", "load", "save"]
