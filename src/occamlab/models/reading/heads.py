"""Finding the linear layer that gave a model's scores, by the order of one pass's calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from occamlab._core.errors import InputError

CONVOLUTIONS = {f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)}


@dataclass(frozen=True)
class Product:
    """One call of a linear layer or a convolution.

    As a head, `fits` says that it gave the model's scores, and `pooled` that pooling came between.
    """

    order: int
    features: torch.Tensor
    weight: torch.Tensor
    scores: torch.Tensor
    call: tuple[Any, Any, Any]
    fits: bool = True
    pooled: bool = False

    @property
    def axis(self) -> int:
        """That of the channels of its scores."""
        return 1 if self.call[0].__name__ in CONVOLUTIONS else -1

    @property
    def is_map(self) -> bool:
        return self.axis == 1 and self.positions > 1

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


def find_head(flat: Sequence[Product], maps: Sequence[Product], logits: torch.Tensor) -> Product:
    """The layer that gave the logits; else the last that could have; else the last one."""
    for product in reversed(flat):
        if same(product.scores, logits):
            return product
    if flat and (last := flat[-1]).scores.ndim == 3 and logits.shape == last.scores.shape[::2]:
        # A decoder's classifier scores every token and returns one token's scores.
        chosen = (last.scores == logits[:, None]).all(dim=2)
        if chosen.any(dim=1).all():
            picked = last.features[torch.arange(len(chosen)), chosen.int().argmax(dim=1)]
            return replace(last, features=picked)
    latest = sorted([*flat, *maps], key=lambda product: -product.order)
    for product in latest:
        if _may_be_pooled(product, logits):
            mean = product.scores.movedim(product.axis, -1).flatten(1, -2).mean(dim=1)
            if is_rounding_of(mean, logits):
                return replace(product, pooled=True)
    for product in latest:
        if _may_be_pooled(product, logits):
            return replace(product, pooled=True)
        if product.scores.numel() == logits.numel() and not product.is_map:
            return product
    if not flat:
        raise InputError(
            "The model calls no linear layer that can be seen. Name a layer with layer=, or "
            "compute the features yourself and use from_arrays."
        )
    return replace(flat[-1], fits=False)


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
