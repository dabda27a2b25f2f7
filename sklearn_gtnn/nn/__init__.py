"""The networks as torch modules, for use with or without the estimators."""

from sklearn_gtnn.nn.architecture import Architecture, count_params
from sklearn_gtnn.nn.embedding import PeriodicEmbedding
from sklearn_gtnn.nn.layers import ACTIVATIONS, Branches, GeneralLayer
from sklearn_gtnn.nn.linear import Constant, Linear
from sklearn_gtnn.nn.monotone import MonotoneLayer
from sklearn_gtnn.nn.neighbors import Neighbors
from sklearn_gtnn.nn.network import Network
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.nn.sparse_layout import SparseArchitecture
from sklearn_gtnn.nn.warp import Warp

__all__ = [
    "ACTIVATIONS",
    "Architecture",
    "Branches",
    "Constant",
    "GeneralLayer",
    "Linear",
    "MonotoneLayer",
    "Neighbors",
    "Network",
    "PeriodicEmbedding",
    "SparseArchitecture",
    "SparseNetwork",
    "Warp",
    "count_params",
]
