"""Attention scores divided by the head's size, not by its square root.

Trained queries and keys are correlated, so their product grows like the size itself
(Yang et al. 2022, Tensor Programs V, Definition 4.1).
"""

from typing import Any

import torch
from torch import nn

from occamlab.models.zoo.language import Block


class ShrinkQueries(nn.Module):
    """Multiplies the first `count` entries along one axis: those that make the queries."""

    def __init__(self, factor: float, count: int, axis: int) -> None:
        super().__init__()
        self.factor, self.count, self.axis = factor, count, axis

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        sizes = [self.count, values.shape[self.axis] - self.count]
        queries, rest = values.split(sizes, self.axis)
        return torch.cat([queries * self.factor, rest], self.axis)

    def as_hook(self, layer: nn.Module, inputs: Any, output: torch.Tensor) -> torch.Tensor:
        return self(output)


def query_steps(layer: nn.Module, name: str) -> list[nn.Module]:
    """What to apply to a parameter of torch's attention, which has no query layer to hook."""
    if isinstance(layer, nn.MultiheadAttention) and name.startswith(("in_proj_", "q_proj_")):
        return [ShrinkQueries(layer.head_dim**-0.5, layer.embed_dim, 0)]
    return []


def hook_queries(model: nn.Module) -> None:
    """The same for the built-in transformer."""
    for block in model.modules():
        if isinstance(block, Block):
            width = block.query.out_features
            shrink = ShrinkQueries((width // block.heads) ** -0.5, width, -1)
            block.query.register_forward_hook(shrink.as_hook)
