"""The torch calls of one forward pass, each with its layer and its values, for finding faults.

A tape has the structure of a pass without its numbers. These have the numbers, and the gradients.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.distributions import Distribution

from occamlab.models.reading.roles import owner
from occamlab.models.running.failures import blamed_on_user
from occamlab.models.running.runner import Interceptor
from occamlab.models.running.unpacking import scores_of
from occamlab.models.torch_private import tensors_in, tree_leaves, tree_map_only

_ACTIVATIONS = {"relu", "relu6", "gelu", "silu", "mish", "elu", "selu", "celu", "softplus", "tanh"}
_ACTIVATIONS |= {"sigmoid", "erf", "hardtanh", "hardswish", "hardsigmoid", "clamp", "clamp_min"}


@dataclass(frozen=True)
class Event:
    """One call on something that was computed from the input.

    Attributes:
        name: The torch function's, without underscores at its ends.
        layer: As in `named_modules`: the owner of its weights, or else the innermost running one.
        in_leaf: Whether that layer has no layers within it, and is not the model itself.
        parameters: The names of those that it uses, as they are or transformed.
        given, result: Copies of its first such argument, and of its first result.
        cuts: Whether an argument carried a gradient, and no result does.
        grad_enabled: False under `torch.no_grad`.
        slope: The derivative at each entry of `given`, if it is an activation.
    """

    name: str
    layer: str
    in_leaf: bool
    parameters: tuple[str, ...]
    given: torch.Tensor
    result: torch.Tensor
    cuts: bool
    grad_enabled: bool
    slope: torch.Tensor | None

    @property
    def weighted(self) -> bool:
        return bool(self.parameters)


@dataclass(frozen=True)
class Pass:
    """`scores` are as returned, after any softmax. `returned` has all that a loss could use."""

    events: list[Event]
    scores: torch.Tensor
    returned: list[torch.Tensor]


def follow(module: nn.Module, x: torch.Tensor, *, slopes: bool = False) -> Pass:
    """Run a private module with dropout off, and with gradients if they are on."""
    follower = _Follower(module, x := x.clone(), slopes)
    with ExitStack() as hooks, blamed_on_user("The model's forward pass failed"):
        for name, layer in module.named_modules():
            hooks.enter_context(layer.register_forward_pre_hook(partial(follower.enter, name)))
            hooks.enter_context(layer.register_forward_hook(follower.leave))
        result = follower.call(module, x)
    scores = scores_of(result)
    held = [vars(each) if isinstance(each, Distribution) else each for each in tree_leaves(result)]
    return Pass(follower.events, scores, [scores, *tensors_in(held)])


def is_leaf(layer: nn.Module) -> bool:
    """Attention's output projection and a parametrization are parts of their layer."""
    return dict(layer.named_children()).keys() <= {"parametrizations", "out_proj"}


def is_only_path(module: nn.Module, layer: str, x: torch.Tensor) -> bool:
    """Whether all rows get one output once this layer's input is the same for all.

    That is not so of a gate, an adapter or a branch beside a shortcut.
    """

    def flatten(_: nn.Module, args: Any) -> Any:
        return tree_map_only(torch.Tensor, torch.ones_like, args)

    with module.get_submodule(layer).register_forward_pre_hook(flatten), torch.no_grad():
        scores = follow(module, x).scores
    return torch.allclose(scores, scores[:1], rtol=1e-4, atol=1e-6)


class _Follower(Interceptor):
    def __init__(self, module: nn.Module, x: torch.Tensor, slopes: bool) -> None:
        super().__init__()
        self.events: list[Event] = []
        self._slopes, self._running, self._live = slopes, [""], {id(x): x}  # held: ids stay unique
        layers = {layer: name for name, layer in module.named_modules()}
        self._leaves = {name for layer, name in layers.items() if name and is_leaf(layer)}
        self._sources: dict[int, tuple[str, torch.Tensor]] = {
            id(parameter): (name, parameter) for name, parameter in module.named_parameters()
        }
        self._owners = {n: layers[owner(module, n)[0]] for n, _ in module.named_parameters()}

    def enter(self, name: str, *_: Any) -> None:
        self._running.append(name)

    def leave(self, *_: Any) -> None:
        self._running.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tensors = tensors_in((args, kwargs))
        used = tuple(self._sources[id(each)][0] for each in tensors if id(each) in self._sources)
        if not (live := [tensor for tensor in tensors if id(tensor) in self._live]):
            result = super().__torch_function__(func, types, args, kwargs)
            self._sources |= {id(each): (used[0], each) for each in tensors_in(result) if used}
            return result
        name = getattr(func, "__name__", "")
        name = (func.__self__.__name__ if name == "__get__" else name).strip("_")
        given, slope = live[0].detach().clone(), None
        if self._slopes and name in _ACTIVATIONS and len(tensors) == 1 and args:
            slope = _slope(lambda z: func(z, *args[1:], **(kwargs or {})), given)
        carried = any(tensor.requires_grad for tensor in live)
        result = super().__torch_function__(func, types, args, kwargs)
        if results := args[:1] if name == "setitem" else tensors_in(result):
            self._live |= {id(tensor): tensor for tensor in results}
            inner = self._running[-1]
            layer = inner if inner in self._leaves or not used else self._owners[used[0]]
            event = Event(
                name=name,
                layer=layer,
                in_leaf=layer in self._leaves,
                parameters=used,
                given=given,
                result=results[0].detach().clone(),
                cuts=carried and not any(tensor.requires_grad for tensor in results),
                grad_enabled=torch.is_grad_enabled(),
                slope=slope,
            )
            self.events.append(event)
        return result


def _slope(function: Callable[[torch.Tensor], Any], z: torch.Tensor) -> torch.Tensor | None:
    if not z.is_floating_point() or torch.is_inference_mode_enabled():
        return None
    with torch.enable_grad():
        z = z.clone().requires_grad_()
        return torch.autograd.grad(function(z.clone()).sum(), z)[0]
