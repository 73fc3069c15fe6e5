"""Layers that compute with a constant times the stored parameter, and can be copied and pickled."""

import math
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize

from occamlab._core.errors import InputError
from occamlab.models.scaling.optimizer_guard import watch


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
