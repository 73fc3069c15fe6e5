"""What it takes to be a torch optimiser that knows the layers behind its parameters."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import torch
from torch import nn

from occamlab._core.arguments import real_number
from occamlab._core.errors import InputError
from occamlab.models.reading.roles import require_real
from occamlab.models.scaling.spectral import Layout, layout_by_shape, layouts
from occamlab.optim.frozen import FrozenBody, frozen_body, partner_gains, stored_shapes

Params = Iterable[torch.Tensor] | Iterable[dict[str, Any]]


class Stepped(NamedTuple):
    """A parameter that has a gradient at this step. Any `brake` multiplies its step."""

    parameter: torch.Tensor
    gradient: torch.Tensor
    layout: Layout
    group: dict[str, Any]
    brake: torch.Tensor | None = None


class LayerwiseOptimizer(torch.optim.Optimizer):
    """Counters and settings live in the groups, the one place that `state_dict` keeps exactly."""

    # Adapters are built for Adam, which moves each entry alike at any rank, width and depth. This
    # is an entry's scale, before the depth, until the other factor's gain passes the second number.
    _FACTOR_ENTRY: ClassVar[tuple[float, float]]
    _body: FrozenBody
    _body_for: list[int] | None = None
    # Torch's wrapper only hides it from the compiler, which it takes over a second to import.
    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)

    def __init__(self, model: nn.Module, params: Params | None, defaults: dict[str, Any]) -> None:
        self._layouts: dict[torch.Tensor, Layout] = dict(layouts(model).items())
        self._names: dict[torch.Tensor, str] = {p: name for name, p in model.named_parameters()}
        self._stored = stored_shapes(model)
        if not self._layouts:
            raise InputError("The model has no parameters to train.")
        defaults["lr"] = real_number("lr", defaults["lr"], 0)
        super().__init__(model.parameters() if params is None else params, defaults)

    def __getstate__(self) -> dict[str, Any]:
        read = {"_layouts": self._layouts, "_names": self._names, "_stored": self._stored}
        return {**super().__getstate__(), **read}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        needed = self.defaults.keys() - {"differentiable"}  # torch adds that on loading
        if any(needed - group.keys() for group in state_dict["param_groups"]):
            raise InputError(
                f"That state was saved by another kind of optimiser than {type(self).__name__}. "
                "Load the model's weights alone."
            )
        super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step. A non-finite gradient raises FloatingPointError and changes nothing."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        entries = [
            Stepped(
                p, grad if grad.layout is torch.strided else grad.to_dense(), self._layout(p), group
            )
            for group in self.param_groups
            for p in group["params"]
            if (grad := p.grad) is not None and p.requires_grad and p.numel()
        ]
        require_real((self._name(p), p) for p, *_ in entries if p.is_complex())
        if entries:
            depth = max(1, sum(entry.layout.layers for entry in entries))
            kind = entries[0].parameter.device.type
            is_cast = torch.is_autocast_enabled(kind)
            with torch.no_grad(), torch.autocast(kind, enabled=False) if is_cast else nullcontext():
                self._update(self._on_frozen_body(entries, depth), depth)
        return loss

    def _update(self, entries: list[Stepped], depth: int) -> None:
        raise NotImplementedError

    def _scattered_share(self, trained_part: float) -> float:
        """For a vector among frozen layers, where `trained_part` of the depth is trained."""
        raise NotImplementedError

    def _layout(self, parameter: torch.Tensor) -> Layout:
        return self._layouts.get(parameter) or layout_by_shape(parameter.shape)

    def _name(self, parameter: torch.Tensor) -> str:
        return self._names.get(parameter, f"a parameter of shape {tuple(parameter.shape)}")

    def _trained(self) -> list[torch.Tensor]:
        return [p for group in self.param_groups for p in group["params"] if p.requires_grad]

    def _on_frozen_body(self, entries: list[Stepped], depth: int) -> list[Stepped]:
        trained = self._trained()
        if (ids := list(map(id, trained))) != self._body_for:
            self._body = frozen_body(self._layouts, self._names, set(trained), self._stored)
            self._body_for = ids
        body = self._body
        if not body.depth and not body.partners:
            return entries
        size, free_gain = self._FACTOR_ENTRY
        gains = partner_gains(body.partners)
        brakes = {p: free_gain / gain.clamp(min=free_gain) for p, gain in gains.items()}
        scales = {
            p: size * math.sqrt(depth * max(p.shape[:2]) / math.prod(p.shape[2:])) for p in brakes
        }
        share = self._scattered_share(depth / (depth + body.depth))
        scales |= {p: share * self._layouts[p].scale for p in body.scattered}
        return [
            entry._replace(
                layout=replace(entry.layout, scale=scales[entry.parameter]),
                brake=brakes.get(entry.parameter),
            )
            if entry.parameter in scales
            else entry
            for entry in entries
        ]

    def _finite_values(self, entries: list[Stepped], sizes: torch.Tensor) -> list[float]:
        """One number for each gradient, fetched from the device together."""
        values = sizes.tolist()
        for entry, value in zip(entries, values, strict=True):
            if not math.isfinite(value):
                name = self._name(entry.parameter)
                raise FloatingPointError(
                    f"The gradient of {name} is NaN or infinite. No weight was changed."
                )
        return values


def together(numbers: Sequence[torch.Tensor]) -> torch.Tensor:
    """As one vector, on the device of the first."""
    device = numbers[0].device
    return torch.stack([n if n.device == device else n.to(device) for n in numbers])


def at_least_float32(tensor: torch.Tensor) -> torch.dtype:
    """Half precision is too coarse for norms and running averages."""
    return torch.promote_types(tensor.dtype, torch.float32)


def widest_dtype(tensor: torch.Tensor) -> torch.dtype:
    """For norms: the squares of float32 gradients can underflow or overflow."""
    return torch.float32 if tensor.device.type == "mps" else torch.float64


def are_exact(norms: torch.Tensor) -> bool:
    """Whether no square left float32's range. On a CPU, looking is cheaper than a wider dtype."""
    return all(1e-14 < norm < 1e18 for norm in norms.flatten().tolist())
