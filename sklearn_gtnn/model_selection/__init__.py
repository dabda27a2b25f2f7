"""Choosing a model under a parameter budget."""

from sklearn_gtnn.model_selection._grid import architecture_grid
from sklearn_gtnn.nn.architecture import count_params

__all__ = ["architecture_grid", "count_params"]
