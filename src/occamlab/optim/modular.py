"""Momentum, normalised in the norm that suits each layer."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from occamlab.arguments import real_number, whole_number
from occamlab.optim.base import Entry, LayerwiseOptimizer, Parameters, widest_dtype, working_dtype
from occamlab.optim.orthogonal import orthogonalize

T = dict(rate=0.08, power=0.5, vec=0.1, emb=1.0, mom=0.9, warm=0.02, floor=0.0, conv=0.0, rel=0.0)
_NEGLIGIBLE = 1e-16


class Modular(LayerwiseOptimizer):
    def __init__(
        self,
        model: nn.Module,
        *,
        steps: int | None = None,
        weight_decay: float = 0.0,
        lr: float = 1.0,
        params: Parameters | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": T["mom"],
            "weight_decay": real_number("weight_decay", weight_decay, 0),
            "steps": None if steps is None else whole_number("steps", steps, 1),
            "step": 0,
        }
        super().__init__(model, params, defaults)

    def _update(self, entries: list[Entry], depth: int) -> None:
        sizes = [torch.linalg.vector_norm(e.gradient, dtype=widest_dtype(e.gradient)) for e in entries]
        sizes = self._finite_values(entries, sizes)
        for group in self.param_groups:
            group["step"] += 1
        alike: dict[Any, list[Any]] = defaultdict(list)
        for entry, size in zip(entries, sizes, strict=True):
            if size < _NEGLIGIBLE:
                continue
            parameter, gradient, layout, group = entry
            gradient = gradient.to(working_dtype(gradient))
            state = self.state[parameter]
            if not state:
                state["momentum"] = torch.zeros_like(gradient)
            state["momentum"].lerp_(gradient, 1 - group["momentum"])
            ahead = gradient.lerp(state["momentum"], group["momentum"])
            t, n = group["step"], group["steps"]
            schedule = min(t / max(1, T["warm"] * n), (n - t + 1) / n) if n else min(t / 20, (1 + t / 100) ** -0.5)
            rate = float(group["lr"]) * schedule * T["rate"] / depth ** T["power"]
            if layout.kind == "matrix":
                stack = layout.stack(ahead)
                scale = layout.scale
                if T["floor"]:
                    r = stack.shape[1] / stack.shape[2]
                    scale *= max(1, 1 / r) ** (T["floor"] / 2)
                scale /= (stack.shape[0] / layout.blocks) ** T["conv"]
                alike[stack.shape[1:], stack.dtype, stack.device].append((entry, stack, rate * scale))
            else:
                squares = layout.norms(gradient).square()
                if "square" not in state:
                    state["square"] = torch.zeros_like(squares)
                state["square"].lerp_(squares, 0.01)
                norm = (state["square"] / (1 - 0.99**t)).sqrt().clamp(min=_NEGLIGIBLE)
                k = T["vec"] if layout.kind == "vector" else T["emb"]
                layout.split(parameter).addcdiv_(layout.split(ahead), norm, value=-rate * k * layout.scale)
        for items in alike.values():
            stack = torch.cat([item[1] for item in items])
            stack /= torch.linalg.vector_norm(stack, dim=(1, 2), keepdim=True).clamp(min=_NEGLIGIBLE)
            parts = orthogonalize(stack).split([len(item[1]) for item in items])
            for (entry, _, rate), part in zip(items, parts, strict=True):
                entry.parameter.add_(entry.layout.unstack(part, entry.parameter.shape), alpha=-rate)
