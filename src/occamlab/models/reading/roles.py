"""What each parameter of a module is for. Needs no data and no tracing, so it always works."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab.models.torch_private import Convolution, RunningNorm, is_weight_norm

Role = Literal[
    "linear", "convolution", "embedding", "attention", "recurrent", "bias", "gain", "other"
]

_NORMS = (RunningNorm, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)
_RAW_WEIGHTS = ("weight", "weight_orig", "weight_v")


@dataclass(frozen=True)
class ParameterRole:
    """One parameter. `tied` holds its other names; a table that is looked up is an embedding.

    A convolution's fans count the kernel's positions and one group's channels. An embedding's
    `fan_in` is its number of rows. A bias or a gain has `fan_in` 1.
    """

    name: str
    role: Role
    shape: tuple[int, ...]
    fan_in: int
    fan_out: int
    tied: tuple[str, ...]
    frozen: bool


def parameter_roles(module: nn.Module) -> tuple[ParameterRole, ...]:
    """A row for each of `module.parameters()`, in that order.

    A lazy parameter that has seen no input yet has the shape () and fans of 0.
    """
    rows = []
    for uses in parameter_uses(module).values():
        chosen = min(uses, key=lambda use: (use.role != "embedding", use.role == "other", use.role))
        first, *tied = (use.name for use in uses)
        rows.append(replace(chosen, name=first, tied=tuple(tied)))
    return tuple(rows)


def parameter_uses(module: nn.Module) -> dict[nn.Parameter, list[ParameterRole]]:
    """Each parameter's role in every layer that holds it."""
    uses: dict[nn.Parameter, list[ParameterRole]] = {}
    for name, parameter in module.named_parameters(remove_duplicate=False):
        layer, attribute = owner(module, name)
        lazy = nn.parameter.is_lazy(parameter)
        shape = () if lazy else tuple(parameter.shape)
        role = _role(layer, attribute, len(shape))
        fan_in, fan_out = (0, 0) if lazy else fans(layer, role, shape)
        use = ParameterRole(name, role, shape, fan_in, fan_out, (), not parameter.requires_grad)
        uses.setdefault(parameter, []).append(use)
    return uses


def require_real(named_parameters: Iterable[tuple[str, torch.Tensor]]) -> None:
    """Frozen parameters are never drawn or stepped, so they may be complex."""
    for name, parameter in named_parameters:
        if parameter.is_complex() and parameter.requires_grad:
            raise InputError(
                f"{name} is complex, and only real parameters are supported. Store its real and "
                "imaginary parts, and join them in the forward pass with torch.complex."
            )


def layer_role(layer: nn.Module) -> Role:
    """The role of the layer's `weight`."""
    if isinstance(layer, nn.Linear) or _is_transposed_linear(layer):
        return "linear"
    if isinstance(layer, Convolution):
        return "convolution"
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
        return "embedding"
    return "gain" if isinstance(layer, _NORMS) else "other"


def fans(layer: nn.Module, role: Role, shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) < 2 or role in ("bias", "gain"):
        return 1, math.prod(shape)
    if isinstance(layer, Convolution) and role == "convolution":
        positions = math.prod(layer.kernel_size)
        return (
            layer.in_channels // layer.groups * positions,
            layer.out_channels // layer.groups * positions,
        )
    if role == "embedding" or _is_transposed_linear(layer):
        return shape[0], shape[1]
    return math.prod(shape[1:]), shape[0]


def _is_transposed_linear(layer: nn.Module) -> bool:
    """Hugging Face's `Conv1D` is a linear layer that stores its weight as (in, out)."""
    return type(layer).__name__ == "Conv1D" and hasattr(layer, "nf")


def owner(module: nn.Module, name: str) -> tuple[nn.Module, str]:
    """The layer that uses a parameter, and its name there, seen through parametrizations."""
    *path, attribute = name.split(".")
    if path[-2:-1] == ["parametrizations"] and attribute.startswith("original"):
        layer = module.get_submodule(".".join(path[:-2]))
        parametrization = next(module.get_submodule(".".join(path)).children())
        is_length = is_weight_norm(parametrization) and attribute == "original0"
        return layer, "weight_g" if is_length else path[-1]
    return module.get_submodule(".".join(path)), attribute


def _role(layer: nn.Module, attribute: str, dimensions: int) -> Role:
    if "bias" in attribute.split("_"):
        return "bias"
    if attribute == "weight_g":
        return "gain"
    if isinstance(layer, nn.RNNBase | nn.RNNCellBase):
        return "recurrent"
    if isinstance(layer, nn.MultiheadAttention):
        return "attention"
    if attribute in _RAW_WEIGHTS and layer_role(layer) != "other":
        return layer_role(layer)
    if type(layer).__name__.endswith("Norm") and dimensions == 1:  # a norm written by hand
        return "bias" if attribute in ("beta", "shift") else "gain"
    return "other"


def takes_tokens(model: nn.Module) -> bool:
    return any(layer_role(layer) == "embedding" for layer in model.modules())


def linear_layers(module: nn.Module) -> dict[str, nn.Module]:
    """By name, convolutions included."""
    return {n: m for n, m in module.named_modules() if layer_role(m) in ("linear", "convolution")}
