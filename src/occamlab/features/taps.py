"""Watching one forward pass for its logits and for the features of one layer."""

import difflib
from collections import deque
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from occamlab._core.errors import InputError
from occamlab.features.heads import PRODUCTS, Products, same
from occamlab.features.normalizing import Normalizer
from occamlab.models.running.runner import NORMALIZERS, Interceptor, argument
from occamlab.models.running.unpacking import is_distribution, scores_of

_NAMES_SHOWN = 200


class Tap(Interceptor):
    """Follows torch's functions, so that a head is found however it is spelled. Dropout is off."""

    def __init__(self, normalizer: Normalizer) -> None:
        super().__init__()
        self.products = Products()
        self.normalizer = normalizer
        self.captured: torch.Tensor | None = None
        self.channels_first = False
        self.calls = 0
        self._squashes: deque[tuple[torch.Tensor, torch.Tensor]] = deque(maxlen=2)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if func is nn.functional.batch_norm:
            return self.normalizer(*args, **kwargs)
        if name in PRODUCTS:
            return self.products.call(func, args, kwargs)
        if name not in NORMALIZERS:
            return super().__torch_function__(func, types, args, kwargs)
        x = argument(args, kwargs, 0, "input")
        logits = x.clone() if name.endswith("_") else x
        result = func(*args, **kwargs)
        if name != "logsumexp":
            self._squashes.append((logits, result))
        elif result.ndim == x.ndim:
            self._squashes.append((logits, x - result))
        return result

    def capture(self, module: nn.Module, args: Any, result: Any) -> None:
        """A forward hook. It copies, since the next layer may work in place."""
        self.calls += 1
        found = next((t for t in tree_leaves(result) if isinstance(t, torch.Tensor)), None)
        if found is not None:
            self.captured, self.channels_first = found.clone(), found.ndim > 3
            if found.ndim in self.products.channels:
                axis, width = self.products.channels[found.ndim]
                if found.shape[axis] == width:
                    self.channels_first = axis == 1

    def logits(self, result: Any) -> torch.Tensor:
        """The model's scores as they were before a closing softmax or sigmoid."""
        scores = scores_of(result)
        for logits, squashed in reversed(self._squashes):
            # A distribution that was given probabilities takes their logarithm again.
            chances = (scores.exp(), scores.sigmoid()) if is_distribution(result) else ()
            if same(squashed, scores) or any(same(squashed, each, 1e-5) for each in chances):
                scores = logits.reshape(scores.shape)
        return scores


def find_layer(model: nn.Module, layer: Any) -> tuple[str, nn.Module]:
    """A submodule and its name, from either."""
    modules = dict(model.named_modules(remove_duplicate=False))
    del modules[""]
    if isinstance(layer, nn.Module):
        name = next((name for name, module in modules.items() if module is layer), None)
        if name is None:
            raise InputError(f"The {type(layer).__name__} given as layer is not in the model.")
        return name, layer
    if str(layer) in modules:
        return str(layer), modules[str(layer)]
    names = [name for name, module in modules.items() if not isinstance(module, nn.ModuleList)]
    close = [name for name in names if name.endswith(f".{layer}")][:3]
    close = close or difflib.get_close_matches(str(layer), names)
    hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    shown = set(sorted(names, key=lambda name: name.count("."))[:_NAMES_SHOWN])
    listed = ", ".join(repr(name) for name in names if name in shown) or "none"
    more = f" and {len(names) - len(shown):,} inside those" if len(names) > len(shown) else ""
    raise InputError(f"The model has no layer {layer!r}.{hint} Its layers are: {listed}{more}.")
