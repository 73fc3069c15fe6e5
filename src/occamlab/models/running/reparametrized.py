"""Weights that are computed from other tensors: weight norm, spectral norm, pruning and the like.

Writing to such a weight changes nothing, since the next forward pass computes it again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from occamlab.models.torch_private import forward_hooks, is_spectral_norm, pruned_name

POWER_ITERATIONS = 30


def computed_tensors(layer: Any) -> dict[str, Any]:
    """The layer's computed tensors by name, each with the parametrizations or hook behind it."""
    found = dict(layer.parametrizations.items()) if parametrize.is_parametrized(layer) else {}
    for hook in forward_hooks(layer)[0].values():
        if isinstance(hook, WeightNorm | SpectralNorm):
            found[hook.name] = hook
        elif isinstance(hook, BasePruningMethod):
            found[pruned_name(hook)] = hook
    return found


@contextmanager
def plain_weights(layer: nn.Module) -> Iterator[None]:
    """Make the layer's computed tensors writable, then pass what was written to their sources."""
    computed = computed_tensors(layer)
    if not computed:
        yield
        return
    with torch.no_grad():
        plain = {name: torch.full_like(getattr(layer, name), torch.nan) for name in computed}
        own_class = type(layer)
        layer.__class__ = parametrize.type_before_parametrizations(layer)
        vars(layer).update(plain)
        try:
            yield
        finally:
            layer.__class__ = own_class
        for name, mechanism in computed.items():
            if isinstance(mechanism, parametrize.ParametrizationList):
                del vars(layer)[name]
            if not plain[name].isnan().any():
                _store(layer, name, mechanism, plain[name])
        settle_spectral_norms(layer)


def settle_spectral_norms(module: nn.Module) -> None:
    """Estimate each spectral norm afresh: in eval mode torch keeps whatever estimate it has."""
    with torch.no_grad():
        for layer in module.modules():
            for mechanism in computed_tensors(layer).values():
                if isinstance(mechanism, SpectralNorm):
                    for _ in range(POWER_ITERATIONS):
                        mechanism.compute_weight(layer, do_power_iteration=True)
                elif isinstance(mechanism, parametrize.ParametrizationList):
                    _iterate_parametrized(mechanism)


def _iterate_parametrized(steps: Any) -> None:
    for step in steps:
        if is_spectral_norm(step):
            step.train()
            for _ in range(POWER_ITERATIONS):
                steps()
            step.eval()


def _store(layer: nn.Module, name: str, mechanism: Any, value: torch.Tensor) -> None:
    if isinstance(mechanism, WeightNorm):
        getattr(layer, f"{name}_v").copy_(value)
        getattr(layer, f"{name}_g").copy_(torch.norm_except_dim(value, 2, mechanism.dim))
    elif isinstance(mechanism, SpectralNorm | BasePruningMethod):
        getattr(layer, f"{name}_orig").copy_(value)
    else:
        sources: Any = value
        for step in reversed(mechanism):  # as on registering: no inverse means the identity
            if hasattr(step, "right_inverse"):
                sources = step.right_inverse(sources)
        if mechanism.is_tensor:
            mechanism.original.copy_(sources)
        else:
            for i, source in enumerate(sources):
                getattr(mechanism, f"original{i}").copy_(source)
