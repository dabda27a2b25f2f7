"""Solvers, one to a file."""

from sklearn_gtnn.training.solvers.adam import Adam
from sklearn_gtnn.training.solvers.base import Solver
from sklearn_gtnn.training.solvers.growth import Growth
from sklearn_gtnn.training.solvers.lbfgs import LBFGS
from sklearn_gtnn.training.solvers.lm import LM
from sklearn_gtnn.training.solvers.muon import Muon

__all__ = ["LBFGS", "LM", "Adam", "Growth", "Muon", "Solver"]
