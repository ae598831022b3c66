"""Inducing points and what is built on them: statistics, the collapsed bound, the sparse layer."""

from stratagp.layers.basis import BasisRegression
from stratagp.layers.collapsed import collapsed_bound, collapsed_posterior
from stratagp.layers.inducing import Inducing, InducingPoints
from stratagp.layers.parallel import ParallelLayer, ParallelProcess, side_by_side
from stratagp.layers.process import Process
from stratagp.layers.sites import Sites
from stratagp.layers.sparse import SparseLayer
from stratagp.layers.statistics import Statistics, Terms, sum_statistics

__all__ = [
    "BasisRegression",
    "Inducing",
    "InducingPoints",
    "ParallelLayer",
    "ParallelProcess",
    "Process",
    "Sites",
    "SparseLayer",
    "Statistics",
    "Terms",
    "collapsed_bound",
    "collapsed_posterior",
    "side_by_side",
    "sum_statistics",
]
