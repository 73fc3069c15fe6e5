"""A small trained network, and the usual ways of tuning it with its body frozen."""

import copy
from functools import cache, partial
from types import SimpleNamespace

import torch
from sklearn.datasets import load_digits
from torch import nn

from tests.optim.zoo import train


class LowRank(nn.Module):
    def __init__(self, base, rank=4, gain=4.0, train_down=True):
        super().__init__()
        self.up = nn.Linear(rank, base.out_features, bias=False)
        self.down = nn.Linear(base.in_features, rank, bias=False).requires_grad_(train_down)
        self.base, self.gain = base, gain
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.gain * self.up(self.down(x))


class BareFactors(nn.Module):
    """The body in buffers, and a first factor with entries of unit size."""

    def __init__(self, base):
        super().__init__()
        self.register_buffer("weight", base.weight.detach())
        self.register_buffer("bias", base.bias.detach())
        self.a = nn.Parameter(torch.randn(4, base.in_features))
        self.b = nn.Parameter(torch.zeros(base.out_features, 4))

    def forward(self, x):
        return nn.functional.linear(x, self.weight + self.b @ self.a, self.bias)


class Offset(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base, self.offset = base, nn.Parameter(torch.zeros_like(base.weight))

    def forward(self, x):
        return self.base(x) + x @ self.offset.T


def wrap(kind, model):
    for i in (0, 2, 4):
        model[i] = kind(model[i])


def free_biases(model):
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name.endswith("bias"))


ADAPT = {
    "low rank": partial(wrap, LowRank),
    "one factor frozen": partial(wrap, partial(LowRank, train_down=False)),
    "bare factors": partial(wrap, BareFactors),
    "offsets": partial(wrap, Offset),
    "biases": free_biases,
}


def _untrained():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        hidden = [nn.Linear(64, 192), nn.ReLU(), nn.Linear(192, 192), nn.ReLU()]
        return nn.Sequential(*hidden, nn.Linear(192, 10))


@cache
def pretrained():
    """It has seen neither `train` nor `test`."""
    x, y = map(torch.from_numpy, load_digits(return_X_y=True))
    x = (x / 8 - 0.6).float()
    seen, tuning, test = torch.randperm(len(x), generator=torch.Generator().manual_seed(0)).chunk(3)
    model = _untrained()
    train(model, torch.optim.AdamW(model.parameters(), 3e-3), x[seen], y[seen], 60)
    model.zero_grad()
    return SimpleNamespace(
        model=model, untrained=_untrained, train=(x[tuning], y[tuning]), test=(x[test], y[test])
    )


def adapted(adapt):
    model = copy.deepcopy(pretrained().model).requires_grad_(False)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        adapt(model)
    return model
