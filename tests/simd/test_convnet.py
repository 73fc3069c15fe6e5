"""The compiled passes against torch in float64, with the same weights."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import occamlab as ol
from occamlab._simd.convnet import machine as convnet
from occamlab._simd.convnet.nodes import HEADER, NODE
from occamlab._simd.convnet.program import Program
from occamlab._simd.lanes import LANES
from occamlab.models.reading.layer_graph import read_layers
from occamlab.models.reading.network import read
from occamlab.priors.convnet import set_weights


class Custom(nn.Module):
    """Functional calls, operations in place, a scaled branch and a final log-softmax."""

    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(1, 12, 3, padding="same"), nn.GroupNorm(3, 12)
        self.block = nn.Sequential(nn.Conv2d(12, 12, 3, padding=1), nn.GELU())
        self.second, self.head = nn.Conv2d(12, 12, 1), nn.Linear(12, 3)

    def forward(self, x):
        x = functional.relu(self.norm(self.stem((x.view(-1, 1, 7, 9) - 0.5) / 2)), inplace=True)
        x = x + 0.5 * self.block(x)
        out = self.second(functional.dropout(x, 0.5, self.training))
        out += x
        out = 1 - functional.max_pool2d(out.tanh(), 3, 2, 1)
        return functional.log_softmax(self.head(out.mean(3).max(2).values), dim=1)


class ResidualMLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.head = nn.Linear(5, 11), nn.Linear(11, 1, bias=False)
        self.block = nn.Sequential(nn.LayerNorm(11), nn.Linear(11, 11), nn.BatchNorm1d(11))

    def forward(self, x):
        x = self.first(x)
        return self.head(torch.erf(x - self.block(x))).squeeze(1)


def odd_windows():
    return nn.Sequential(
        nn.Conv2d(3, 9, (5, 2), (1, 2), (2, 3), bias=False),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.Conv2d(9, 17, 3, padding=2, dilation=2, padding_mode="reflect"),
        nn.LayerNorm((17, 6, 5)),
        nn.AdaptiveMaxPool2d((4, 3)),
        nn.LeakyReLU(0.2),
        nn.Conv2d(17, 2, 2),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
    )


def wide():
    layers = nn.Conv2d(16, 24, 3, padding=1), nn.ReLU(), nn.Conv2d(24, 16, 3), nn.ReLU()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 8 * 6, 2))


def sequence():
    layers = nn.Conv1d(2, 8, 5, 2), nn.BatchNorm1d(8, affine=False), nn.ReLU(), nn.MaxPool1d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 1))


MODELS = {
    "cnn": ("cnn", (8, 8)),
    "resnet": ("resnet:width=8", (1, 8, 8)),
    "custom": (Custom, (63,)),
    "residual mlp": (ResidualMLP, (5,)),
    "odd windows": (odd_windows, (3, 10, 10)),
    "wide": (wide, (16, 10, 8)),
    "sequence": (sequence, (2, 20)),
}


def compiled_passes(program, module, x, slopes):
    machine = program.machine(len(x))
    set_weights(machine, program, module)
    rows, outputs = np.ogrid[: len(x), : slopes.shape[1]]
    at = machine.outputs_at + rows // LANES * machine.panel_size + rows % LANES + outputs * LANES
    convnet.refresh(machine)
    for _ in range(2):  # the first must leave nothing behind
        machine.gradient[:] = 0
        convnet.forward(machine, convnet.as_rows(x).ravel(), np.arange(len(x)), convnet.MEASURING)
        machine.deltas[at] = slopes
        convnet.backward(machine, len(x))
    return machine.values[at], machine.gradient


def assert_matches_torch(network, module, x):
    names, rng = [row.name for row in network.parameters], np.random.default_rng(1)
    program = Program(read_layers(network, x), names)
    slopes = rng.standard_normal((len(x), network.outputs), np.float32)
    outputs, gradient = compiled_passes(program, module, x, slopes)

    for layer in module.double().modules():
        layer.training = "BatchNorm" in type(layer).__name__
    scores = network.runner.logits(module, torch.tensor(x).double())
    scores.backward(torch.tensor(slopes).double())
    np.testing.assert_allclose(
        outputs, scores.detach(), 0, 1e-5 * float(scores.detach().abs().max())
    )
    largest = max(float(parameter.grad.abs().max()) for parameter in module.parameters())
    for name, parameter in module.named_parameters():
        places, expected = program.slots[name].places(), parameter.grad.flatten()
        tolerance = 2e-5 * float(expected.abs().max()) + 1e-6 * largest
        np.testing.assert_allclose(gradient[places], expected, 0, tolerance, err_msg=name)
        gradient[places] = 0
    assert not gradient[program.first_trained :].any()  # or the padding would train
    return program


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients_are_torchs(name):
    model, shape = MODELS[name]
    x = np.random.default_rng(0).standard_normal((LANES + 3, *shape), np.float32)
    network = read(model, x)
    module, generator = network.draw(0), torch.Generator().manual_seed(0)
    for parameter in module.parameters():
        if parameter.ndim == 1:  # so that gains are not all 1
            parameter.data += 0.2 * torch.randn(parameter.shape, generator=generator)
    assert_matches_torch(network, module, x)


def test_a_blank_window_leaves_a_unit_without_bias_off():
    x = np.random.default_rng(0).standard_normal((4, *MODELS["wide"][1]), np.float32)
    x[:, :, 2:7, 1:5] = 0
    network = read(wide, x, init=ol.Gaussian(1.4, 0))
    words = assert_matches_torch(network, network.draw(0), x).machine().program
    nodes = words[len(HEADER) :][: words[0] * len(NODE)].view(NODE)
    assert np.count_nonzero(nodes["patches"]) == 2  # so this model tests Winograd's method
