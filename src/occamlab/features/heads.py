"""Finding the linear layer that gave a model's scores, by the order of one pass's calls."""

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab.models.running.runner import argument

_CONVOLUTIONS = {f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)}
_MATRIX_PRODUCTS = {"matmul", "__matmul__", "mm"}
PRODUCTS = {"linear", *_CONVOLUTIONS, *_MATRIX_PRODUCTS}
_HEADS_KEPT, _MAPS_KEPT = 8, 4  # enough to see past auxiliary heads


@dataclass(frozen=True)
class Product:
    """One call of a linear layer or a convolution. `axis` holds the channels of its scores."""

    order: int
    features: torch.Tensor
    weight: torch.Tensor
    scores: torch.Tensor
    axis: int
    call: tuple[Any, Any, Any]

    @property
    def positions(self) -> int:
        """The pixels or tokens that it scores in each example."""
        return self.scores.shape[1:].numel() // max(self.scores.shape[self.axis], 1)

    def fresh_scores(self) -> torch.Tensor:
        """The scores again, since an activation may have changed them in place."""
        func, args, kwargs = self.call
        with torch.no_grad():
            return func(*args, **kwargs)

    def patches(self) -> torch.Tensor:
        """What the weights multiply at each position: for a convolution, its window's values."""
        func, args, kwargs = self.call
        if self.axis != 1:
            return self.features
        x, window = self.features, self.weight.shape[2:]
        size = math.prod(window)
        shape = (1, size) if "transpose" in func.__name__ else (size, 1)
        picks = torch.eye(size, dtype=x.dtype, device=x.device).reshape(*shape, *window)
        geometry = args[3:6]  # stride, padding, and dilation or the output's padding
        later = (1, *args[7:]) if len(args) > 6 else ()  # one group
        named = {k: v for k, v in kwargs.items() if k not in ("input", "weight", "bias", "groups")}
        windows = func(x.flatten(0, 1)[:, None], picks, None, *geometry, *later, **named)
        return windows.reshape(len(x), -1, *windows.shape[2:])


@dataclass(frozen=True)
class Head:
    """`fits` says that it gave the model's scores, and `pooled` that pooling came between."""

    product: Product
    fits: bool = True
    pooled: bool = False


class Products:
    """The last calls of linear layers and convolutions in one forward pass.

    Attributes:
        channels: By the number of axes of a result, the last one's channel axis and its length.
    """

    def __init__(self) -> None:
        self.channels: dict[int, tuple[int, int]] = {}
        self._flat: deque[Product] = deque(maxlen=_HEADS_KEPT)
        self._maps: deque[Product] = deque(maxlen=_MAPS_KEPT)
        self._calls = 0

    def call(self, func: Any, args: Any, kwargs: Any) -> torch.Tensor:
        result = func(*args, **kwargs)
        x, weight = argument(args, kwargs, 0, "input"), argument(args, kwargs, 1, "weight")
        self._calls += 1
        if func.__name__ in _MATRIX_PRODUCTS:  # a head if it applies weights after another layer
            weight = weight if weight is None or weight._base is None else weight._base
            if self._calls == 1 or not isinstance(weight, nn.Parameter) or weight.ndim != 2:
                return result
        axis = 1 if func.__name__ in _CONVOLUTIONS else -1
        if result.ndim > 2:
            self.channels[result.ndim] = axis, result.shape[axis]
        kept = self._maps if axis == 1 and result.shape[2:].numel() > 1 else self._flat
        kept.append(Product(self._calls, x, weight, result, axis, (func, args, kwargs)))
        return result

    def head(self, logits: torch.Tensor) -> Head:
        """The layer that gave the logits; else the last that could have; else the last one."""
        flat = list(reversed(self._flat))
        for product in flat:
            if same(product.scores, logits):
                return Head(product)
        if flat and flat[0].scores.ndim == 3 and logits.shape == flat[0].scores.shape[::2]:
            # A decoder's classifier scores every token and returns one token's scores.
            chosen = (flat[0].scores == logits[:, None]).all(dim=2)
            if chosen.any(dim=1).all():
                picked = flat[0].features[torch.arange(len(chosen)), chosen.int().argmax(dim=1)]
                return Head(replace(flat[0], features=picked))
        latest = sorted([*flat, *self._maps], key=lambda product: -product.order)
        pooled = [product for product in latest if _may_be_pooled(product, logits)]
        for product in pooled:
            mean = product.scores.movedim(product.axis, -1).flatten(1, -2).mean(dim=1)
            if is_rounding_of(mean, logits):
                return Head(product, pooled=True)
        for product in latest:
            if _may_be_pooled(product, logits):
                return Head(product, pooled=True)
            is_map = product.axis == 1 and product.positions > 1
            if product.scores.numel() == logits.numel() and not is_map:
                return Head(product)
        if not flat:
            raise InputError(
                "The model calls no linear layer that can be seen. Name a layer with layer=, or "
                "compute the features yourself and use from_arrays."
            )
        return Head(flat[0], fits=False)


def same(a: torch.Tensor, b: torch.Tensor, tolerance: float = 0.0) -> bool:
    """Whether they hold the same values, in any shape."""
    return a.numel() == b.numel() and torch.allclose(a.flatten().to(b), b.flatten(), 0, tolerance)


def is_rounding_of(mean: torch.Tensor, logits: torch.Tensor) -> bool:
    """Whether the logits are this mean, summed in another order."""
    return same(mean, logits, torch.finfo(mean.dtype).eps ** 0.5 * float(mean.abs().max()))


def _may_be_pooled(product: Product, logits: torch.Tensor) -> bool:
    scores = product.scores
    if scores.ndim < 3 or product.positions == 1:
        return False
    return len(scores) * scores.shape[product.axis] == logits.numel()
