"""Momentum, normalised in the norm that suits each layer."""

import math
import warnings
from typing import Any

import torch
from torch import nn

from occamlab.arguments import real_number, whole_number
from occamlab.optim.base import (
    Entry,
    LayerwiseOptimizer,
    Parameters,
    at_least_float32,
    widest_dtype,
)
from occamlab.optim.orthogonal import NEGLIGIBLE, OrthogonalSteps
from occamlab.optim.trained import looks_trained, root_mean_square

_RATE, _RATE_STEPS = 0.12, 300  # a one-layer network's peak step, in a run of this length
_SHORTEST_RUN = 30
_WARM_UP_SHARE, _WARM_UP_STEPS = 0.02, 20
_TRAINED_SHARE = 0.1  # full steps would erase what pretrained weights hold
_VECTOR_SHARE = 0.1  # a full step in a bias would drown a faint signal in a deep network
_MOMENTUM, _SIZE_MEMORY = 0.9, 0.99


class Modular(LayerwiseOptimizer):
    """Steps of a set size in each layer's own norm, with one default for all tasks.

    For L weight matrices, each with Nesterov momentum M = U S Vᵀ,

        W ← W - lr · r(t) / sqrt(L) · sqrt(d_out / d_in) · U Vᵀ.

    The norms are those of Large et al., "Scalable optimization in the modular norm"
    (arXiv:2405.14813). It works from any initialisation, takes smaller steps in weights that have
    been trained before, and ignores the scale of the loss. The constructor leaves the weights
    alone. docs/optimizers.md gives r(t) and the other rules.

    Args:
        model: The module. Scales are read from its layers.
        steps: The length of the run, if known: the rate then falls to zero by its end.
        weight_decay: Shrinks weights, but not biases or gains, by this times the rate.
        lr: Multiplies every step; this is the one that schedulers change.
        params: Parameters or parameter groups, if not all of the model's.

    >>> model, x = nn.Linear(3, 2), torch.eye(3)
    >>> optimizer = Modular(model, steps=200)
    >>> for _ in range(200):
    ...     optimizer.zero_grad()
    ...     loss = (model(x) - x[:, :2]).square().mean()
    ...     loss.backward()
    ...     optimizer.step()
    >>> loss.item() < 1e-4
    True
    """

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
            "momentum": _MOMENTUM,
            "weight_decay": real_number("weight_decay", weight_decay, 0),
            "steps": None if steps is None else whole_number("steps", steps, 1),
            "step": 0,
            "fine_tuning": None,
        }
        super().__init__(model, params, defaults)

    @property
    def fine_tuning(self) -> bool | None:
        """Whether the model looked pretrained at the first step; None before it."""
        return self.param_groups[0]["fine_tuning"]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # torch has just rounded the state of half-precision parameters to their dtype.
        for saved, group in zip(state_dict["param_groups"], self.param_groups, strict=True):
            for index, parameter in zip(saved["params"], group["params"], strict=True):
                for name, value in state_dict["state"].get(index, {}).items():
                    if isinstance(value, torch.Tensor):
                        exact = value.to(parameter.device, at_least_float32(parameter), copy=True)
                        self.state[parameter][name] = exact

    def _update(self, entries: list[Entry], depth: int) -> None:
        gradients = [entry.gradient for entry in entries]
        norms = [torch.linalg.vector_norm(g, dtype=widest_dtype(g)) for g in gradients]
        sizes = self._finite_values(entries, norms)
        self._advance()
        if self.fine_tuning is None:
            found = [looks_trained(e.parameter) for e in entries if e.layout.kind == "matrix"]
            self.param_groups[0]["fine_tuning"] = 2 * sum(found) > len(found)
        matrices = OrthogonalSteps()
        for entry, size in zip(entries, sizes, strict=True):
            if size < NEGLIGIBLE:
                continue
            parameter, _, layout, group = entry
            rate = float(group["lr"]) * _schedule(group["step"], group["steps"]) / math.sqrt(depth)
            rate *= self._share(entry)
            if group["weight_decay"] and layout.kind != "vector":
                parameter.mul_(math.exp(-rate * group["weight_decay"]))
            direction = self._look_ahead(entry)
            if layout.kind == "matrix":
                matrices.add(parameter, layout, direction, rate * layout.scale)
                continue
            rate *= layout.scale * (_VECTOR_SHARE if layout.kind == "vector" else 1)
            usual = self._usual_norms(entry)
            layout.split(parameter).addcdiv_(layout.split(direction), usual, value=-rate)
        matrices.apply()

    def _advance(self) -> None:
        step = self.param_groups[0]["step"] + 1  # a group that is added later joins the schedule
        if any(step - 1 == group["steps"] for group in self.param_groups):
            warnings.warn(
                f"Modular was given steps={step - 1}, and its rate has now decayed. "
                "Further steps will barely change the model.",
                stacklevel=2,
            )
        for group in self.param_groups:
            group["step"] = step

    def _share(self, entry: Entry) -> float:
        """The part of a full step that a parameter takes, fixed at its first step."""
        parameter, kind, state = entry.parameter, entry.layout.kind, self.state[entry.parameter]
        if "share" not in state:
            is_new = not self.fine_tuning or (kind == "matrix" and not looks_trained(parameter))
            state["share"] = 1.0 if is_new else _TRAINED_SHARE
            if kind == "rows" and not is_new:  # pretrained embeddings are often far under unit size
                state["share"] *= min(1.0, root_mean_square(parameter) or 1.0)
        return state["share"]

    def _look_ahead(self, entry: Entry) -> torch.Tensor:
        """Nesterov's momentum."""
        gradient = entry.gradient.to(at_least_float32(entry.parameter))
        state, momentum = self.state[entry.parameter], entry.group["momentum"]
        if "momentum" not in state:
            state["momentum"] = torch.zeros_like(gradient)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - momentum), momentum)

    def _usual_norms(self, entry: Entry) -> torch.Tensor:
        """The recent root mean square of the gradient's norm, for each row or vector.

        Dividing by the momentum's own norm would keep a rare token's row moving at full speed long
        after its last gradient.
        """
        state = self.state[entry.parameter]
        norms = entry.layout.norms(entry.gradient, widest_dtype(entry.gradient))
        norms = norms.to(at_least_float32(entry.parameter)) * math.sqrt(1 - _SIZE_MEMORY)
        if "norms" in state:
            norms = torch.hypot(norms, state["norms"] * math.sqrt(_SIZE_MEMORY))
        state["norms"] = norms
        return (norms / math.sqrt(1 - _SIZE_MEMORY ** entry.group["step"])).clamp_(min=NEGLIGIBLE)


def _schedule(step: int, steps: int | None) -> float:
    if steps is None:
        return _RATE * min(step / _WARM_UP_STEPS, 1 / math.sqrt(1 + step / _WARM_UP_STEPS))
    peak = _RATE * (_RATE_STEPS / max(steps, _SHORTEST_RUN)) ** 0.25
    return peak * min(step / (_WARM_UP_SHARE * steps), max(steps - step + 1, 1) / steps)
