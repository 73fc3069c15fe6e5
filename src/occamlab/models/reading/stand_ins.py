"""Stand-ins for models that cannot be drawn as they are, so that a report can still be made."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

import torch
from torch import nn

from occamlab.models.reading.sources import NamedModel
from occamlab.models.running.copying import private_copy, unwrapped
from occamlab.models.running.devices import CPU

_LISTED = "Layers that the model keeps in a plain list or dict are drawn, but not trained."
_IMITATED = (
    "The module's initialisation is not its layers' default, so it is imitated: each random tensor "
    "is drawn from a normal law of its present scale. Pass a function that builds the model to use "
    "the exact one."
)
_FEW_VALUES, _STANDARD_ERRORS = 3, 5


def stand_ins(named: NamedModel) -> Iterator[NamedModel]:
    """For a located model, the most faithful first."""
    model, notes = named.model, named.notes
    if not isinstance(model, nn.Module):
        build = wraps(model, updated=())(lambda **arguments: _adopting(model(**arguments)))
        yield replace(named, model=build, notes=(*notes, _LISTED))
        return
    if listed_layers(module := _adopting(private_copy(unwrapped(model), CPU))):
        yield replace(named, model=module, notes=(notes := (*notes, _LISTED)))
    yield replace(named, model=_imitator(module), notes=(*notes, _IMITATED))


def listed_layers(module: nn.Module) -> list[str]:
    """The layers that a stand-in took from plain containers, with names such as `blocks[0]`."""
    return [name for name, _ in module.named_modules() if name.endswith("]")]


def _adopting(module: Any) -> Any:
    """Register such layers, frozen: an optimiser of the user's would not see them either."""
    if isinstance(module, nn.Module):
        known = set(module.modules())
        for parent in [each for each in module.modules() if not isinstance(each, nn.Sequential)]:
            for key, value in list(vars(parent).items()):
                for name, layer in _contained(key, value):
                    if layer not in known and list(_adopting(layer).parameters()):
                        known.add(layer)
                        parent.add_module(name.replace(".", "_"), layer.requires_grad_(False))
    return module


def _contained(name: str, value: Any) -> Iterator[tuple[str, nn.Module]]:
    if isinstance(value, nn.Module):
        yield name, value
    elif isinstance(value, list | tuple | Mapping):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _contained(f"{name}[{key}]", item)


def _imitator(module: nn.Module) -> Callable[[], nn.Module]:
    adopted = {p for name in listed_layers(module) for p in module.get_submodule(name).parameters()}
    fills = {
        name: _fill_like(parameter.detach())
        for name, parameter in module.named_parameters()
        if (parameter.requires_grad or parameter in adopted) and not nn.parameter.is_lazy(parameter)
    }

    def build() -> nn.Module:
        twin = private_copy(module)
        with torch.no_grad():
            for name, fill in fills.items():
                fill(twin.get_parameter(name))
        return twin

    return build


def _fill_like(values: torch.Tensor) -> Callable[[torch.Tensor], object]:
    """What was plainly set by hand is kept: a constant, an identity, a forget gate's bias."""
    distinct = values.unique() if values.is_floating_point() else None
    if distinct is not None and len(distinct) == 1:
        return lambda tensor: tensor.fill_(distinct.item())
    if distinct is None or len(distinct) <= min(_FEW_VALUES, values.numel() // 2):
        return lambda tensor: tensor
    used = values.reshape(len(values), -1).any(1)  # a padding token's row is zero
    drawn = values[used].double()
    mean, size = drawn.mean().item(), drawn.square().mean().sqrt().item()
    if abs(mean) <= _STANDARD_ERRORS * size / math.sqrt(drawn.numel()):
        mean = 0.0
    elif values.ndim < 2:
        return lambda tensor: tensor

    def fill(tensor: torch.Tensor) -> None:
        tensor.normal_(mean, math.sqrt(max(size**2 - mean**2, 0)))
        for row in (~used).nonzero().flatten().tolist():
            tensor[row].fill_(0)

    return fill
