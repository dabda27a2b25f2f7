"""NumPy's views of the tensors that every step of a fit uses."""

from collections.abc import Hashable

import numpy as np
from torch import Tensor


class Views:
    """Making a view costs as much as a small tensor's arithmetic, and lets go of the GIL."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[list[int], list[np.ndarray]]] = {}

    def of(self, key: Hashable, *tensors: Tensor) -> list[np.ndarray]:
        """Those made for this `key` before, unless a tensor has had its memory replaced."""
        addresses = list(map(Tensor.data_ptr, tensors))
        if (known := self._known.get(key)) is None or known[0] != addresses:
            known = self._known[key] = addresses, [tensor.detach().numpy() for tensor in tensors]
        return known[1]
