"""The networks of the experiments on features (Mingard 2025, appendix G.7).

Each is a Sequential of `block1`, `block2`, ..., then `features` and a linear `head`.
"""

import copy
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from occamlab.models.zoo.architectures import _Layers
from occamlab_experiments.lab import Lab
from occamlab_experiments.networks import Shape

RESNET_BLOCKS = ("block1", "block2", "block3", "block4")
VGG_BLOCKS = (*RESNET_BLOCKS, "block5")


def fcn(shape: Shape, outputs: int, *, width: int, he: bool = True) -> nn.Sequential:
    """Three hidden layers. Without `he`, the weights are torch's own."""
    sizes = [torch.Size(shape).numel(), width, width]
    blocks = [[nn.Flatten(), nn.Linear(*fans), nn.ReLU()] for fans in pairwise(sizes)]
    return _assembled(blocks, shape, outputs, last=width, he=he)


def cnn(
    shape: Shape, outputs: int, *, width: int, last: int, convolutions: int = 3
) -> nn.Sequential:
    """Convolutions that each halve the image and double the channels, then `last` units."""
    layers, channels = _Layers("relu", True), [shape[0], *(width << i for i in range(convolutions))]
    blocks = [[*layers.convolution(*fans), nn.ReLU(), _halving()] for fans in pairwise(channels)]
    return _assembled(blocks, shape, outputs, last=last)


def flat_cnn(shape: Shape, outputs: int, *, depth: int, width: int, padding: int) -> nn.Sequential:
    """`depth` - 1 convolutions of `width` filters and one pooling, flattened into the head."""
    channels = pairwise([shape[0], *[width] * (depth - 1)])
    blocks = [[nn.Conv2d(*fans, 3, padding=padding), nn.ReLU()] for fans in channels]
    return _assembled([*blocks, [_halving()]], shape, outputs)


def resnet(
    shape: Shape,
    outputs: int,
    *,
    width: int,
    units: int,
    batch_norm: bool = True,
    last: int | None = None,
) -> nn.Sequential:
    """Four blocks of `units` residual units each: ResNet-18 has two."""
    layers = _Layers("relu", True, batch_norm)
    blocks = [[*layers.convolution(shape[0], width), nn.ReLU()], [], [], []]
    fan_in = width
    for number, block in enumerate(blocks):
        for _ in range(units):
            block += [layers.block(fan_in, width << number), nn.ReLU()]
            fan_in = width << number
    return _assembled(blocks, shape, outputs, pooled=True, last=last)


def vgg16(
    shape: Shape, outputs: int, *, width: int, last: int, batch_norm: bool = True
) -> nn.Sequential:
    layers, fan_in = _Layers("relu", True, batch_norm), shape[0]
    blocks: list[list[nn.Module]] = []
    for factor, count in zip((1, 2, 4, 8, 8), (2, 2, 3, 3, 3), strict=True):
        block: list[nn.Module] = []
        # On one pixel only the centre of a filter acts, and He's scale for nine would be too small.
        size = 3 if shape[1] > 2 ** len(blocks) else 1
        for _ in range(count):
            block += [*layers.convolution(fan_in, factor * width, size), nn.ReLU()]
            fan_in = factor * width
        blocks.append([*block, _halving()])
    return _assembled(blocks, shape, outputs, last=last)


def standard_resnet(lab: Lab, *, batch_norm: bool = True) -> Callable[..., nn.Sequential]:
    width, units = lab.choose(quick=(8, 1), full=(64, 2))
    return partial(resnet, width=width, units=units, batch_norm=batch_norm)


def standard_vgg(lab: Lab, *, batch_norm: bool = True) -> Callable[..., nn.Sequential]:
    width, last = lab.choose(quick=(8, 64), full=(64, 4096))
    return partial(vgg16, width=width, last=last, batch_norm=batch_norm)


class Lazy(nn.Module):
    """alpha (f - f at the start), after Chizat, Oyallon and Bach 2019."""

    def __init__(self, network: nn.Sequential, alpha: float) -> None:
        super().__init__()
        self.start = copy.deepcopy(network).requires_grad_(False)
        self.network, self.alpha = network, alpha

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.alpha * (-self.start(x) + self.network(x))  # the trained head is called last


def _halving() -> nn.Module:
    return nn.MaxPool2d(2, ceil_mode=True)  # leaves a single pixel as it is


def _assembled(
    blocks: Sequence[Sequence[nn.Module]],
    shape: Shape,
    outputs: int,
    *,
    pooled: bool = False,
    last: int | None = None,
    he: bool = True,
) -> nn.Sequential:
    parts = {f"block{number}": nn.Sequential(*block) for number, block in enumerate(blocks, 1)}
    parts["features"] = nn.Sequential(*[nn.AdaptiveAvgPool2d(1)] * pooled, nn.Flatten())
    network = nn.Sequential(OrderedDict(parts))
    with torch.no_grad():
        width = network.eval()(torch.zeros(1, *shape)).shape[1]
    if last is not None:
        parts["features"].extend([nn.Linear(width, last), nn.ReLU()])
    for layer in network.modules():
        # Torch's own scale lets no signal through a deep stack, or a frozen BatchNorm.
        if he and isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    network.add_module("head", nn.Linear(last or width, outputs))
    return network
