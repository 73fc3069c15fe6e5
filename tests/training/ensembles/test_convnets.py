"""The fused path on convolutional and residual networks, against the loop of torch's optimisers."""

import warnings

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.models.reading.network import read

X = np.random.default_rng(0).standard_normal((41, 1, 4, 4), np.float32)
Y = (X[:, 0, :2].sum((1, 2)) > 0).astype(int)
SIZE = 35


class Small(nn.Module):
    """It has no kinks, at which rounding could part two runs."""

    def __init__(self, norm=nn.BatchNorm2d, skip=lambda x: x, outputs=1):
        super().__init__()
        self.stem, self.skip = nn.Conv2d(1, 12, 3, padding=1), skip
        self.block = nn.Sequential(nn.Conv2d(12, 12, 3, padding=1, bias=False), norm(12), nn.Tanh())
        self.head = nn.Linear(48, outputs)

    def forward(self, x):
        x = self.stem(x).tanh()
        return self.head(nn.functional.avg_pool2d(self.skip(x) + self.block(x), 2).flatten(1))


def grouped(outputs=1):
    return Small(lambda channels: nn.GroupNorm(2, channels), outputs=outputs)


def frozen_middle():
    model = Small()
    model.block[0].requires_grad_(False)
    return model


def train(model, y=Y, **options):
    options = {"stop": "steps", "max_steps": 7, "lr": 0.01, "keep_outputs": True} | options
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return ol.sample_trained(model, X, y, 2, train_size=SIZE, **options)


@pytest.mark.parametrize(
    ("model", "y", "options"),
    [
        (Small, Y, {"batch_size": 17}),  # two panels, and a last row on its own
        (Small, Y, {"optimizer": "advsgd", "batch_size": 5}),
        (Small, Y, {"stop": "fit", "max_steps": 40, "lr": 0.03}),
        (Small, Y, {"last_layer_only": True, "stop": "converged", "weight_decay": 0.1}),
        (frozen_middle, Y, {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.1}),
        (lambda: grouped(3), X[:, 0, 0, :3].argmax(1), {"optimizer": "agd", "batch_size": None}),
        (grouped, X[:, 0, 0, 0], {}),
        (lambda: zero_head(torch.tanh), Y, {}),
        (Small, Y, {"optimizer": "agd", "last_layer_only": True}),
    ],
)
def test_the_fused_path_follows_the_loop(model, y, options):
    network = read(model, X)
    fused, loop = (train(network, y, path=path, **options) for path in ("auto", "loop"))
    start = train(network, y, max_steps=0)
    assert fused.method == "fused"
    assert fused.runs.steps.tolist() == loop.runs.steps.tolist()
    assert fused.runs.outcomes.tolist() == loop.runs.outcomes.tolist()
    assert np.abs(loop.runs.outputs - start.runs.outputs).max() > 0.05
    np.testing.assert_allclose(fused.runs.outputs, loop.runs.outputs, 0, 2e-4)


def test_langevin_noise_reaches_every_weight_of_a_convolution():
    """With no gradient to speak of, each of the 16 + 1 parameters gains the same variance."""
    model = nn.Sequential(nn.Conv2d(1, 1, 4), nn.Flatten())
    options = {"optimizer": "sgld", "lr": 1e-9, "temperature": 5e8, "init": ol.Gaussian(1e-6)}
    options |= {"train_size": 2, "stop": "steps", "max_steps": 1, "keep_outputs": True}
    x = np.eye(17, 16, dtype=np.float32).reshape(17, 1, 4, 4)
    outputs = ol.sample_trained(model, x, Y[:17], 500, path="fused", **options).outputs[..., 0]
    theta = np.column_stack([outputs[:, :16] - outputs[:, 16:], outputs[:, 16]])
    assert np.abs(np.cov(theta.T) - np.eye(17)).max() < 4.5 * (2 / 500) ** 0.5


class Surrogate(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, slope):
        return slope.clamp(-100, 100)


def zero_head(skip):
    """At first no gradient reaches its body."""
    model = Small(skip=skip)
    nn.init.zeros_(model.head.weight)
    return model


class Ending(nn.Module):
    def __init__(self, between, dtype=None):
        super().__init__()
        self.body, self.between = nn.Conv2d(1, 2, 4), between
        self.head = nn.Linear(2, 1, dtype=dtype)

    def forward(self, x):
        return self.head(self.between(self.body(x)).flatten(1))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: Small(skip=torch.Tensor.detach), "detach"),
        (lambda: zero_head(torch.no_grad()(lambda x: x + 0)), "gradient of stem.weight"),
        (lambda: Ending(torch.no_grad()(lambda x: 1e-6 * x)), "stops the gradient of body"),
        (lambda: Small(skip=Surrogate.apply), "backward pass of its own"),
        (lambda: Ending(torch.Tensor.double, torch.float64), "not float32"),
        (lambda: Small(skip=torch.sin), "sin"),
    ],
)
def test_what_the_passes_would_get_wrong_is_left_to_torch(model, cause):
    network = read(model, X)
    assert train(network, max_steps=0).method != "fused"
    with pytest.raises(ol.InputError, match=cause):
        train(network, path="fused")
