"""Momentum, normalised in the norm that suits each layer."""

import math
import warnings
from typing import Any

import torch
from torch import nn

from occamlab._core.arguments import real_number, whole_number
from occamlab.optim.base import LayerwiseOptimizer, Params, Stepped, at_least_float32, widest_dtype
from occamlab.optim.orthogonal import NEGLIGIBLE, OrthogonalSteps

_RATE, _RATE_STEPS = 0.12, 300  # a one-layer network's peak step, in a run of this length
_SHORTEST_RUN = 30
_WARM_UP_SHARE, _WARM_UP_STEPS = 0.02, 20
_TRAINED_SHARE = 0.1  # full steps would erase what pretrained weights hold
_VECTOR_SHARE = 0.1  # a full step in a bias would drown a faint signal in a deep network
_MOMENTUM, _SIZE_MEMORY = 0.9, 0.99
_MARGIN, _SMALL_MATRIX_MARGIN = 1.1, 3
_ITERATIONS = 12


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
        params: Params | None = None,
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

    def state_dict(self) -> dict[str, Any]:
        if self.state or any(parameter.grad is not None for parameter in self._trained()):
            self._allocate()
        return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # torch has just rounded the state of half-precision parameters to their dtype.
        for saved, group in zip(state_dict["param_groups"], self.param_groups, strict=True):
            for index, parameter in zip(saved["params"], group["params"], strict=True):
                for name, value in state_dict["state"].get(index, {}).items():
                    if isinstance(value, torch.Tensor):
                        exact = value.to(parameter.device, at_least_float32(parameter), copy=True)
                        self.state[parameter][name] = exact

    def _update(self, entries: list[Stepped], depth: int) -> None:
        gradients = [entry.gradient for entry in entries]
        norms = [torch.linalg.vector_norm(g, dtype=widest_dtype(g)) for g in gradients]
        sizes = self._finite_values(entries, norms)
        self._allocate()
        if not any(sizes) and not any(group["lr"] for group in self.param_groups):
            return  # torch.distributed.checkpoint asks for the state with such a step
        self._advance()
        if not all(self.state[entry.parameter]["share"] for entry in entries):
            self._choose_shares()
        matrices = OrthogonalSteps()
        for entry, size in zip(entries, sizes, strict=True):
            if size < NEGLIGIBLE:
                continue
            parameter, _, layout, group = entry
            rate = float(group["lr"]) * _schedule(group["step"], group["steps"]) / math.sqrt(depth)
            rate *= self.state[parameter]["share"]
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

    def _factor_entry(self, partner_gain: float) -> float:
        return 0.025 / max(2.0, partner_gain)

    def _scattered_share(self, trained_part: float) -> float:
        return math.sqrt(trained_part)

    def _allocate(self) -> None:
        """Every trained parameter has all of its state, since checkpoints load into what exists."""
        for parameter in self._trained():
            state, layout = self.state[parameter], self._layout(parameter)
            state.setdefault("share", 0.0)  # not yet chosen
            if "momentum" not in state:
                state["momentum"] = torch.zeros_like(parameter, dtype=at_least_float32(parameter))
            if "norms" not in state and layout.kind != "matrix":
                state["norms"] = torch.zeros_like(layout.norms(state["momentum"]))

    def _choose_shares(self) -> None:
        """Fix the part of a full step that each new parameter takes, from the present weights."""
        free, body = self._trained(), self._frozen_body()
        weights = [p for p in {*self._layouts, *free} if self._layout(p).kind == "matrix"]
        readable = (p for p in weights if not p.is_complex() and not p.is_meta)
        learned = {p: looks_trained(p) for p in readable if p not in body.partners}
        free_learned = [learned[p] for p in free if p in learned]
        if self.fine_tuning is None:
            found = _most(list(learned.values())) or _most(free_learned) or bool(body.partners)
            self.param_groups[0]["fine_tuning"] = found
        # Zeros that are shaped like a frozen weight are an offset to it, unless they are part of a
        # whole new network beside a frozen copy.
        on_body = body.depth or not any(p.any() for p in free if p in learned)
        frozen_shapes = {p.shape for p in learned.keys() - set(free) if on_body}
        for parameter in (p for p in free if not self.state[p]["share"]):
            kind = self._layout(parameter).kind
            if kind == "matrix":
                is_offset = parameter.shape in frozen_shapes and not parameter.any()
                gentle = is_offset or (self.fine_tuning and learned.get(parameter))
            else:
                is_learned = _most(free_learned) or (kind == "rows" and looks_trained(parameter))
                gentle = self.fine_tuning and is_learned
            share = _TRAINED_SHARE if gentle else 1.0
            if gentle and kind == "rows":  # pretrained embeddings are often far under unit size
                share *= min(1.0, _root_mean_square(parameter) or 1.0)
            self.state[parameter]["share"] = share

    def _look_ahead(self, entry: Stepped) -> torch.Tensor:
        """Nesterov's momentum."""
        gradient = entry.gradient.to(at_least_float32(entry.parameter))
        state, momentum = self.state[entry.parameter], entry.group["momentum"]
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - momentum), momentum)

    def _usual_norms(self, entry: Stepped) -> torch.Tensor:
        """The recent root mean square of the gradient's norm, for each row or vector.

        Dividing by the momentum's own norm would keep a rare token's row moving at full speed long
        after its last gradient.
        """
        state = self.state[entry.parameter]
        norms = entry.layout.norms(entry.gradient, widest_dtype(entry.gradient))
        norms = norms.to(at_least_float32(entry.parameter)) * math.sqrt(1 - _SIZE_MEMORY)
        state["norms"] = norms = torch.hypot(norms, state["norms"] * math.sqrt(_SIZE_MEMORY))
        return (norms / math.sqrt(1 - _SIZE_MEMORY ** entry.group["step"])).clamp_(min=NEGLIGIBLE)


def looks_trained(weight: torch.Tensor) -> bool:
    """Whether the largest singular value stands clear of those that chance gives.

    For independent entries of deviation d it is close to d (sqrt(rows) + sqrt(columns)), whatever
    their law; orthogonal weights are below that. Training adds directions far above it.
    """
    matrix = weight.flatten(1).to(at_least_float32(weight))
    matrix = matrix - matrix.mean()
    edge = _MARGIN * sum(map(math.sqrt, matrix.shape)) + _SMALL_MATRIX_MARGIN
    start = torch.randn(matrix.shape[1], generator=torch.Generator().manual_seed(0), device="cpu")
    vector = start.to(matrix)
    for _ in range(_ITERATIONS):
        vector = torch.nn.functional.normalize(matrix @ vector @ matrix, dim=0, eps=1e-30)
    return bool((matrix @ vector).norm() > edge * _root_mean_square(matrix))


def _root_mean_square(weight: torch.Tensor) -> float:
    return weight.to(at_least_float32(weight)).square().mean().sqrt().item()


def _most(votes: list[bool]) -> bool:
    return 2 * sum(votes) > len(votes)


def _schedule(step: int, steps: int | None) -> float:
    if steps is None:
        return _RATE * min(step / _WARM_UP_STEPS, 1 / math.sqrt(1 + step / _WARM_UP_STEPS))
    peak = _RATE * (_RATE_STEPS / max(steps, _SHORTEST_RUN)) ** 0.25
    return peak * min(step / (_WARM_UP_SHARE * steps), max(steps - step + 1, 1) / steps)
