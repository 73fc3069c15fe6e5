"""What enters each weight layer of one drawn network, and the gradient that comes back to it."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.running.devices import cpu_float64
from occamlab.models.running.failures import blamed_on_user
from occamlab.models.running.runner import Interceptor, Runner
from occamlab.models.torch_private import tensors_in, view_base, write_count

_PRODUCTS = {"linear", "bilinear", "matmul", "__matmul__", "__rmatmul__", "mm", "addmm", "einsum"}
_PRODUCTS |= {f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)}
_PRODUCTS |= {"multi_head_attention_forward", "lstm", "gru", "rnn_tanh", "rnn_relu"}
_PRODUCTS |= {"lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"}
_EMBEDDINGS = {"embedding", "embedding_bag"}


@dataclass
class LayerInput:
    """Root mean squares are NaN where the model's precision cannot hold them."""

    correlation: float
    size: float
    gradient: float = math.nan


def layer_inputs(
    module: nn.Module, runner: Runner, x: torch.Tensor, rng: np.random.Generator
) -> dict[str, LayerInput]:
    """One pass forwards and one back, through a private module, whose weights it freezes."""
    module.requires_grad_(False)
    watcher = _InputWatcher(module, runner.squash, len(x))
    blame = blamed_on_user("The model cannot be differentiated")
    with blame, borrowed_generators(rng), torch.enable_grad():
        inputs = runner.copy_of(x.clone().requires_grad_(x.is_floating_point()))
        logits = runner.logits(module, inputs, watcher)
        # With random signs, the squared gradient is on average the Jacobian's, per output.
        signs = rng.choice([-1.0, 1.0], logits.shape) / math.sqrt(logits.shape[1])
        if logits.requires_grad:
            logits.backward(torch.from_numpy(signs).to(logits))
    return watcher.layers


class _InputWatcher(Interceptor):
    """With the weights frozen, a tensor needs a gradient exactly when it comes from the input."""

    def __init__(self, module: nn.Module, squash: int, rows: int) -> None:
        super().__init__(squash)
        self.layers: dict[str, LayerInput] = {}
        self._rows = rows
        self._names = {id(p): name.removesuffix(".weight") for name, p in module.named_parameters()}
        for name, layer in module.named_modules():  # the older weight norm keeps its result here
            if isinstance(weight := vars(layer).get("weight"), torch.Tensor):
                self._names[id(weight)] = name
        self._uses: Counter[str] = Counter()
        self._seen: dict[tuple[int, int], torch.Tensor] = {}  # held, so that ids stay unique

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _PRODUCTS:
            tensors = tensors_in((args, kwargs))
            signals = [t for t in tensors if t.requires_grad]
            weights = [t for t in tensors if not t.requires_grad and t.ndim > 1]
            if signals and weights:
                known = (self._names.get(id(view_base(t))) for t in weights)
                self._record(next(filter(None, known), name.strip("_")), signals[0])
        result = super().__torch_function__(func, types, args, kwargs)
        if name in _EMBEDDINGS:
            result = result.requires_grad_().clone()
            if not self.layers and len(result) == self._rows:  # tokens have no gradient
                self._record("embedded tokens", result)
        return result

    def _record(self, name: str, signal: torch.Tensor) -> None:
        values, key = _by_input(signal.detach(), self._rows), (id(signal), write_count(signal))
        if values is None or key in self._seen:  # layers side by side count as one
            return
        self._seen[key] = signal
        self._uses[name] += 1
        layer = LayerInput(_mean_cosine(values), _root_mean_square(signal, signal.numel()))
        self.layers[name if self._uses[name] == 1 else f"{name} ({self._uses[name]})"] = layer
        signal.register_hook(partial(self._keep_gradient, layer))

    def _keep_gradient(self, layer: LayerInput, gradient: torch.Tensor | None) -> None:
        if gradient is not None:
            layer.gradient = _root_mean_square(gradient, self._rows)


def _by_input(values: torch.Tensor, rows: int) -> torch.Tensor | None:
    """A row for each input, or None if no axis holds the batch."""
    if values.ndim > 2 and len(values) != rows and values.shape[1] == rows:
        values = values.transpose(0, 1)  # attention and recurrent layers put time first
    return None if len(values) % rows else cpu_float64(values).reshape(rows, -1)


def _mean_cosine(values: torch.Tensor) -> float:
    norms = values.norm(dim=1, keepdim=True)
    units = (values / norms)[norms[:, 0] > 0]
    count = len(units)
    if count < 2:
        return math.nan
    return float(((units.sum(0).square().sum() - count) / (count * (count - 1))).clamp(-1, 1))


def _root_mean_square(values: torch.Tensor, count: int) -> float:
    size = float(cpu_float64(values).norm()) / math.sqrt(count)
    return size if torch.finfo(values.dtype).tiny < size < math.inf else math.nan
