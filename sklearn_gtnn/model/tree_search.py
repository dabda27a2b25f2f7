"""Finding the nearest stored points on the CPU, sooner than `Neighbors.nearest` does."""

import torch
from scipy.spatial import cKDTree
from torch import Tensor

#: A slack for work that needs near points, but not the very nearest.
ROUGH = 1.0


class TreeSearch:
    """A `Search` by a k-d tree. It may miss a point that is nearer by a factor of 1 + `slack`."""

    def __init__(self, points: Tensor, slack: float = 0) -> None:
        self.tree, self.slack = cKDTree(points.detach().numpy(), balanced_tree=False), slack

    def __call__(self, places: Tensor, count: int) -> Tensor:
        return torch.from_numpy(self.tree.query(places.numpy(), count, self.slack)[1])
