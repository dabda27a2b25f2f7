"""skorch's history, without its copy on every access."""

from typing import Any

from skorch.history import History


class FastHistory(History):
    """A `History` whose look-ups in one epoch take constant time, however long the fit."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int):
            return list.__getitem__(self, index)
        if isinstance(index, tuple) and isinstance(index[0], int):
            return History([list.__getitem__(self, index[0])])[0, *index[1:]]
        return super().__getitem__(index)
