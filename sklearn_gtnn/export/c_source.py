"""C source from the parts of the templates, with a count of the memory that it needs."""

import re
import textwrap
from importlib.resources import files
from string import Template

import torch
from torch import Tensor

from sklearn_gtnn.export.c_precision import (
    float32_numbers,
    in_float32,
)

_TEMPLATES = "model.c.in", "dense.c.in", "monotone.c.in", "sparse.c.in", "neighbors.c.in"
# The templates' parts begin at lines such as "/* [form] */".
_PART = re.compile(r"^/\* \[([a-z ]+)\] \*/\n", re.MULTILINE)
# For scalars, saved registers and padding, in calls that nest five deep. On x86-64, gcc takes
# about 300 bytes at -Os, 600 at -O0, and 1,100 at -O3 with AVX2.
_FRAME_BYTES = 1536


class Source:
    """Parts are written for doubles, and come out in the `dtype`."""

    def __init__(self, name: str, dtype: str) -> None:
        _, *pieces = _PART.split(
            "".join((files(__package__) / f).read_text("ascii") for f in _TEMPLATES)
        )
        self.templates = dict(zip(pieces[::2], map(Template, pieces[1::2]), strict=True))
        self.name, self.dtype, self.parts = name, getattr(torch, dtype), list[str]()
        #: The numbers in the parts' local arrays. All are summed, as a compiler may merge frames.
        #: A function that has such arrays is marked OWN_FRAME, so that none counts twice.
        self.n_locals = 0
        #: The room that a member's backward pass needs, past the `dx` that it is given.
        self.n_derivatives = 0
        self.constant_bytes = 0

    def filled(self, part: str, **fields: object) -> str:
        """Tensors become initializers."""
        texts = {k: self._initializer(v) if isinstance(v, Tensor) else v for k, v in fields.items()}
        return self.templates[part].substitute(texts, name=self.name)

    def add(self, part: str, n_locals: int = 0, **fields: object) -> None:
        self.parts.append(self.filled(part, **fields))
        self.n_locals += n_locals

    def stack_bytes(self, n_more: int = 0) -> int:
        return _FRAME_BYTES + (self.n_locals + n_more) * self.dtype.itemsize

    def text(self, **head: object) -> str:
        code = "\n".join([self.filled("head", **head), *self.parts])
        return in_float32(code) if self.dtype == torch.float32 else code

    def _initializer(self, values: Tensor) -> str:
        """Flat, row by row. C has no empty arrays."""
        is_real = values.is_floating_point()
        self.constant_bytes += max(values.numel(), 1) * (self.dtype.itemsize if is_real else 4)
        if is_real and self.dtype == torch.float32:
            numbers, width = float32_numbers(values), 88  # each has yet to get its suffix
        else:
            numbers, width = list(map(repr, values.flatten().tolist())), 96
        lines = textwrap.wrap(", ".join(numbers) or "0", width, break_on_hyphens=False)
        return "{\n" + "".join(f"    {line}\n" for line in lines) + "}"
