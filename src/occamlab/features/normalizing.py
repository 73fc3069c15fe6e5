"""Fixed statistics for a BatchNorm that stores none, so that features depend on no batch."""

from typing import Any

import torch
from torch import nn

# By the number of a call within a forward pass, and its channels: their means and variances.
Statistics = dict[tuple[int, int], tuple[torch.Tensor, torch.Tensor]]


class Normalizer:
    """Stands in for `F.batch_norm` during one forward pass.

    A call that would take statistics from its batch uses the `fixed` ones, if they are there.
    Otherwise it adds its batch's to `measured`. `calls` counts both kinds.
    """

    def __init__(self, fixed: Statistics) -> None:
        self.measured: Statistics = {}
        self._fixed, self.calls = fixed, 0

    def __call__(
        self, x: torch.Tensor, mean: Any, variance: Any, *, training: bool, **options: Any
    ) -> torch.Tensor:
        if training:
            self.calls += 1
            key = self.calls, x.shape[1]
            if key not in self._fixed:
                exact = x.to(torch.promote_types(x.dtype, torch.float32))
                found = torch.var_mean(exact, [0, *range(2, x.ndim)], correction=0)
                dtype = x.dtype if options["weight"] is None else options["weight"].dtype
                self.measured[key] = found[1].to(dtype), found[0].to(dtype)
            mean, variance = self._fixed.get(key) or self.measured[key]
            if len(x) == 1 and x.ndim > 2:  # weights, or examples laid out as channels
                self.measured.pop(key, None)
        return nn.functional.batch_norm(x, mean, variance, training=False, **options)
