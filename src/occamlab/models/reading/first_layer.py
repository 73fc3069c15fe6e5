"""What a model's first weights are applied to, after anything that it does to its inputs itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab.models.reading.network import Network, as_numpy
from occamlab.models.running.runner import Interceptor
from occamlab.models.running.threads import single_threaded

_LAYERS = {"linear", "conv1d", "conv2d", "conv3d", "matmul", "lstm", "gru", "rnn_tanh", "rnn_relu"}
_NORMS = {"batch_norm", "layer_norm", "group_norm", "instance_norm", "rms_norm"}


@dataclass(frozen=True)
class FirstLayer:
    """Its `inputs`, as flat rows, and whether its outputs `are_normalised`."""

    inputs: np.ndarray
    are_normalised: bool


def first_layer(network: Network, module: nn.Module, x: np.ndarray) -> FirstLayer | None:
    """None if no layer is seen to take the rows one by one."""
    watch = _Watch(network.runner.squash)
    with single_threaded(), torch.no_grad():
        network.runner.logits(module, network.runner.copy_of(network.inputs(x)), watch)
    if watch.given is None or len(watch.given) != len(x):
        return None
    return FirstLayer(as_numpy(watch.given).reshape(len(x), -1), watch.is_normalised)


class _Watch(Interceptor):
    given: torch.Tensor | None = None
    result: Any = None
    is_normalised = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, result = (
            getattr(func, "__name__", ""),
            super().__torch_function__(func, types, args, kwargs),
        )
        if self.given is None and name in _LAYERS and args:
            self.given, self.result = args[0].detach().clone(), result
        elif name in _NORMS and args and args[0] is self.result:
            self.is_normalised = True
        return result
