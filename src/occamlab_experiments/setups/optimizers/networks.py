"""The thesis's networks: no biases, and BatchNorm without gains.

What its text leaves out follows the authors' experiments, at github.com/jxbz/agd.
"""

import math
from collections.abc import Callable

import torch
from torch import nn

from occamlab.models import mlp, vgg
from occamlab_experiments.training.layers import Residual, Shape

_BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}


class ScaledReLU(nn.Module):
    """Keeps the mean square. Without the factor, no signal gets through 32 orthogonal layers."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return math.sqrt(2) * x.relu()


def plain_mlp(shape: Shape, classes: int, depth: int, width: int) -> nn.Module:
    """`depth` counts the weight matrices."""
    return mlp(shape, classes, depth=depth - 1, width=width, bias=False)


def fcn(shape: Shape, classes: int, depth: int, width: int) -> nn.Module:
    layers = plain_mlp(shape, classes, depth, width).children()
    return nn.Sequential(*(ScaledReLU() if isinstance(m, nn.ReLU) else m for m in layers))


def named_vgg(shape: Shape, classes: int, depth: int, width: int) -> nn.Module:
    """The convolutions of VGG-`depth`, with one linear layer in place of its three."""
    return vgg(shape, classes, depth=depth - 3, width=width, bias=False)


def named_resnet(shape: Shape, classes: int, depth: int, width: int) -> nn.Module:
    """ResNet-10 or -18 for small images, with pre-activation blocks; or ImageNet's ResNet-50."""
    if depth == 50:
        stack = [_convolution(shape[0], width, 7, 2), *_activation(width), nn.MaxPool2d(3, 2, 1)]
        block, expansion = _bottleneck, 4
    else:
        stack, block, expansion = [_convolution(shape[0], width, 3)], _preactivated, 1
    fan_in = width
    for stage, count in enumerate(_BLOCKS[depth]):
        for number in range(count):
            fan_out = expansion * width << stage
            stack += block(fan_in, fan_out, 2 if stage and not number else 1)
            fan_in = fan_out
    top = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(fan_in, classes, bias=False)
    return nn.Sequential(*stack, *top)


def _preactivated(fan_in: int, fan_out: int, stride: int) -> list[nn.Module]:
    """He et al. 2016, Identity mappings in deep residual networks."""
    first, second = _convolution(fan_in, fan_out, 3, stride), _convolution(fan_out, fan_out, 3)
    branch = nn.Sequential(first, *_activation(fan_out), second)
    if fan_in == fan_out:
        return [Residual(nn.Sequential(*_activation(fan_in), branch), nn.Identity())]
    return [*_activation(fan_in), Residual(branch, _convolution(fan_in, fan_out, 1, stride))]


def _bottleneck(fan_in: int, fan_out: int, stride: int) -> list[nn.Module]:
    """He et al. 2016, Deep residual learning for image recognition."""
    inner = fan_out // 4
    branch = nn.Sequential(
        *(_convolution(fan_in, inner, 1), *_activation(inner)),
        *(_convolution(inner, inner, 3, stride), *_activation(inner)),
        *(_convolution(inner, fan_out, 1), _norm(fan_out)),
    )
    shortcut = (
        [_convolution(fan_in, fan_out, 1, stride), _norm(fan_out)] if fan_in != fan_out else []
    )
    return [Residual(branch, nn.Sequential(*shortcut)), nn.ReLU()]


def _convolution(fan_in: int, fan_out: int, size: int, stride: int = 1) -> nn.Module:
    if size == 1 and stride > 1:
        # The same map. Torch's strided 1x1 kernel can crash on few channels laid out last.
        return nn.Sequential(nn.MaxPool2d(1, stride), _convolution(fan_in, fan_out, 1))
    return nn.Conv2d(fan_in, fan_out, size, stride, padding=size // 2, bias=False)


def _norm(channels: int) -> nn.Module:
    return nn.BatchNorm2d(channels, affine=False)


def _activation(channels: int) -> list[nn.Module]:
    return [_norm(channels), nn.ReLU()]


NETWORKS: dict[str, Callable[[Shape, int, int, int], nn.Module]] = {
    "FCN": fcn,
    "MLP": plain_mlp,
    "ResNet": named_resnet,
    "VGG": named_vgg,
}
