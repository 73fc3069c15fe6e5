"""From a batch of inputs to the scores that a loss takes."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab.models.running.copying import working_dtype
from occamlab.models.running.devices import memory_format
from occamlab.models.running.runner import DROPOUTS, Interceptor


@dataclass(frozen=True)
class Scorer:
    """Runs a module on a batch. Dropout is on exactly when the module is in training mode.

    Attributes:
        squash: Counts back to the final softmax or sigmoid whose input is the scores; 0 if none.
        first_output: Use only the first of several outputs.
        dtype: Of the inputs. By default integers stay so, and reals follow the module.
        channels_last: Lay images out as CPU convolutions prefer.
        prepare: Applied to the inputs, after any augmentation.
    """

    squash: int = 0
    first_output: bool = False
    dtype: torch.dtype | None = None
    channels_last: bool = False
    prepare: Callable[[torch.Tensor], torch.Tensor] | None = None

    def inputs(self, module: nn.Module, x: np.ndarray, device: torch.device) -> torch.Tensor:
        dtype = self.dtype or (working_dtype(module) if x.dtype.kind == "f" else torch.int64)
        inputs = torch.as_tensor(x)
        return (inputs if self.prepare is None else self.prepare(inputs)).to(device, dtype)

    def __call__(self, module: nn.Module, x: np.ndarray, device: torch.device) -> torch.Tensor:
        inputs = self.inputs(module, x, device)
        if self.channels_last:
            inputs = inputs.clone(memory_format=memory_format(device))
        mode = (_Training if module.training else Interceptor)(self.squash)
        needs_mode = self.squash or self.channels_last or not module.training
        with mode if needs_mode else nullcontext():
            result = module(inputs)
        scores = mode.logits(result)
        return scores.reshape(len(x), -1)[:, :1] if self.first_output else scores


class _Training(Interceptor):
    """Leaves dropout on."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in DROPOUTS or name == "scaled_dot_product_attention":
            return func(*args, **(kwargs or {}))
        if name == "conv2d" and len(args) > 1 and _is_narrow_pointwise(args[1]):
            args = (args[0].clone(memory_format=torch.contiguous_format), *args[1:])
        return super().__torch_function__(func, types, args, kwargs)


def _is_narrow_pointwise(weight: torch.Tensor) -> bool:
    """With a stride and channels last, such a layer's backward pass crashes torch 2.13 on CPUs."""
    return weight.shape[2:] == (1, 1) and weight.shape[1] < 16
