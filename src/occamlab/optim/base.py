"""What it takes to be a torch optimiser that knows the layers behind its parameters."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import nn

from occamlab.arguments import real_number
from occamlab.errors import InputError
from occamlab.models.spectral import Layout, layout_by_shape, layouts

Parameters = Iterable[torch.Tensor] | Iterable[dict[str, Any]]


class Entry(NamedTuple):
    """A parameter that has a gradient at this step."""

    parameter: torch.Tensor
    gradient: torch.Tensor
    layout: Layout
    group: dict[str, Any]


class LayerwiseOptimizer(torch.optim.Optimizer):
    """Counters and settings live in the groups, the one place that `state_dict` keeps exactly."""

    def __init__(
        self, model: nn.Module, params: Parameters | None, defaults: dict[str, Any]
    ) -> None:
        self._layouts: dict[torch.Tensor, Layout] = dict(layouts(model).items())
        self._names: dict[torch.Tensor, str] = {p: name for name, p in model.named_parameters()}
        if not self._layouts:
            raise InputError("The model has no parameters to train.")
        defaults["lr"] = real_number("lr", defaults["lr"], 0)
        super().__init__(model.parameters() if params is None else params, defaults)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_layouts": self._layouts, "_names": self._names}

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
            Entry(p, p.grad.to_dense(), self._layouts.get(p) or layout_by_shape(p.shape), group)
            for group in self.param_groups
            for p in group["params"]
            if p.grad is not None and p.requires_grad and p.numel()
        ]
        if entries:
            with torch.no_grad(), torch.autocast(entries[0].parameter.device.type, enabled=False):
                self._update(entries, depth=max(1, sum(entry.layout.layers for entry in entries)))
        return loss

    def _update(self, entries: list[Entry], depth: int) -> None:
        raise NotImplementedError

    def _finite_values(self, entries: list[Entry], sizes: list[torch.Tensor]) -> list[float]:
        """One number for each gradient, fetched from the device together."""
        values = torch.stack([size.to(sizes[0]) for size in sizes]).tolist()
        for entry, value in zip(entries, values, strict=True):
            if not math.isfinite(value):
                name = self._names.get(entry.parameter, "a parameter")
                raise FloatingPointError(
                    f"The gradient of {name} is NaN or infinite. No weight was changed."
                )
        return values


def at_least_float32(tensor: torch.Tensor) -> torch.dtype:
    """Half precision is too coarse for norms and running averages."""
    return torch.promote_types(tensor.dtype, torch.float32)


def widest_dtype(tensor: torch.Tensor) -> torch.dtype:
    """For norms: the squares of float32 gradients can underflow or overflow."""
    return torch.float32 if tensor.device.type == "mps" else torch.float64
