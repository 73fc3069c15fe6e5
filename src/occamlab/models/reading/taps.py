"""Watching one pass of a live model for its logits and for the features of one layer.

A tape is read once and holds every tensor. A tap follows each batch, whatever branch it takes, and
keeps only the last few calls.
"""

from collections import deque
from typing import Any

import torch
from torch import nn

from occamlab.models.reading.heads import CONVOLUTIONS, Product, same
from occamlab.models.running.runner import NORMALIZERS, Interceptor, argument
from occamlab.models.running.unpacking import scores_of
from occamlab.models.torch_private import tensors_in, view_base

# By the number of a call within a forward pass, and its channels: their variances and means.
Statistics = dict[tuple[int, int], tuple[torch.Tensor, torch.Tensor]]

_MATRIX_PRODUCTS = {"matmul", "__matmul__", "mm"}
_HEADS_KEPT, _MAPS_KEPT = 8, 4  # enough to see past auxiliary heads


class Tap(Interceptor):
    """Follows torch's functions, so that a head is found however it is spelled. Dropout is off.

    A BatchNorm that would take statistics from its batch uses the `fixed` ones, if they are there.
    Otherwise it adds its batch's to `measured`. `norms` counts both kinds.
    """

    def __init__(self, fixed: Statistics) -> None:
        super().__init__()
        self.measured: Statistics = {}
        self.captured: torch.Tensor | None = None
        self.channels_first = False
        self.calls = self.norms = self._products = 0
        self.flat: deque[Product] = deque(maxlen=_HEADS_KEPT)
        self.maps: deque[Product] = deque(maxlen=_MAPS_KEPT)
        self._fixed = fixed
        self._channels: dict[int, tuple[int, int]] = {}  # axis and length, by the number of axes
        self._squashes: deque[tuple[torch.Tensor, torch.Tensor]] = deque(maxlen=2)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if func is nn.functional.batch_norm:
            return self._batch_norm(*args, **kwargs)
        if name == "linear" or name in CONVOLUTIONS or name in _MATRIX_PRODUCTS:
            return self._product(func, args, kwargs)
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
        for found in tensors_in(result)[:1]:
            self.captured, self.channels_first = found.clone(), found.ndim > 3
            if found.ndim in self._channels:
                axis, width = self._channels[found.ndim]
                if found.shape[axis] == width:
                    self.channels_first = axis == 1

    def logits(self, result: Any) -> torch.Tensor:
        """The model's scores as they were before a closing softmax or sigmoid."""
        scores = scores_of(result)
        for logits, squashed in reversed(self._squashes):
            # The model, or a distribution, may have taken the logarithm of its probabilities.
            chances = (scores.exp(), scores.sigmoid()) if logits.numel() == scores.numel() else ()
            if same(squashed, scores) or any(same(squashed, each, 1e-5) for each in chances):
                scores = logits.reshape(scores.shape)
        return scores

    def _product(self, func: Any, args: Any, kwargs: Any) -> torch.Tensor:
        result = func(*args, **kwargs)
        x, weight = argument(args, kwargs, 0, "input"), argument(args, kwargs, 1, "weight")
        self._products += 1
        if func.__name__ in _MATRIX_PRODUCTS:  # a head if it applies weights after another layer
            weight = weight if weight is None else view_base(weight)
            if self._products == 1 or not isinstance(weight, nn.Parameter) or weight.ndim != 2:
                return result
        product = Product(self._products, x, weight, result, (func, args, kwargs))
        if result.ndim > 2:
            self._channels[result.ndim] = product.axis, result.shape[product.axis]
        (self.maps if product.is_map else self.flat).append(product)
        return result

    def _batch_norm(
        self, x: torch.Tensor, mean: Any, variance: Any, *, training: bool, **options: Any
    ) -> torch.Tensor:
        if training:
            self.norms += 1
            key = self.norms, x.shape[1]
            if key not in self._fixed:
                exact = x.to(torch.promote_types(x.dtype, torch.float32))
                found = torch.var_mean(exact, [0, *range(2, x.ndim)], correction=0)
                dtype = x.dtype if options["weight"] is None else options["weight"].dtype
                self.measured[key] = found[0].to(dtype), found[1].to(dtype)
            variance, mean = self._fixed.get(key) or self.measured[key]
            if len(x) == 1 and x.ndim > 2:  # weights, or examples laid out as channels
                self.measured.pop(key, None)
        return nn.functional.batch_norm(x, mean, variance, training=False, **options)
