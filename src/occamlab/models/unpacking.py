"""Handing a packed row back to a model as the dictionary that it came from."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from occamlab.errors import InputError
from occamlab.messages import listing
from occamlab.models.copying import unwrapped, working_dtype

if TYPE_CHECKING:  # `data` loads pandas, which a worker that only draws models does not need
    from occamlab.data.packing import Layout


class Unpacking(nn.Module):
    """Calls `model` with the entries as keywords, or as one dictionary if it takes one argument."""

    def __init__(self, model: nn.Module, layout: Layout) -> None:
        super().__init__()
        self.model, self.layout = unwrapped(model), layout
        self.keywords = _takes_keywords(self.model, [entry.key for entry in layout])
        real = any(entry.kind == "real" for entry in layout)
        self.input_dtype = torch.float64 if real else torch.int64  # holds every entry exactly

    def forward(self, x: torch.Tensor) -> Any:
        dtypes = {"boolean": torch.bool, "integer": torch.int64, "real": working_dtype(self.model)}
        parts = x.split([entry.size for entry in self.layout], dim=1)
        inputs = {
            entry.key: part.reshape(len(x), *entry.shape).to(dtypes[entry.kind]).contiguous()
            for entry, part in zip(self.layout, parts, strict=True)
        }
        return self.model(**inputs) if self.keywords else self.model(inputs)


def as_given(module: nn.Module) -> nn.Module:
    """The user's own module, which takes the dictionary."""
    return module.model if isinstance(module, Unpacking) else module


def _takes_keywords(model: nn.Module, keys: list[str]) -> bool:
    signature = inspect.signature(model.forward)
    try:
        signature.bind(**dict.fromkeys(keys))
    except TypeError as error:
        first = next(iter(signature.parameters), None)
        try:
            signature.bind({})
        except TypeError:
            first = None
        if first is None or first in keys:
            raise InputError(
                f"The inputs have the entries {listing(keys)}, but the model's forward takes "
                f"{listing(list(signature.parameters))}: {error}."
            ) from None
        return False
    return True
