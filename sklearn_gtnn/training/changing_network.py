"""The network that callbacks see while a learner tries several kinds."""

from dataclasses import replace
from typing import Any

from sklearn_gtnn.nn import Architecture, Network


class ChangingNetwork(Network):
    """Its state notes its depth and activation, so that a checkpoint of any kind loads.

    `kinds` are the shapes that it may take, whatever their widths and members.
    """

    def __init__(self, kinds: list[Architecture], **place: Any) -> None:
        super().__init__(kinds[0], start="zero", **place)
        self.kinds, self.was_loaded = kinds, False

    def become(self, network: Network) -> None:
        self._built_as = network.architecture
        for name in ("warp", "embedding", "skip", "layers", "output"):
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
        if kind := getattr(state_dict, "_metadata", {}).get("", {}).get("kind"):
            if not (shapes := [shape for shape in self.kinds if kind.startswith(_kind(shape))]):
                raise ValueError(f"The saved network, {kind}, isn't one that these settings allow.")
            n_members, warped = len(state_dict["output.weight"]), "warp.bends.value" in state_dict
            shape = replace(shapes[0], n_members=n_members, warped=warped)
            self.become(Network(shape, start="zero").to(self.any_weight))
        self.was_loaded = True
        return super().load_state_dict(state_dict, *args, **kwargs)


def _kind(shape: Architecture) -> str:
    return f"depth {shape.depth} with {shape.activation}"
