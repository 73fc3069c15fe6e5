"""Momentum, normalised in the norm that suits each layer."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.linalg import vector_norm

from occamlab._core.arguments import real_number, whole_number
from occamlab.models import torch_private as lists
from occamlab.optim.base import (
    LayerwiseOptimizer,
    Params,
    Stepped,
    at_least_float32,
    together,
    widest_dtype,
)
from occamlab.optim.matrices import Whitener, new_state, orthogonal_size, stacks
from occamlab.optim.ranks import ddp_wrappers, is_sharded, like, own_part, team, whole

Rates = tuple[float, float]  # of the step and of weight decay

NEGLIGIBLE = 1e-16  # a gradient's norm below this counts as zero
_SHALLOW, _INNER_MASS, _NORMALIZED_GAIN = 4, 3.0, 1.5
_DECAY, _DECAY_STEPS = 0.03, 3000  # in shorter runs the weights have little to forget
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

    _FACTOR_ENTRY = 0.0125, 2.0

    def __init__(
        self,
        model: nn.Module,
        *,
        steps: int | None = None,
        weight_decay: float | None = None,
        lr: float = 1.0,
        params: Params | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": _MOMENTUM,
            "weight_decay": None
            if weight_decay is None
            else real_number("weight_decay", weight_decay, 0),
            "steps": None if steps is None else whole_number("steps", steps, 1),
            "step": 0,
            "fine_tuning": None,
        }
        super().__init__(model, params, defaults)
        self._wrappers = ddp_wrappers(model)
        self._is_plain = _is_plain(model)
        self._whitener = Whitener()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_is_plain": self._is_plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._whitener = Whitener()
        vars(self).setdefault("_wrappers", {})  # a copy steps by itself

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
        if self.state:
            self._allocate()

    def _update(self, entries: list[Stepped], depth: int) -> None:
        norms = _norms([entry.gradient for entry in entries])
        is_new = not all(self.state[entry.parameter].get("share") for entry in entries)
        sizes = self._finite_values(entries, norms) if is_new or norms[0].is_cpu else None
        if is_new:
            self._allocate()
        if sizes and not any(sizes) and not any(group["lr"] for group in self.param_groups):
            return  # torch.distributed.checkpoint asks for the state with such a step
        self._advance()
        if is_new:
            self._choose_shares()
        alike, rates = defaultdict(list), self._rates(entries, depth)
        checked = entries if sizes else self._braked(entries, norms)
        for index, (entry, rate) in enumerate(zip(checked, rates, strict=True)):
            if not sizes or sizes[index] >= NEGLIGIBLE:
                p = entry.parameter
                key = rate, id(entry.group), entry.layout, p.shape, p.dtype, p.device
                alike[(*key, team(p, self._wrappers))].append((entry, norms[index]))
        matrices = []
        for (rate, *_, ranks), found in alike.items():
            stepped, own_norms = zip(*found, strict=True)
            if stepped[0].layout.kind == "matrix":
                matrices += stacks(stepped, ranks, rate)
            else:
                self._move(stepped, self._normalized(stepped, own_norms), rate)
        step = self.param_groups[0]["step"]
        for stack, steps in self._whitener.steps(matrices, self.state, self._look_ahead, step):
            self._move(stack.entries, steps, stack.rate)

    def _braked(self, entries: list[Stepped], norms: Sequence[torch.Tensor]) -> list[Stepped]:
        """Stops on the device what the host would skip or refuse, if it waited for the norms."""
        sizes, braked = together(norms), []
        moving = (sizes >= NEGLIGIBLE) & sizes.isfinite().all()
        for entry, flag in zip(entries, moving.unbind(), strict=True):
            parameter, gradient, _, _, brake = entry
            momentum = own_part(self.state[parameter]["momentum"], parameter)
            moves = flag.to(parameter.device)
            gradient = own_part(gradient, parameter).where(moves, momentum)
            brake = moves.to(momentum) if brake is None else brake * moves
            braked.append(entry._replace(gradient=like(gradient, parameter), brake=brake))
        return braked

    def _rates(self, entries: list[Stepped], depth: int) -> list[Rates]:
        shares = [self.state[entry.parameter]["share"] for entry in entries]
        adapters = self._frozen_body().partners
        weights = [entry.parameter for entry in entries if entry.layout.layers]
        usual = inner = 1 / math.sqrt(depth)  # for changes that add like independent ones
        if min(shares) == 1 and not adapters:
            usual = 1 / math.sqrt(min(depth, _SHALLOW))
            if self._is_plain:  # the layers' changes compound
                inner = min(usual, _INNER_MASS / depth)
            else:
                usual = inner = min(usual, _NORMALIZED_GAIN * inner)
        found, inside = [], set(weights[1:-1])
        for (parameter, _, layout, group, _), share in zip(entries, shares, strict=True):
            rate = float(group["lr"]) * share * (inner if parameter in inside else usual)
            decay = group["weight_decay"]
            if decay is None:  # the last weight stays free to reach outputs of any size
                is_new = layout.kind == "matrix" and share == 1 and parameter not in adapters
                length = min(1, (group["steps"] or group["step"]) / _DECAY_STEPS)
                decay = _DECAY * length if is_new and parameter is not weights[-1] else 0.0
            rate *= _schedule(group["step"], group["steps"])
            found.append((rate, 0.0 if layout.kind == "vector" else decay))
        return found

    def _move(self, alike: Sequence[Stepped], steps: Sequence[torch.Tensor], rates: Rates) -> None:
        layout, (rate, decay) = alike[0].layout, rates
        shrinkage = math.expm1(-rate * decay)
        size = rate * layout.scale * (_VECTOR_SHARE if layout.kind == "vector" else 1)
        if layout.kind == "matrix":
            size *= orthogonal_size(alike[0].parameter.shape, layout.blocks)
        weights = [own_part(entry.parameter, entry.parameter) for entry in alike]
        if any(entry.brake is not None for entry in alike):
            for entry, weight, step in zip(alike, weights, steps, strict=True):
                change = step.mul_(-size).add_(weight, alpha=shrinkage)
                weight.add_(change if entry.brake is None else change.mul_(entry.brake))
            return
        if shrinkage:
            lists.each_mul_(weights, 1 + shrinkage)
        lists.each_add_(weights, steps, alpha=-size)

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

    def _scattered_share(self, trained_part: float) -> float:
        return math.sqrt(trained_part)

    def _allocate(self) -> None:
        """Every trained parameter has all of its state, since checkpoints load into what exists."""
        for parameter in self._trained():
            state, layout = self.state[parameter], self._layout(parameter)
            state.setdefault("share", 0.0)  # not yet chosen
            if "momentum" not in state:
                state["momentum"] = torch.zeros_like(parameter, dtype=at_least_float32(parameter))
            if layout.kind == "matrix" and "refreshes" not in state:
                state.update(new_state(parameter, layout.blocks))
            elif layout.kind != "matrix" and "norms" not in state:
                shape = (layout.blocks, 1, 1) if layout.kind == "rows" else [1] * parameter.ndim
                dtype = at_least_float32(parameter)
                state["norms"] = torch.zeros(shape, dtype=dtype, device=parameter.device)

    def _choose_shares(self) -> None:
        """Fix the part of a full step that each new parameter takes, from the present weights."""
        free, body = self._trained(), self._frozen_body()
        weights = [
            p for p in dict.fromkeys([*self._layouts, *free]) if self._layout(p).kind == "matrix"
        ]
        readable = (p for p in weights if not p.is_complex() and not p.is_meta)
        learned = {p: looks_trained(p) for p in readable if p not in body.partners}
        free_learned = [learned[p] for p in free if p in learned]
        if self.fine_tuning is None:
            found = _most(list(learned.values())) or _most(free_learned) or bool(body.partners)
            self.param_groups[0]["fine_tuning"] = found
        # Zeros that are shaped like a frozen weight are an offset to it, unless they are part of a
        # whole new network beside a frozen copy.
        on_body = body.depth or not any(whole(p).any() for p in free if p in learned)
        frozen_shapes = {p.shape for p in learned.keys() - set(free) if on_body}
        for parameter in (p for p in free if not self.state[p]["share"]):
            kind = self._layout(parameter).kind
            if kind == "matrix":
                is_offset = parameter.shape in frozen_shapes and not whole(parameter).any()
                gentle = is_offset or (self.fine_tuning and learned.get(parameter))
            else:
                is_learned = _most(free_learned) or (kind == "rows" and looks_trained(parameter))
                gentle = self.fine_tuning and is_learned
            share = _TRAINED_SHARE if gentle else 1.0
            if gentle and kind == "rows":  # pretrained embeddings are often far under unit size
                share *= min(1.0, _root_mean_square(parameter) or 1.0)
            self.state[parameter]["share"] = share

    def _look_ahead(self, alike: Sequence[Stepped]) -> Sequence[torch.Tensor]:
        """This rank's parts of Nesterov's momentum."""
        dtype, weight = at_least_float32(alike[0].parameter), alike[0].group["momentum"]
        gradients = [own_part(gradient, p).to(dtype) for p, gradient, *_ in alike]
        momenta = [own_part(self.state[p]["momentum"], p) for p, *_ in alike]
        lists.each_lerp_(momenta, gradients, 1 - weight)
        return lists.each_lerp(gradients, momenta, weight)

    def _normalized(
        self, alike: Sequence[Stepped], norms: Sequence[torch.Tensor]
    ) -> Sequence[torch.Tensor]:
        """The momentum of each row or vector, over the recent root mean square of its gradient.

        Dividing by the momentum's own norm would keep a rare token's row moving at full speed long
        after its last gradient.
        """
        parameter, _, layout, group, _ = alike[0]
        if layout.kind == "rows":
            norms = [whole(vector_norm(e.gradient, dim=1, dtype=norms[0].dtype)) for e in alike]
        kept = [self.state[entry.parameter]["norms"] for entry in alike]
        before = torch.stack(kept)
        newest = together(norms).to(before).view_as(before).nan_to_num_(0, 0)
        usual = torch.hypot(newest * math.sqrt(1 - _SIZE_MEMORY), before * math.sqrt(_SIZE_MEMORY))
        lists.each_copy_(kept, usual.unbind())
        factors = math.sqrt(1 - _SIZE_MEMORY ** group["step"]) / usual.clamp_(min=NEGLIGIBLE)
        factors = factors.squeeze(-1) if layout.kind == "rows" else factors
        parts = [own_part(f, parameter) for f in factors.expand(-1, *parameter.shape).unbind()]
        directions = self._look_ahead(alike)
        lists.each_mul_(directions, parts)
        return directions


def _is_plain(model: nn.Module) -> bool:
    """Models of tokens often normalise by a function, which leaves no layer to find."""
    return not any(re.search("Norm(?!al)|Embedding", type(m).__name__) for m in model.modules())


def _norms(gradients: list[torch.Tensor]) -> Sequence[torch.Tensor]:
    if any(is_sharded(g) for g in gradients):
        return [whole(vector_norm(g, dtype=widest_dtype(g))) for g in gradients]
    return lists.each_norm(gradients, 2, widest_dtype(gradients[0]))


def looks_trained(weight: torch.Tensor) -> bool:
    """Whether the largest singular value stands clear of those that chance gives.

    For independent entries of deviation d it is close to d (sqrt(rows) + sqrt(columns)), whatever
    their law; orthogonal weights are below that. Training adds directions far above it.
    """
    matrix = whole(weight).flatten(1).to(at_least_float32(weight))
    matrix = matrix - matrix.mean()
    edge = _MARGIN * sum(map(math.sqrt, matrix.shape)) + _SMALL_MATRIX_MARGIN
    start = torch.randn(matrix.shape[1], generator=torch.Generator().manual_seed(0), device="cpu")
    vector = start.to(matrix)
    for _ in range(_ITERATIONS):
        vector = torch.nn.functional.normalize(matrix @ vector @ matrix, dim=0, eps=1e-30)
    return bool((matrix @ vector).norm() > edge * _root_mean_square(matrix))


def _root_mean_square(weight: torch.Tensor) -> float:
    return whole(weight).to(at_least_float32(weight)).square().mean().sqrt().item()


def _most(votes: list[bool]) -> bool:
    return 2 * sum(votes) > len(votes)


def _schedule(step: int, steps: int | None) -> float:
    if steps is None:
        return _RATE * min(step / _WARM_UP_STEPS, 1 / math.sqrt(1 + step / _WARM_UP_STEPS))
    peak = _RATE * (_RATE_STEPS / max(steps, _SHORTEST_RUN)) ** 0.25
    return peak * min(step / (_WARM_UP_SHARE * steps), max(steps - step + 1, 1) / steps)
