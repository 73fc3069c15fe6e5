"""Models as people write them: sound ones first, then ones with a single mistake."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise
from math import prod

import torch
import torch.nn.functional as F
from torch import nn


def stack(*widths: int, between: Callable[[int], list[nn.Module]] = lambda _: [nn.ReLU()]):
    """An MLP, with what `between` gives for each hidden layer's width."""
    layers: list[nn.Module] = [nn.Flatten()]
    for fan_in, width in pairwise(widths[:-1]):
        layers += [nn.Linear(fan_in, width), *between(width)]
    return nn.Sequential(*layers, nn.Linear(*widths[-2:]))


def plain(input_shape, outputs):
    return stack(prod(input_shape), 64, 32, outputs)


def with_dropout(input_shape, outputs):
    return stack(prod(input_shape), 96, 48, outputs, between=lambda _: [nn.ReLU(), nn.Dropout(0.3)])


def with_batch_norm(input_shape, outputs):
    return stack(
        prod(input_shape), 64, 64, outputs, between=lambda n: [nn.BatchNorm1d(n), nn.ReLU()]
    )


def with_layer_norm(input_shape, outputs):
    return stack(prod(input_shape), 64, 64, outputs, between=lambda n: [nn.LayerNorm(n), nn.GELU()])


def initialised(model: nn.Module, weight: Callable, bias: float = 0.0) -> nn.Module:
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            weight(layer.weight)
            nn.init.constant_(layer.bias, bias)
    return model


def kaiming(input_shape, outputs):
    return initialised(stack(prod(input_shape), *[64] * 6, outputs), nn.init.kaiming_normal_)


def xavier_tanh(input_shape, outputs):
    model = stack(prod(input_shape), 64, 64, 64, outputs, between=lambda _: [nn.Tanh()])
    return initialised(model, nn.init.xavier_uniform_)


class ResidualMLP(nn.Module):
    def __init__(self, input_shape, outputs, width=48):
        super().__init__()
        self.stem, self.head = nn.Linear(prod(input_shape), width), nn.Linear(width, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
            )
            for _ in range(2)
        )

    def forward(self, x):
        x = self.stem(x.flatten(1))
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


class LeNet(nn.Module):
    def __init__(self, input_shape=(1, 28, 28), outputs=10):
        super().__init__()
        channels, side, _ = input_shape
        self.conv1, self.conv2 = nn.Conv2d(channels, 6, 5), nn.Conv2d(6, 12, 5)
        self.fc1, self.fc2 = nn.Linear(12 * (side // 4 - 3) ** 2, 48), nn.Linear(48, outputs)

    def features(self, x):
        x = F.max_pool2d(F.relu(self.conv1(x)), 2)
        return F.max_pool2d(F.relu(self.conv2(x)), 2).flatten(1)

    def forward(self, x):
        return self.fc2(F.dropout(F.relu(self.fc1(self.features(x))), 0.2, self.training))


class SmallResNet(nn.Module):
    """Its block starts as the identity, since the last BatchNorm's scale starts at zero."""

    def __init__(self, input_shape, outputs, width=16):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(input_shape[0], width, 4, stride=4), nn.BatchNorm2d(width), nn.ReLU()
        )
        self.block = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
        )
        nn.init.zeros_(self.block[-1].weight)
        self.head = nn.Linear(4 * width, outputs)

    def forward(self, x):
        x = self.stem(x)
        return self.head(F.adaptive_avg_pool2d(F.relu(x + self.block(x)), 2).flatten(1))


class RowLSTM(nn.Module):
    """Reads an 8 by 8 digit row by row."""

    def __init__(self, batch_first=True):
        super().__init__()
        self.lstm, self.head = nn.LSTM(8, 32, batch_first=batch_first), nn.Linear(32, 10)

    def forward(self, x):
        return self.head(self.lstm(x.view(-1, 8, 8))[0][:, -1])


class RowTransformer(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.embed, self.head = nn.Linear(8, 24), nn.Linear(24, 10)
        self.position = nn.Parameter(0.02 * torch.randn(8, 24))
        self.encoder = nn.TransformerEncoderLayer(24, 2, 48, batch_first=batch_first)

    def forward(self, x):
        return self.head(self.encoder(self.embed(x.view(-1, 8, 8)) + self.position).mean(1))


class TextGRU(nn.Module):
    def __init__(self, vocabulary_size, outputs):
        super().__init__()
        self.embed = nn.Embedding(vocabulary_size, 16, padding_idx=0)
        self.gru, self.head = nn.GRU(16, 16, batch_first=True), nn.Linear(16, outputs)

    def forward(self, tokens):
        return self.head(self.gru(self.embed(tokens))[0].mean(1))


class TwoLayers(nn.Module):
    """The faulty models below differ from this one in their `forward`."""

    def __init__(self, input_shape=(64,), outputs=10):
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(prod(input_shape), 64), nn.Linear(64, 64)
        self.out = nn.Linear(64, outputs)

    def forward(self, x):
        return self.out(F.relu(self.fc2(F.relu(self.fc1(x)))))


class GateOverBatch(TwoLayers):
    def forward(self, x):
        h = F.relu(self.fc1(x))
        return self.out(h * torch.softmax(self.fc2(h), dim=0))


class ViewForTranspose(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(8, 32), nn.Linear(32, 10)

    def forward(self, x):
        return self.head(self.gru(x.reshape(8, len(x), 8))[0][-1])


class SkippedLayer(TwoLayers):
    def forward(self, x):
        h = F.relu(self.fc1(x))
        F.relu(self.fc2(h))
        return self.out(h)


class Rewrapped(TwoLayers):
    def forward(self, x):
        return self.out(F.relu(self.fc2(F.relu(self.fc1(x)).data.float())))


class DetachedConvolutions(LeNet):
    def features(self, x):
        return super().features(x).detach()


class HardThreshold(TwoLayers):
    def forward(self, x):
        return self.out(F.relu(self.fc2((self.fc1(x) > 0).float())))


class SlippedSign(TwoLayers):
    """Most of the second layer never fires."""

    def __init__(self, input_shape, outputs):
        super().__init__(input_shape, outputs)
        nn.init.uniform_(self.fc2.bias, -1.0, 0.0)


class SoftmaxLeNet(LeNet):
    def forward(self, x):
        return F.softmax(super().forward(x), dim=1)


class SoftmaxMethod(TwoLayers):
    def forward(self, x):
        return super().forward(x).softmax(-1)


class SoftmaxByHand(TwoLayers):
    def forward(self, x):
        scores = super().forward(x).exp()
        return scores / scores.sum(1, keepdim=True)


def negative_biases(input_shape, outputs):
    model = stack(prod(input_shape), 64, 64, outputs)
    return initialised(model, nn.init.xavier_uniform_, bias=-1.0)


def one_sided_weights(input_shape, outputs):
    model = LeNet(input_shape, outputs)
    nn.init.uniform_(model.conv2.weight, -0.1, 0.01)
    return model


def squeezed(inputs: int, width: int, outputs: int) -> nn.Module:
    layers = {"wide": nn.Linear(inputs, 64), "act1": nn.ReLU(), "code": nn.Linear(64, width)}
    layers |= {"expand": nn.Linear(width, 64), "act2": nn.ReLU(), "out": nn.Linear(64, outputs)}
    return nn.Sequential(OrderedDict(flatten=nn.Flatten(), **layers))


def pooled_to_two_channels(input_shape, outputs):
    layers = {"conv1": nn.Conv2d(input_shape[0], 16, 4, stride=4), "act1": nn.ReLU()}
    layers |= {"reduce": nn.Conv2d(16, 2, 3), "pool": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten()}
    return nn.Sequential(OrderedDict(**layers, head=nn.Linear(2, outputs)))


def unit_normal_tanh(input_shape, outputs):
    model = stack(prod(input_shape), *[64] * 5, outputs, between=lambda _: [nn.Tanh()])
    return initialised(model, nn.init.normal_)


def large_gain_tanh():
    model = stack(64, *[64] * 8, 10, between=lambda _: [nn.Tanh()])
    return initialised(model, lambda weight: nn.init.xavier_normal_(weight, gain=4.0))
