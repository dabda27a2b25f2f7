"""Choosing a model under a parameter budget."""

from sklearn_gtnn.model_selection._grid import architecture_grid
from sklearn_gtnn.model_selection._path import budget_path
from sklearn_gtnn.model_selection._search import BudgetSearchCV
from sklearn_gtnn.nn.architecture import count_params

__all__ = ["BudgetSearchCV", "architecture_grid", "budget_path", "count_params"]
