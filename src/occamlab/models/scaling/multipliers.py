"""Layers that compute with a constant times the stored parameter, and can be copied and pickled."""

import math
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize

from occamlab._core.errors import InputError
from occamlab.models.scaling.optimizer_guard import watch
from occamlab.models.zoo.language import Block


class Multiplier(nn.Module):
    """A torch parametrization: the layer sees `factor` times the parameter that is trained.

    `optimizer` is the kind that the factor was chosen for.
    """

    def __init__(self, factor: float, optimizer: str) -> None:
        super().__init__()
        self.factor = factor
        self.optimizer = optimizer

    def forward(self, stored: torch.Tensor) -> torch.Tensor:
        return stored * self.factor

    def right_inverse(self, effective: torch.Tensor) -> torch.Tensor:
        return effective / self.factor

    def extra_repr(self) -> str:
        return f"{self.factor:.4g}, optimizer={self.optimizer!r}"

    def reset_parameters(self) -> None:
        # The layer's own reset would give torch's scales, and so sample the wrong prior.
        raise InputError("The initial scales of a model from parameterize cannot be reset")

    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor(math.log2(self.factor), dtype=torch.float64)

    def set_extra_state(self, state: torch.Tensor) -> None:
        if not math.isclose(state, math.log2(self.factor), rel_tol=0.01, abs_tol=0.01):
            raise InputError(
                f"These weights were saved with a multiplier of {2 ** float(state):.4g}, where "
                f"this model has {self.factor:.4g}. Call parameterize with the same scheme and "
                "optimizer as when they were saved."
            )


class ShrinkQueries(nn.Module):
    """Multiplies the first `count` entries along one axis: those that make the queries.

    Trained queries and keys are correlated, so their product grows like a head's size, not like its
    root (Yang et al. 2022, Tensor Programs V, Definition 4.1).
    """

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


def multiply(layer: nn.Module, name: str, *steps: nn.Module) -> None:
    """Pass one of the layer's parameters through `steps`, leaving its stored values as they are."""
    stored = getattr(layer, name).detach().clone()
    for step in steps:
        parametrize.register_parametrization(layer, name, step)
    lists: Any = layer.parametrizations
    lists[name].original.detach().copy_(stored)
    _adopt(layer, parametrize.type_before_parametrizations(layer), tuple(lists))


def _adopt(layer: nn.Module, base: type, names: tuple[str, ...]) -> None:
    """Give the layer a class like torch's own for parametrized layers, which cannot be pickled."""
    members = {name: property(partial(_read, name), partial(_write, name)) for name in names}
    layer.__class__ = type(
        f"Parametrized{base.__name__}", (base,), {**members, "__reduce_ex__": _reduce}
    )
    watch(layer)


def _read(name: str, layer: Any) -> torch.Tensor:
    return layer.parametrizations[name]()


def _write(name: str, layer: Any, value: torch.Tensor) -> None:
    layer.parametrizations[name].right_inverse(value)


def _reduce(layer: Any, protocol: int) -> tuple[Any, ...]:
    base = parametrize.type_before_parametrizations(layer)
    return _empty_layer, (base, tuple(layer.parametrizations)), layer.__getstate__()


def _empty_layer(base: Any, names: tuple[str, ...]) -> nn.Module:
    """Pickled models name this function."""
    layer = base.__new__(base)
    _adopt(layer, base, names)
    return layer
