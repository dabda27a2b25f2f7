"""A GPU for machines that have none.

Its tensors are CPU tensors with real values, so whole fits run. What makes one "on the GPU" is only
that its storage is in a set, which views therefore share. Every call to torch is intercepted, and
refused where a real device would refuse it. It says nothing of kernels, rounding or speed.
"""

import weakref
from contextlib import ExitStack
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sklearn_gtnn.training.solvers import adam

# These hand a value to Python, or have a result whose size depends on values.
WAITING = {"item", "tolist", "equal", "nonzero", "unique"}
WAITING |= {"__bool__", "__float__", "__index__", "__int__"}
# These take tensors from any mix of devices, and make no new storage.
INDIFFERENT = {"copy_", "view_as", "expand_as", "__set__", "_has_compatible_shallow_copy_type"}


def tensors_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


class StandInGPU(TorchFunctionMode):
    """Within `with StandInGPU("cuda"):` or `StandInGPU("mps")`, that device seems to be there."""

    def __init__(self, kind="cuda"):
        super().__init__()
        self.device = torch.device(kind, 0)
        #: How often the CPU has had to wait for a result.
        self.n_waits = 0
        #: The shape of each tensor that was copied to the device.
        self.uploads = []
        self._storages = weakref.WeakSet()

    def __enter__(self):
        self._patches = ExitStack()
        answers = {
            "torch.cuda.is_available": self.device.type == "cuda",
            "torch.cuda.device_count": 1,
            "torch.cuda.get_device_properties": SimpleNamespace(total_memory=16e9),
        }
        for name, answer in answers.items():
            self._patches.enter_context(mock.patch(name, return_value=answer))
        # Graphs have a stand-in of their own.
        self._patches.enter_context(
            mock.patch.object(adam, "step_and_capture", lambda step, _: step() or step)
        )
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu"):
            return self._converted(*args, **kwargs | ({"device": "cpu"} if name == "cpu" else {}))
        if name == "_parse_to":  # with which a module reads the arguments of its `to`
            device, *others = function(*args, **kwargs)
            return self.device if any(map(self._holds, tensors_in(args))) else device, *others
        if name in INDIFFERENT or name == "device":
            return function(*args, **kwargs)
        if self._is_named(kwargs.get("device")):
            self._check_generator(kwargs)
            # A copy, since `as_tensor` may share its storage with what it was given.
            return self._placed(function(*args, **kwargs | {"device": "cpu"}).clone())
        # A deep copy's second argument is its memo of unrelated tensors.
        operands = tensors_in(args[0] if name == "__deepcopy__" else (args, kwargs))
        if not any(map(self._holds, operands)):
            return function(*args, **kwargs)
        self._check(name, operands, kwargs)
        self.n_waits += name in WAITING
        result = function(*args, **kwargs)
        stays_on_cpu = name == "__getitem__" and not self._holds(args[0])
        return result if stays_on_cpu else self._placed(result)

    def _holds(self, tensor):
        return tensor.untyped_storage() in self._storages

    def _is_named(self, device):
        return device is not None and torch.device(device).type == self.device.type

    def _placed(self, result):
        for tensor in tensors_in(result):
            if self.device.type == "mps" and tensor.dtype == torch.float64:
                raise TypeError("mps has no float64")
            self._storages.add(tensor.untyped_storage())
        return result

    def _attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if not self._holds(tensor):
            return value
        if name == "grad":  # which autograd makes out of this mode's sight
            return self._placed(value)
        places = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
        return places.get(name, value)

    def _converted(self, tensor, *args, **kwargs):
        """`Tensor.to`, whose arguments are a device, a dtype, both, or a tensor to be like."""
        device, dtype = kwargs.get("device"), kwargs.get("dtype") or tensor.dtype
        for argument in args:
            if isinstance(argument, Tensor):
                device, dtype = self.device if self._holds(argument) else "cpu", argument.dtype
            elif isinstance(argument, torch.dtype):
                dtype = argument
            elif isinstance(argument, str | torch.device):
                device = argument
        was_here = self._holds(tensor)
        is_here = was_here if device is None else self._is_named(device)
        if was_here and self.device.type == "mps" and dtype == torch.float64:
            raise TypeError("mps has no float64, even on the way to the CPU")
        if is_here and not was_here:
            self.uploads.append(tuple(tensor.shape))
        self.n_waits += was_here and not is_here and not kwargs.get("non_blocking")
        result = tensor.to(dtype, copy=is_here != was_here or kwargs.get("copy", False))
        return self._placed(result) if is_here else result

    def _check(self, name, operands, kwargs):
        """An operation of which some operand is on the device."""
        self._check_generator(kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError(f"NumPy can't read a tensor on {self.device}")
        # A single number may come from the CPU, and so may the indices into a tensor on the device.
        if name in ("__getitem__", "__setitem__"):
            target, *others = operands
            is_mixed = not self._holds(target) and any(t.ndim and self._holds(t) for t in others)
        else:
            is_mixed = any(tensor.ndim and not self._holds(tensor) for tensor in operands)
        if is_mixed:
            raise RuntimeError(f"{name} got tensors on both the CPU and {self.device}")

    def _check_generator(self, kwargs):
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"A generator on the CPU can't draw on {self.device}")
