"""Inducing points and what is built on them: statistics, the collapsed bound, the sparse layer."""

from stratagp.layers.collapsed import collapsed_bound, collapsed_posterior
from stratagp.layers.inducing import Inducing, InducingPoints
from stratagp.layers.process import Process
from stratagp.layers.sparse import SparseLayer
from stratagp.layers.statistics import Statistics, Terms, sum_statistics

__all__ = [
    "Inducing",
    "InducingPoints",
    "Process",
    "SparseLayer",
    "Statistics",
    "Terms",
    "collapsed_bound",
    "collapsed_posterior",
    "sum_statistics",
]
