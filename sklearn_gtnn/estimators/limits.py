"""Refusing, before anything is allocated, what can't fit in memory."""

import os

import torch

from sklearn_gtnn.nn import Architecture

#: Past this, Levenberg–Marquardt's blocks would reach each parameter too seldom to be of use.
MAX_LM_PARAMS = 200_000

# Weights, gradients, optimizer state, the moving average and the best weights so far.
_COPIES = {"adam": 8, "muon": 8, "lbfgs": 70, "lm": 10}
# The fewest rows in a training chunk, times the tensors of that size that a step keeps.
_ROWS_IN_FLIGHT = 128 * 4


def available_memory(device: str) -> float:
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    if not hasattr(os, "sysconf"):  # Windows
        return 64e9
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def require_memory(n_bytes: float, what: str, remedy: str, device: str = "cpu") -> None:
    if n_bytes > (available := available_memory(device)):
        raise ValueError(
            f"{what} needs about {n_bytes / 1e9:,.0f} GB of memory, and device {device!r} has "
            f"{available / 1e9:,.0f} GB. {remedy}."
        )


def check_size(shape: Architecture, solver: str, dtype: str, device: str) -> None:
    n_params = shape.n_params
    has_full_q = any(neuron.form == "full" for neuron in shape.neurons)
    remedy = f"Lower {'rank (try rank=2), ' * has_full_q}width or n_estimators, or set max_params"
    if solver == "lm" and (size := n_params // shape.n_members) > MAX_LM_PARAMS:
        raise ValueError(
            f"solver='lm' takes up to {MAX_LM_PARAMS:,} parameters, and width={shape.widths} gives "
            f"{size:,}, whose Gauss–Newton matrix would need {8 * size**2 / 1e9:,.0f} GB of "
            f"memory. {remedy}, or use solver='adam'."
        )
    per_row = sum(
        neuron.n_form_entries(n_inputs) + (2 + neuron.n_maps) * width
        for neuron, n_inputs, width in shape.general_layers
    )
    numbers = _COPIES[solver] * n_params + _ROWS_IN_FLIGHT * shape.n_members * per_row
    what = f"Training {n_params:,} parameters (width={shape.widths}) with solver={solver!r}"
    require_memory(numbers * getattr(torch, dtype).itemsize, what, remedy, device)
