"""The architectures that the ranking benchmarks compare."""

from functools import partial
from typing import Any

import torch
from torch import nn


class VisionTransformer(nn.Module):
    """Pre-norm blocks on a `grid` x `grid` array of patches, then the mean over them."""

    def __init__(
        self, input_shape: tuple[int, ...], outputs: int, *, grid: int, depth: int, width: int
    ) -> None:
        super().__init__()
        patch = input_shape[-1] // grid
        self.embed = nn.Conv2d(input_shape[0], width, patch, patch)
        self.positions = nn.Parameter(0.02 * torch.randn(grid * grid, width))
        block = partial(nn.TransformerEncoderLayer, batch_first=True, norm_first=True)
        self.blocks = nn.Sequential(*(block(width, 2, 2 * width, 0.0) for _ in range(depth)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.embed(x).flatten(2).mT + self.positions).mean(1))


def _mixed(names: list[str], transformers: list[tuple[int, int, int]]) -> dict[str, Any]:
    return {name: name for name in names} | {
        f"vit:grid={grid},depth={depth},width={width}": partial(
            VisionTransformer, grid=grid, depth=depth, width=width
        )
        for grid, depth, width in transformers
    }


# The method and its constants were chosen on `tuning`.
MIXED = {
    "tuning": _mixed(
        [
            *["mlp:depth=1,width=16", "mlp:depth=3,width=192", "mlp:depth=12,width=48"],
            *["cnn:width=2,hidden=32", "cnn:width=12,hidden=64", "cnn:width=4,pooling=none"],
            *["vgg:depth=5,width=4", "vgg:depth=3,width=12,batch_norm=false"],
            *["resnet:width=3", "resnet:width=6"],
        ],
        [(2, 1, 48), (4, 3, 24)],
    ),
    "reported": _mixed(
        [
            *["mlp:depth=1,width=32", "mlp:depth=2,width=256", "mlp:depth=4"],
            "mlp:depth=8,width=64,activation=tanh",
            *["cnn:width=4", "cnn:width=16", "cnn:width=8,pooling=average,activation=tanh"],
            *["vgg:depth=4,width=8", "vgg:depth=7,width=8"],
            *["resnet:width=4", "resnet:width=8", "resnet:depth=14,width=2"],
            "resnet:width=4,batch_norm=false",
        ],
        [(4, 1, 16), (4, 2, 32), (4, 3, 64)],
    ),
}

FOR_TABLES = {
    name: name
    for name in [
        *["perceptron", "table", "mlp:depth=1,width=2", "mlp:depth=1,width=64", "mlp:width=96"],
        *["mlp:depth=2,width=32,activation=tanh", "mlp:depth=12,width=16"],
    ]
}


def _unit(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(nn.ReLU(), convolution, nn.BatchNorm2d(outputs))


class _Cell(nn.Module):
    def __init__(self, code: str, width: int) -> None:
        super().__init__()
        operations = {
            "skip_connect": nn.Identity,
            "avg_pool_3x3": partial(nn.AvgPool2d, 3, 1, 1, count_include_pad=False),
            "nor_conv_1x1": partial(_unit, width, width, 1),
            "nor_conv_3x3": partial(_unit, width, width, 3),
        }
        edges = [
            (*edge.split("~"), node)
            for node, inputs in enumerate(code.split("+"), 1)
            for edge in inputs.strip("|").split("|")
            if not edge.startswith("none")
        ]
        self.ends = [(int(source), node) for _, source, node in edges]
        self.edges = nn.ModuleList(operations[name]() for name, _, _ in edges)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        nodes = {0: x}
        for edge, (source, node) in zip(self.edges, self.ends, strict=True):
            signal = edge(nodes[source] if source in nodes else torch.zeros_like(x))
            nodes[node] = nodes[node] + signal if node in nodes else signal
        return nodes[3]


class _Reduction(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_unit(width // 2, width, 3, 2), _unit(width, width, 3))
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(width // 2, width, 1, bias=False))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x) + self.shortcut(x)


def cell_network(code: str) -> nn.Module:
    """The CIFAR-10 network of NAS-Bench-201 (Dong and Yang, 2020) for a cell's code."""
    layers: list[nn.Module] = [nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16)]
    for width in (16, 32, 64):
        layers += [_Reduction(width)] * (width > 16) + [_Cell(code, width) for _ in range(5)]
    ending = [nn.BatchNorm2d(64), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, *ending, nn.Linear(64, 10))
