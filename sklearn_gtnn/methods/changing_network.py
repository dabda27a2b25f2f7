"""The network that callbacks see while a solver tries several kinds."""

from dataclasses import replace
from typing import Any

from sklearn_gtnn.nn import Architecture, Network


class ChangingNetwork(Network):
    """Its state notes its depth and activation, so that a checkpoint of any kind loads.

    `kinds` are the shapes that it may take, whatever their widths.
    """

    def __init__(self, network: Network, kinds: list[Architecture]) -> None:
        super().__init__(network.architecture, start="zero", device="meta")
        self.kinds, self.was_loaded = kinds, False
        self.become(network)

    def become(self, network: Network) -> None:
        self._built_as = network.architecture
        for name in ("warp", "embedding", "skip", "layers", "output", "monotone"):
            setattr(self, name, getattr(network, name))

    def __reduce__(self) -> tuple:
        """A copy or a pickle is an ordinary network."""
        state = {k: v for k, v in vars(self).items() if k not in ("kinds", "was_loaded")}
        return object.__new__, (Network,), state

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        state = super().state_dict(*args, **kwargs)
        # Beside the weights, so that the keys stay those of any `Network`.
        state._metadata[""]["kind"] = _kind(self.architecture)  # type: ignore[attr-defined]
        return state

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        kind = getattr(state_dict, "_metadata", {}).get("", {}).get("kind")
        if kind not in (None, _kind(self.architecture)):
            n_members = len(state_dict["output.weight"])
            shapes = (
                replace(each, warped=warped, n_members=n_members)
                for each in self.kinds
                for warped in (False, True)
            )
            shape = next((shape for shape in shapes if _kind(shape) == kind), None)
            if shape is None:
                raise ValueError(f"The saved network, {kind}, isn't one that these settings allow.")
            like = self.output.weight
            self.become(Network(shape, start="zero", device=like.device, dtype=like.dtype))
        self.was_loaded = True
        return super().load_state_dict(state_dict, *args, **kwargs)


def _kind(shape: Architecture) -> str:
    # Only random features are warped, and only they choose their number of members.
    averaged = f", {shape.n_members} members" * (shape.warped and shape.n_members > 1)
    return f"depth {shape.depth} with {shape.activation}{', warped' * shape.warped}{averaged}"
