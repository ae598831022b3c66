"""Inducing points and what is built on them: statistics, the collapsed bound, the sparse layer."""

from stratagp.layers import rules
from stratagp.layers.basis import BasisRegression
from stratagp.layers.beliefs import Belief, Free, Points, Recognition
from stratagp.layers.collapsed import collapsed_bound, collapsed_posterior
from stratagp.layers.coupled import Regressed, Sequences
from stratagp.layers.features import Fourier, Hilbert, Weights
from stratagp.layers.hilbert import HilbertBasis
from stratagp.layers.inducing import Inducing, InducingPoints
from stratagp.layers.mapping import Decoder, Mapping
from stratagp.layers.network import Networks, Neural
from stratagp.layers.parallel import ParallelLayer, ParallelProcess, side_by_side
from stratagp.layers.process import Process
from stratagp.layers.psi import Normals
from stratagp.layers.sites import Sites
from stratagp.layers.sparse import SparseLayer
from stratagp.layers.stack import Stack
from stratagp.layers.statistics import Statistics, Terms, sum_statistics

__all__ = [
    "BasisRegression",
    "Belief",
    "Decoder",
    "Fourier",
    "Free",
    "Hilbert",
    "HilbertBasis",
    "Inducing",
    "InducingPoints",
    "Mapping",
    "Networks",
    "Neural",
    "Normals",
    "ParallelLayer",
    "ParallelProcess",
    "Points",
    "Process",
    "Recognition",
    "Regressed",
    "Sequences",
    "Sites",
    "SparseLayer",
    "Stack",
    "Statistics",
    "Terms",
    "Weights",
    "collapsed_bound",
    "collapsed_posterior",
    "rules",
    "side_by_side",
    "sum_statistics",
]
