"""Stops an optimiser's first step on a model that was parameterised for another kind.

A stock optimiser sees only tensors, and a tensor cannot see who steps it, so the check is a hook on
all optimisers. It is installed with the first parameterised layer. It looks at an optimiser once,
and again only if that gains a group or its model is parameterised later.
"""

import warnings
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from occamlab._core.errors import InputError

# Adam's step shrinks by a tenth where the gradient is this many times its epsilon.
_EPSILON_MARGIN = 10

_layers: WeakSet[Any] = WeakSet()
_checked_groups: WeakKeyDictionary[torch.optim.Optimizer, int] = WeakKeyDictionary()


def watch(layer: nn.Module) -> None:
    _install()
    _layers.add(layer)


def check_again(model: nn.Module) -> None:
    """Forget the optimisers that stepped the model before it was parameterised."""
    parameters = set(model.parameters())
    for optimizer in list(_checked_groups):
        if any(parameters.intersection(group["params"]) for group in optimizer.param_groups):
            del _checked_groups[optimizer]


@cache
def _install() -> None:
    register_optimizer_step_pre_hook(_check)


def _check(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
    if _checked_groups.get(optimizer) == len(optimizer.param_groups):
        return
    wanted = {
        steps.original: steps[0].optimizer
        for layer in list(_layers)
        for steps in getattr(layer, "parametrizations", {}).values()
        if hasattr(steps[0], "optimizer") and steps.is_tensor
    }
    groups = [g for g in optimizer.param_groups if any(p in wanted for p in g["params"])]
    kinds = {wanted[p] for group in groups for p in group["params"] if p in wanted}
    name, kind = type(optimizer).__name__, _kind(optimizer)
    if kinds and kind is None:
        warnings.warn(
            f"The model was parameterized for optimizer={min(kinds)!r}. The width scaling is "
            f"right only if {name} is of that kind, which is not known: run a coordinate check.",
            stacklevel=3,
        )
    elif others := kinds - {kind}:
        raise InputError(
            f"The model was parameterized for optimizer={min(others)!r}, but {name} is stepping "
            f"it, and needs other multipliers. Pass optimizer={kind!r} to parameterize."
        )
    elif kind == "adam" and (problem := _adam_problem(groups, wanted)):
        warnings.warn(problem, stacklevel=3)
    _checked_groups[optimizer] = len(optimizer.param_groups)


def _kind(optimizer: torch.optim.Optimizer) -> str | None:
    if any(base.__module__.startswith("occamlab.optim") for base in type(optimizer).__mro__):
        return "agd"
    if isinstance(optimizer, torch.optim.SGD | torch.optim.ASGD):
        return "sgd"
    entrywise = isinstance(optimizer, torch.optim.RMSprop | torch.optim.Adagrad)
    return "adam" if entrywise or "betas" in optimizer.defaults else None


def _adam_problem(groups: list[dict[str, Any]], wanted: dict[nn.Parameter, str]) -> str | None:
    """The two settings that are compared with the gradient, which shrinks as the width grows."""
    for group in groups:
        if group.get("weight_decay") and not group.get("decoupled_weight_decay", True):
            return (
                "Adam adds its weight_decay to the gradient, and swamps that of a wide model. "
                "Use AdamW, whose decay is the same at every width."
            )
        matrices = [p for p in group["params"] if p in wanted and p.ndim > 1 and p.grad is not None]
        sizes = [float(torch.linalg.vector_norm(p.grad)) / p.numel() ** 0.5 for p in matrices]
        smallest = min(filter(None, sizes), default=torch.inf)
        if smallest < _EPSILON_MARGIN * group.get("eps", 0):
            return (
                f"A layer's gradients are about {smallest:.1g}, so eps={group['eps']:g} damps its "
                "steps, and more so at greater widths. Pass eps=1e-16 to the optimizer."
            )
    return None
