"""Gaussian processes from one layer to many."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.8.0"

# Names load on first use, so that importing the package does not import JAX.
_SUBMODULES = (
    "acquisitions",
    "kernels",
    "layers",
    "likelihoods",
    "means",
    "metrics",
    "models",
    "operators",
    "parameters",
    "plots",
    "priors",
    "training",
)
_HOMES = {
    "ActiveDesign": "decisions.emulation.active",
    "AnomalyDetector": "applications.anomalies.detector",
    "AutoRegressor": "decisions.auto_regressor",
    "BayesianLSSVR": "estimators.ls_svr",
    "BayesianLinearRegression": "estimators.linear_regression",
    "Categorical": "decisions.experiments.dimensions",
    "Cokriging": "estimators.cokriging",
    "Data": "data",
    "DeepGPClassifier": "estimators.gp_classifier",
    "DeepGPLVM": "estimators.latent.gplvm",
    "DeepGPRegressor": "estimators.deep_gp_regressor",
    "DynamicalGPLVM": "estimators.latent.dynamical",
    "Emulator": "decisions.emulation.emulator",
    "ExhaustedError": "decisions.experiments.campaign",
    "ExtremeThreshold": "applications.anomalies.threshold",
    "GPClassifier": "estimators.gp_classifier",
    "GPLVM": "estimators.latent.gplvm",
    "GPRegressor": "estimators.gp_regressor",
    "GaussianMixtureRegressor": "estimators.mixture_regressor",
    "Integer": "decisions.experiments.dimensions",
    "LinkedEmulator": "decisions.emulation.linked",
    "MRD": "estimators.latent.mrd",
    "MagneticMap": "applications.magnetic.map",
    "MahalanobisGPRegressor": "estimators.mahalanobis_regressor",
    "MultiFidelityRegressor": "estimators.multi_fidelity",
    "NARX": "estimators.dynamics.narx",
    "OperatorRegressor": "estimators.operator_regressor",
    "Optimizer": "decisions.optimisation.optimizer",
    "Parameter": "parameters",
    "PowerCurve": "applications.power_curve",
    "Predictive": "predictive",
    "Quadrature": "decisions.numerical.quadrature",
    "RangeCalibration": "applications.ranging.calibration",
    "Real": "decisions.experiments.dimensions",
    "RecurrentGP": "estimators.dynamics.recurrent_gp",
    "SemiSupervisedClassifier": "estimators.semi_supervised",
    "SpatioTemporalRegressor": "estimators.streaming.regressor",
    "StateSpaceDeepGP": "estimators.state_space_deep_gp",
    "StateSpaceGP": "estimators.dynamics.state_space_gp",
    "StateSpaceModel": "training.particles",
    "WishartProcess": "estimators.wishart_process",
    "as_numbers": "estimators.coordinates",
    "checkpoint": "training.journal",
    "design": "decisions.experiments.designs",
    "emulate": "decisions.emulation.emulator",
    "integrate": "decisions.numerical.quadrature",
    "load": "estimators.saving",
    "minimize": "decisions.optimisation.optimizer",
    "multilaterate": "applications.ranging.multilaterate",
    "particle_filter": "training.particles",
    "particle_smoother": "training.particles",
    "precision": "numerics.scope",
    "read_table": "tables",
    "register": "registry",
    "report": "reporting.page",
    "save": "estimators.saving",
    "scan_table": "tables",
    "sobol_indices": "decisions.emulation.sensitivity",
    "solve_ode": "decisions.numerical.ode",
}
__all__ = [*_HOMES, *_SUBMODULES]
_HOMES["OptunaSampler"] = "decisions.optimisation.optuna_sampler"  # It needs an extra.

if TYPE_CHECKING:
    from stratagp import kernels, layers, likelihoods, means, metrics, models  # noqa: F401, I001
    from stratagp import acquisitions, operators, parameters, plots, priors, training  # noqa: F401
    from stratagp.applications.power_curve import PowerCurve as PowerCurve
    from stratagp.data import Data as Data
    from stratagp.decisions.auto_regressor import AutoRegressor as AutoRegressor
    from stratagp.estimators.cokriging import Cokriging as Cokriging
    from stratagp.estimators.deep_gp_regressor import DeepGPRegressor as DeepGPRegressor
    from stratagp.estimators.dynamics.narx import NARX as NARX
    from stratagp.estimators.dynamics.recurrent_gp import RecurrentGP as RecurrentGP
    from stratagp.estimators.dynamics.state_space_gp import StateSpaceGP as StateSpaceGP
    from stratagp.estimators.gp_classifier import DeepGPClassifier, GPClassifier  # noqa: F401
    from stratagp.estimators.gp_regressor import GPRegressor as GPRegressor
    from stratagp.estimators.latent.dynamical import DynamicalGPLVM as DynamicalGPLVM
    from stratagp.estimators.latent.gplvm import GPLVM, DeepGPLVM  # noqa: F401
    from stratagp.estimators.latent.mrd import MRD as MRD
    from stratagp.estimators.linear_regression import BayesianLinearRegression  # noqa: F401
    from stratagp.estimators.ls_svr import BayesianLSSVR as BayesianLSSVR
    from stratagp.estimators.mahalanobis_regressor import MahalanobisGPRegressor  # noqa: F401
    from stratagp.estimators.mixture_regressor import GaussianMixtureRegressor  # noqa: F401
    from stratagp.estimators.saving import load, save  # noqa: F401
    from stratagp.estimators.semi_supervised import SemiSupervisedClassifier  # noqa: F401
    from stratagp.estimators.state_space_deep_gp import StateSpaceDeepGP as StateSpaceDeepGP
    from stratagp.estimators.wishart_process import WishartProcess as WishartProcess
    from stratagp.numerics.scope import precision as precision
    from stratagp.parameters import Parameter as Parameter
    from stratagp.predictive import Predictive as Predictive
    from stratagp.registry import register as register
    from stratagp.reporting.page import report as report
    from stratagp.tables import read_table, scan_table  # noqa: F401
    from stratagp.training.journal import checkpoint as checkpoint
    from stratagp.training.particles import StateSpaceModel as StateSpaceModel
    from stratagp.training.particles import particle_filter, particle_smoother  # noqa: F401
    from stratagp.decisions.emulation.active import ActiveDesign as ActiveDesign
    from stratagp.decisions.experiments.dimensions import Categorical as Categorical
    from stratagp.decisions.emulation.emulator import Emulator as Emulator
    from stratagp.decisions.experiments.campaign import ExhaustedError as ExhaustedError
    from stratagp.decisions.experiments.dimensions import Integer as Integer
    from stratagp.decisions.emulation.linked import LinkedEmulator as LinkedEmulator
    from stratagp.estimators.multi_fidelity import MultiFidelityRegressor as MultiFidelityRegressor
    from stratagp.decisions.optimisation.optimizer import Optimizer as Optimizer
    from stratagp.decisions.numerical.quadrature import Quadrature as Quadrature
    from stratagp.decisions.experiments.dimensions import Real as Real
    from stratagp.decisions.experiments.designs import design as design
    from stratagp.decisions.emulation.emulator import emulate as emulate
    from stratagp.decisions.numerical.quadrature import integrate as integrate
    from stratagp.decisions.optimisation.optimizer import minimize as minimize
    from stratagp.decisions.emulation.sensitivity import sobol_indices as sobol_indices
    from stratagp.decisions.numerical.ode import solve_ode as solve_ode
    from stratagp.decisions.optimisation.optuna_sampler import OptunaSampler as OptunaSampler
    from stratagp.estimators.operator_regressor import OperatorRegressor as OperatorRegressor
    from stratagp.applications.magnetic.map import MagneticMap as MagneticMap
    from stratagp.estimators.streaming.regressor import (
        SpatioTemporalRegressor as SpatioTemporalRegressor,
    )
    from stratagp.applications.ranging.multilaterate import multilaterate as multilaterate
    from stratagp.applications.ranging.calibration import RangeCalibration as RangeCalibration
    from stratagp.applications.anomalies.detector import AnomalyDetector as AnomalyDetector
    from stratagp.applications.anomalies.threshold import ExtremeThreshold as ExtremeThreshold
    from stratagp.estimators.coordinates import as_numbers as as_numbers


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES or name == "programs":  # The last needs an extra.
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
