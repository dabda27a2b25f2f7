"""Refusing, before anything is allocated, what can't fit in memory."""

import os

import torch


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
