"""Remedies, applied to every draw of a network, so that their gain can be measured."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.models.drawing.drawers import RebuildingDrawer
from occamlab.models.reading.network import Network
from occamlab.models.reading.roles import parameter_roles
from occamlab.models.running.copying import working_dtype
from occamlab.models.running.runner import SQUASHES
from occamlab.models.torch_private import BatchNorm, Convolution, reset_method

Edit = Callable[[nn.Module], object]
_MULTIPLYING = ("linear", "convolution", "attention", "recurrent")
_FEWEST_WEIGHTS = 16  # to tell their scale


def edited(network: Network, edit: Edit) -> Network:
    """For training alone: its parameters and costs are still the original's."""

    def build() -> nn.Module:
        module = network.drawer.draw(generator(int(torch.randint(2**62, ()))))
        edit(module)
        return module.eval()

    drawer = RebuildingDrawer(build, None, dict.fromkeys(network.drawer.laws))
    return replace(network, drawer=drawer, mlp=None, head=None)


def reset(module: nn.Module, layers: Collection[str]) -> None:
    """Give these layers torch's default initialisation."""
    for name in layers:
        if method := reset_method(module.get_submodule(name)):
            method()


def unfreeze(module: nn.Module, layers: Collection[str]) -> None:
    for name in layers:
        module.get_submodule(name).requires_grad_()


def weight_scales(module: nn.Module) -> dict[str, float]:
    """sigma_w of each weight matrix: its root mean square, times the root of its fan-in."""
    scales = {}
    for row, weight in zip(parameter_roles(module), module.parameters(), strict=True):
        if row.role in _MULTIPLYING and weight.ndim > 1 and weight.numel() >= _FEWEST_WEIGHTS:
            size = weight.detach().abs().double().square().mean().item()
            scales[row.name] = math.sqrt(size * row.fan_in)
    return scales


def shrink(module: nn.Module, scales: Mapping[str, float]) -> None:
    for name, scale in scales.items():
        module.get_parameter(name).detach().div_(scale)


def set_batch_first(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.RNNBase | nn.MultiheadAttention):
            layer.batch_first = True


def without_detach(module: nn.Module) -> None:
    _skip(module, lambda name, _: name == "detach")


def without_squash(module: nn.Module, outputs: int) -> None:
    _skip(module, lambda name, z: name in SQUASHES and math.prod(z.shape[1:]) == outputs)


def widen(module: nn.Module, layers: Sequence[str], factor: int) -> None:
    """Multiply the width between each of these consecutive layers and the next."""
    for position, name in enumerate(layers):
        given, made = factor if position else 1, factor if position < len(layers) - 1 else 1
        layer = module.get_submodule(name)
        module.set_submodule(name, _widened(layer, given, made).to(working_dtype(layer)))


def _widened(layer: Any, given: int, made: int) -> nn.Module:
    def same(*names: str) -> dict[str, Any]:
        return {name: getattr(layer, name) for name in names}

    if isinstance(layer, nn.Linear):
        return nn.Linear(given * layer.in_features, made * layer.out_features)
    if isinstance(layer, Convolution) and not layer.transposed:
        kind = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[len(layer.kernel_size) - 1]
        options = same("kernel_size", "stride", "padding", "dilation")
        return kind(given * layer.in_channels, made * layer.out_channels, **options)
    if isinstance(layer, nn.LSTM | nn.GRU | nn.RNN):
        options = same("num_layers", "batch_first", "bidirectional")
        return type(layer)(given * layer.input_size, made * layer.hidden_size, **options)
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
        return type(layer)(layer.num_embeddings, made * layer.embedding_dim, **same("padding_idx"))
    if isinstance(layer, BatchNorm):
        return type(layer)(given * layer.num_features)
    if isinstance(layer, nn.LayerNorm | nn.RMSNorm):
        return type(layer)(given * layer.normalized_shape[-1])
    if isinstance(layer, nn.PReLU):
        return nn.PReLU()
    raise InputError(f"A {type(layer).__name__} cannot be widened.")


def _skip(module: nn.Module, is_skipped: Callable[[str, torch.Tensor], bool]) -> None:
    """Make some torch calls of the forward pass return their first argument."""
    module.forward = partial(_run_skipping, module.forward, is_skipped)


def _run_skipping(forward: Any, is_skipped: Any, *args: Any, **kwargs: Any) -> Any:
    with _Skipping(is_skipped):
        return forward(*args, **kwargs)


class _Skipping(TorchFunctionMode):
    def __init__(self, is_skipped: Callable[[str, torch.Tensor], bool]) -> None:
        super().__init__()
        self._is_skipped = is_skipped

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and self._is_skipped(getattr(func, "__name__", ""), args[0]):
            return args[0]
        return func(*args, **(kwargs or {}))
