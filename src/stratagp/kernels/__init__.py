"""Covariance functions. They see inputs in the user's units and combine with `+` and `*`."""

from stratagp.kernels.base import Kernel, Product, Sum
from stratagp.kernels.elementary import Constant, Linear, White
from stratagp.kernels.periodic import Periodic
from stratagp.kernels.stationary import (
    RBF,
    Matern12,
    Matern32,
    Matern52,
    RationalQuadratic,
    Stationary,
)

__all__ = [
    "RBF",
    "Constant",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "Stationary",
    "Sum",
    "White",
]
