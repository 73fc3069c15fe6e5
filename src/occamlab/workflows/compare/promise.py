"""What untrained draws say of the error that a deep network will end on, which short runs miss."""

import math
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import nn

from occamlab._core.seeds import generator
from occamlab.data.examples import Examples
from occamlab.models.reading.network import Network
from occamlab.models.running.threads import isolated
from occamlab.models.torch_private import BatchNorm
from occamlab.training.draws import without_borrowed_statistics

_DRAWS, _ROWS = 5, 16
_INPUTS_TOGETHER, _MOST_POSITIONS, _GROUPS = 2, 512, 4
_RIDGE = 1e-3  # of the mean eigenvalue
_CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d
# Changes in ln(error), from the tuning cases of benchmarks/ranking.py.
_PER_SIZE, _PER_VARIETY, _PER_DETAIL, _PER_NUMBNESS, _PER_CHAOS = -0.135, -0.6, -0.052, 0.042, 0.135
_BEST_SENSITIVITY, _SENSITIVITIES = -4.0, (-13.0, 1.0)
_FLATTEST = 1e-3


@dataclass(frozen=True)
class Promise:
    """Means over the linear and convolutional layers that get a gradient, by their weights.

    Attributes:
        weights: How many those layers have.
        variety: How evenly the gradient at a layer's output spreads over its channels: the
            geometric mean of its covariance's eigenvalues, over their arithmetic mean.
        detail: ln(1 - the correlation between neighbours in a convolution's input).
        sensitivity: ln of the outputs' response to relative noise in a layer's weights, over that
            for the last layer. It is low where layers are bypassed, and high in chaos.
    """

    weights: float
    variety: float
    detail: float
    sensitivity: float

    @property
    def score(self) -> float:
        """ln(error) after long training, up to a constant for each family and task."""
        excess = float(np.clip(self.sensitivity, *_SENSITIVITIES)) - _BEST_SENSITIVITY
        imbalance = max(_PER_CHAOS * excess, -_PER_NUMBNESS * excess)
        richness = _PER_VARIETY * self.variety + _PER_DETAIL * self.detail
        return _PER_SIZE * math.log(self.weights) + richness + imbalance


def family(network: Network) -> str | None:
    """Shared by variants of one design, among which alone the scores were found to hold.

    They are convolutional, have BatchNorm, and have first and last layers of the same shapes.
    """
    shapes = [each.shape for each in network.parameters if len(each.shape) > 1]
    is_deep = "batch_norm" in network.operations and any(len(shape) > 2 for shape in shapes)
    return repr((shapes[0], shapes[-1])) if is_deep else None


def promise(network: Network, train: Examples, seed: int) -> Promise | None:
    """None if no such layer gets a finite gradient."""
    found = []
    for draw in range(_DRAWS):
        rng = generator(seed, draw)
        x = train.take((np.arange(_ROWS) + draw * _ROWS) % len(train))[0]
        with isolated(rng), torch.enable_grad():
            module = without_borrowed_statistics(network.drawer.draw(rng))
            layers = _layers(module, network, x, rng)
        if not layers or not np.isfinite(layers).all():
            return None
        sizes, *measures, responses = np.array(layers).T
        means = np.average([*measures, responses - responses[-1]], axis=1, weights=sizes)
        found.append([sizes.sum(), *means])
    return Promise(*np.mean(found, axis=0).tolist())


def _layers(
    module: nn.Module, network: Network, x: np.ndarray, rng: np.random.Generator
) -> list[tuple[int, float, float, float]]:
    """Each layer's size, variety, detail and ln(response), in the order of the forward pass."""
    varieties: dict[nn.Module, float] = {}
    details: dict[nn.Module, float] = {}

    def keep(layer: nn.Module, gradient: torch.Tensor) -> None:
        varieties[layer] = _variety(gradient, -1 if isinstance(layer, nn.Linear) else 1)

    def watch(layer: nn.Module, given: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        if output.requires_grad:
            details[layer] = _detail(given[0]) if given and not isinstance(layer, nn.Linear) else 0
            output.register_hook(partial(keep, layer))

    for layer in module.modules():
        if isinstance(layer, (nn.Linear, *_CONVOLUTIONS)):
            layer.register_forward_hook(watch)
        elif isinstance(layer, BatchNorm):  # its statistics shape the gradients in training
            layer.train()
    logits = network.runner.logits(module, network.runner.copy_of(network.inputs(x)))
    if not logits.requires_grad:
        return []
    direction = torch.as_tensor(rng.standard_normal(logits.shape[1]), dtype=logits.dtype)
    (logits @ direction).sum().backward()
    found = []
    for layer, detail in details.items():
        weight = cast(torch.Tensor, layer.weight)
        if weight.is_leaf and weight.grad is not None and weight.grad.any() and layer in varieties:
            response = weight.grad.double().norm() * weight.detach().double().square().mean().sqrt()
            found.append((weight.numel(), varieties[layer], detail, float(response.log())))
    return found


def _detail(signal: torch.Tensor) -> float:
    some = signal.detach()[:_GROUPS].double()
    spread = (some - some.mean([0, *range(2, some.ndim)], keepdim=True)).square().mean()
    share = some.diff().square().mean() / (2 * spread)
    return float(share.nan_to_num(1).clamp(min=_FLATTEST).log())


def _variety(gradient: torch.Tensor, channel_axis: int) -> float:
    """Over few inputs at a time, so that it falls where their positions are blurred together."""
    channels = gradient.shape[channel_axis]
    rows = gradient.movedim(channel_axis, -1).reshape(-1, channels)
    size = min(len(rows), max(len(rows) * _INPUTS_TOGETHER // _ROWS, 2 * channels))
    groups = rows.unfold(0, size, size)[:_GROUPS, :, :: size // _MOST_POSITIONS | 1].double()
    groups = groups - groups.mean(2, keepdim=True)
    gram = groups @ groups.mT if groups.shape[2] > channels else groups.mT @ groups
    levels = gram.diagonal(dim1=1, dim2=2).mean(1).clamp(min=1e-300)
    ridged = gram / levels[:, None, None] + _RIDGE * torch.eye(gram.shape[1], dtype=gram.dtype)
    return float((torch.logdet(ridged) / gram.shape[1]).exp().mean())
