"""Closed forms against neural-tangents' values, and against quadrature."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from torch import nn
from torch.nn import functional as F

import occamlab as ol
from occamlab.models.reading.network import read
from occamlab.models.zoo.architectures import Erf, Residual

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/kernels.json").read_text())
WIDTH = 4
ACTIVATIONS = {"relu": nn.ReLU, "erf": Erf, "gelu": nn.GELU, "tanh": nn.Tanh}


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def translate(layer, shape, scales):
    kind = layer["type"]
    if kind in ("dense", "conv"):
        scales.append((layer["W_std"], layer["b_std"]))
    if kind == "dense":
        return [nn.Linear(shape[0], WIDTH)]
    if kind == "conv":
        size, stride, padding = layer["kernel"][0], layer["stride"][0], layer["padding"]
        if padding == "CIRCULAR":
            return [nn.Conv2d(shape[0], WIDTH, size, stride, 1, padding_mode="circular")]
        total = (padding == "SAME") * ((shape[1] - 1) // stride * stride + size - shape[1])
        pad = nn.ZeroPad2d((total // 2, total - total // 2) * 2)
        return [pad, nn.Conv2d(shape[0], WIDTH, size, stride)]
    if kind == "residual":
        return [Residual(build(layer["branch"], shape, scales), nn.Identity())]
    if kind == "layernorm":
        whole = len(layer["axes"]) > 1
        norm = nn.LayerNorm(shape if whole else shape[0], layer["eps"], elementwise_affine=False)
        last, back = Apply(lambda x: x.movedim(1, -1)), Apply(lambda x: x.movedim(-1, 1))
        return [norm] if whole else [last, norm, back]
    return {
        "leaky_relu": lambda: [nn.LeakyReLU(layer["slope"])],
        "avgpool": lambda: [nn.AvgPool2d(layer["window"], layer["stride"])],
        "global_avg_pool": lambda: [nn.AdaptiveAvgPool2d(1), nn.Flatten()],
        "flatten": lambda: [nn.Flatten()],
    }.get(kind, lambda: [ACTIVATIONS[kind]()])()


def build(layers, shape, scales):
    model = nn.Sequential()
    for layer in layers:
        model.extend(translate(layer, tuple(model(torch.zeros(2, *shape)).shape[1:]), scales))
    return model


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["name"])
def test_reference_kernels(case):
    x, scales = np.moveaxis(REFERENCE["inputs"][case["input"]], -1, 1), []
    model = build(case["layers"], x.shape[1:], scales)
    for function in (ol.kernels.nngp, ol.kernels.ntk):
        kernel = function(model, x, init=ol.Gaussian(*zip(*scales, strict=True)))
        assert (kernel.method, kernel.stderr) == ("closed form at infinite width", None)
        assert np.asarray(kernel).dtype == np.float64
        np.testing.assert_allclose(kernel, case[function.__name__], rtol=1e-7)


def one_layer(function, inputs=2):
    return nn.Sequential(nn.Linear(inputs, WIDTH), Apply(function), nn.Linear(WIDTH, 1))


def by_quadrature(function, a, b):
    """E[f(a.z) f(b.z)] and E[f'(a.z) f'(b.z)] for z in the plane, in polar coordinates."""
    r = np.linspace(0, 3, 3001) ** 2
    weights = r * np.exp(-(r**2) / 2) / (2 * np.pi)
    turns = np.sort([(np.arctan2(v[1], v[0]) + np.pi / 2) % np.pi for v in (a, b)])
    edges = np.r_[turns, turns + np.pi, turns[0] + 2 * np.pi]  # where an argument changes sign
    nodes, shares = np.polynomial.legendre.leggauss(60)
    half = np.diff(edges)[:, None] / 2
    angles, shares = (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * shares).ravel()
    u = np.stack([a, b]) @ np.stack([np.cos(angles), np.sin(angles)])
    u = torch.tensor(u[:, :, None] * r, requires_grad=True)
    values = function(u)
    products = values.detach().prod(0), torch.autograd.grad(values.sum(), u)[0].prod(0)
    return [shares @ integrate.simpson(p.numpy() * weights, x=r) for p in products]


@pytest.mark.parametrize(
    ("function", "tolerance"),
    [
        (torch.tanh, 1e-7),
        (torch.sigmoid, 1e-7),
        (F.gelu, 1e-7),
        (lambda u: u * u.sigmoid(), 1e-6),
        pytest.param(F.softplus, 1e-6, marks=pytest.mark.slow),
        pytest.param(lambda u: F.gelu(u, approximate="tanh"), 1e-6, marks=pytest.mark.slow),
        pytest.param(F.softsign, 1e-6, marks=pytest.mark.slow),
        pytest.param(F.elu, 1e-6, marks=pytest.mark.slow),
        (lambda u: u.relu() ** 2, 1e-6),
        (F.relu6, 1e-3),  # the check's own error at a jump
    ],
)
def test_activations_at_a_large_scale(function, tolerance):
    x = np.array([[1.0, 0.2], [1.1, 0.5], [-0.3, 0.9]])
    options = {"init": ol.Gaussian([8.0, 1.0])}
    nngp = ol.kernels.nngp(one_layer(function), x, **options).matrix
    ntk = ol.kernels.ntk(one_layer(function), x, **options).matrix
    for j in range(3):
        a, b = 8 / np.sqrt(2) * x[[0, j]]
        value, slope = by_quadrature(function, a, b)
        assert nngp[0, j] == pytest.approx(value, abs=tolerance * nngp[0, 0])
        assert ntk[0, j] == pytest.approx(value + slope * (a @ b), abs=tolerance * ntk[0, 0])


def test_a_jump_in_the_derivative_is_integrated_exactly():
    model, options = one_layer(lambda u: u.clamp(-0.7, 0.7), 1), {"init": ol.Gaussian([3.0, 1.0])}
    gap = ol.kernels.ntk(model, [1.0], **options).matrix - ol.kernels.nngp(model, [1.0], **options)
    assert gap.item() == pytest.approx(9 * (2 * stats.norm.cdf(0.7 / 3) - 1), rel=1e-9)


def test_quadrature_follows_fast_growth_and_fast_oscillation():
    def variance(function, scale):
        return ol.kernels.nngp(one_layer(function, 1), [1.0], init=ol.Gaussian([scale, 1.0])).matrix

    assert variance(torch.exp, 8.0).item() == pytest.approx(np.exp(128), rel=1e-7)
    assert variance(lambda u: (30 * u).sin(), 8.0).item() == pytest.approx(0.5, rel=1e-7)
    with pytest.raises(ol.InputError, match="grows too fast"):
        variance(lambda u: u.exp(), 17.0)


def test_a_series_that_is_cut_short_says_so():
    with pytest.warns(UserWarning, match="nearly parallel"):
        kernel = ol.kernels.nngp(one_layer(torch.sign), [[1, 0], [1, 0.01]], init=ol.Gaussian())
    stated = float(kernel.method.split("each to ")[1].split()[0])
    assert abs(kernel.matrix[0, 1] - (1 - 2 * np.arctan(0.01) / np.pi)) < stated < 0.1


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh, nn.GELU, Erf, nn.SiLU])
@pytest.mark.parametrize("norm", [nn.Identity, pytest.param(nn.LayerNorm, marks=pytest.mark.slow)])
def test_equal_opposite_and_zero_inputs(activation, norm):
    x = np.array(REFERENCE["inputs"]["edge_vectors"])
    layers = [[nn.Linear(7, 7), norm(7), activation()] for _ in range(3)]
    model = nn.Sequential(*(layer for three in layers for layer in three), nn.Linear(7, 1))
    network = read(model, x, init=ol.Gaussian(8.0))
    for function in (ol.kernels.nngp, ol.kernels.ntk):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            k = function(network, x)
            across = function(network, x[:2], x[::-1]).matrix
        assert k.stderr is None
        k = k.matrix
        assert np.linalg.eigvalsh(k)[0] > -1e-9 * k.max()
        np.testing.assert_array_equal(k[0], k[1])
        np.testing.assert_allclose(across, k[:2, ::-1], rtol=1e-6, atol=1e-9 * k.max())
