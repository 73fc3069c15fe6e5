"""Which layers of a module training cannot move."""

from dataclasses import dataclass

import torch
from torch import nn

from occamlab.models.reading.events import Event, follow, is_leaf
from occamlab.models.reading.roles import owner, parameter_roles
from occamlab.models.running.failures import blamed_on_user

_MOST_STEPS, _STEP = 8, 0.05


@dataclass(frozen=True)
class Starved:
    """Layers whose trainable weights get no gradient, or the same one for all their units.

    Attributes:
        layers: Their names, or a parameter's own where it lies loose among other layers.
        connected: Whether autograd reaches them all, so that it is the values that are at fault.
        constant: The layers that start with a weight matrix of equal entries.
        events: Those of the last pass.
    """

    layers: list[str]
    connected: bool
    constant: list[str]
    events: list[Event]


def starved_layers(module: nn.Module, x: torch.Tensor) -> Starved:
    """Tensors that start constant take a few steps, since a zero head or branch soon wakes.

    The module must be private. Its result goes into a random linear loss, in training mode.
    """
    names = {layer: name for name, layer in module.named_modules()}
    idle = {p for layer in _templates(module) for p in layer.parameters()}
    rows = zip(parameter_roles(module), module.parameters(), strict=True)
    free = {p: row for row, p in rows if p.requires_grad and p not in idle and p.numel()}
    layers = {}
    for parameter, row in free.items():
        layer = owner(module, row.name)[0]
        layers[parameter] = names[layer] if is_leaf(layer) and layer is not module else row.name
    level = [p for p in free if (p == p.flatten()[0]).all()]
    reached, moved, events = set[nn.Parameter](), set[nn.Parameter](), list[Event]()
    for step in range(_MOST_STEPS):
        # Some layers run only in training, and others are skipped there at random.
        gradients, events = _gradients(module.train(step != 1), x, list(free))
        reached |= gradients.keys()
        woken = {p for p, g in gradients.items() if g.any() and not _all_alike(p, g)} - moved
        moved |= woken
        # One weight of a layer may rightly rest, as a recurrent one does on a single position.
        awake = {layers[p] for p in moved if free[p].role != "bias"}
        stuck = [p for p in free if layers[p] not in awake and free[p].role != "bias"]
        stuck += [p for p in free if p not in reached]
        if not stuck or (step > 1 and not woken):
            break
        for parameter in (p for p in level if p in gradients):
            parameter.detach().sub_(gradients[parameter].sgn(), alpha=_STEP)
    constant = [names[owner(module, free[p].name)[0]] for p in level if p.ndim > 1]
    starved = list(dict.fromkeys(layers[p] for p in free if p in set(stuck)))
    return Starved(starved, reached >= set(stuck), list(dict.fromkeys(constant)), events)


def _gradients(
    module: nn.Module, x: torch.Tensor, parameters: list[nn.Parameter]
) -> tuple[dict[nn.Parameter, torch.Tensor], list[Event]]:
    with torch.enable_grad():
        run = follow(module, x)
        if not (outputs := [each for each in run.returned if each.requires_grad]):
            return {}, run.events
        with blamed_on_user("The model cannot be differentiated"):
            totals = [(each * torch.randn_like(each)).sum() for each in outputs]
            found = torch.autograd.grad(totals, parameters, allow_unused=True)
    pairs = zip(parameters, found, strict=True)
    return {p: g.to_dense() for p, g in pairs if g is not None}, run.events


def _all_alike(weight: torch.Tensor, gradient: torch.Tensor) -> bool:
    """Whether a layer's units are copies of each other, and would stay so."""
    if weight.ndim < 2 or len(weight) < 2 or not (weight == weight[0]).all():
        return False
    return bool((gradient - gradient[0]).abs().max() <= 1e-4 * gradient.abs().max())


def _templates(module: nn.Module) -> list[nn.Module]:
    """nn.TransformerEncoder copies the layer that it is given, which users often keep beside it."""
    return [
        child
        for parent in module.modules()
        if any(isinstance(each, nn.TransformerEncoder) for each in parent.children())
        for child in parent.children()
        if isinstance(child, nn.TransformerEncoderLayer)
    ]
