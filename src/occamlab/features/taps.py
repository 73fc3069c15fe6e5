"""Watching one forward pass for its logits and for the features of one layer."""

import difflib
from collections import deque
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from occamlab.errors import InputError
from occamlab.models.running import SQUASHES, Interceptor, argument

_CONVOLUTIONS = {f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)}
_HEADS_KEPT = 8
_NAMES_SHOWN = 200


class Product(NamedTuple):
    """One call of a linear layer."""

    features: torch.Tensor
    weight: torch.Tensor
    scores: torch.Tensor


class Tap(Interceptor):
    """Follows torch's functions, so that a head is found however it is spelled. Dropout is off."""

    def __init__(self) -> None:
        super().__init__()
        self.products: deque[Product] = deque(maxlen=_HEADS_KEPT)
        self.captured: torch.Tensor | None = None
        self.channels_first = False
        self.calls = 0
        self._squash: tuple[torch.Tensor, torch.Tensor] | None = None
        self._channels: dict[int, tuple[int, int]] = {}  # by ndim: the last weights' axis, width

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name not in SQUASHES and name != "linear" and name not in _CONVOLUTIONS:
            return super().__torch_function__(func, types, args, kwargs)
        kwargs = kwargs or {}
        x = argument(args, kwargs, 0, "input")
        if name in SQUASHES:
            logits = x.clone() if name.endswith("_") else x
            self._squash = logits, func(*args, **kwargs)
            return self._squash[1]
        result = func(*args, **kwargs)
        axis = -1 if name == "linear" else 1
        if result.ndim > 2:
            self._channels[result.ndim] = axis, result.shape[axis]
        if name == "linear" or result.shape[2:].numel() == 1:  # some heads are convolutions
            self.products.append(Product(x, argument(args, kwargs, 1, "weight"), result))
        return result

    def capture(self, module: nn.Module, args: Any, result: Any) -> None:
        """A forward hook. It copies, since the next layer may work in place."""
        self.calls += 1
        found = next((t for t in tree_leaves(result) if isinstance(t, torch.Tensor)), None)
        if found is not None:
            self.captured, self.channels_first = found.clone(), found.ndim > 3
            if found.ndim in self._channels:
                axis, width = self._channels[found.ndim]
                if found.shape[axis] == width:
                    self.channels_first = axis == 1

    def logits(self, outputs: torch.Tensor) -> torch.Tensor:
        """The outputs as they were before a closing softmax or sigmoid."""
        if self._squash is not None and _same(self._squash[1], outputs):
            return self._squash[0].reshape(outputs.shape)
        return outputs

    def head(self, logits: torch.Tensor) -> tuple[Product, bool]:
        """The linear layer that gave the logits, and whether it fits them; else the last one."""
        if not self.products:
            raise InputError(
                "The model calls no linear layer that can be seen. Name a layer with layer=, or "
                "compute the features yourself and use from_arrays."
            )
        latest = list(reversed(self.products))
        for product in latest:
            if _same(product.scores, logits):
                return product, True
        features, weight, scores = latest[0]
        if scores.ndim == 3 and logits.shape == scores.shape[::2]:
            # A decoder's classifier scores every token and returns one token's scores.
            chosen = (scores == logits[:, None]).all(dim=2)
            if chosen.any(dim=1).all():
                picked = features[torch.arange(len(features)), chosen.int().argmax(dim=1)]
                return Product(picked, weight, logits), True
        fitting = [product for product in latest if product.scores.numel() == logits.numel()]
        return (fitting or latest)[0], bool(fitting)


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


def _same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.numel() == b.numel() and torch.equal(a.flatten().to(b), b.flatten())
