"""Each rule against wide sampled networks, and what must fall back to them."""

import re
import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import occamlab as ol
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.models.reading.network import read

INIT = ol.Gaussian(1.3, 0.4)
_rng = np.random.default_rng(0)
IMAGES = _rng.normal(size=(3, 2, 4, 4)) + _rng.normal(size=(3, 2, 1, 1))
VECTORS = _rng.normal(size=(3, 6))
W = 128


class Net(nn.Module):
    """`body(layers, x)`, then a linear layer."""

    def __init__(self, body, *layers):
        super().__init__()
        self.body, self.layers, self.head = body, nn.ModuleList(layers), nn.LazyLinear(1)

    def forward(self, x):
        return self.head(self.body(self.layers, x).flatten(1))


def built(x, body, *layers):
    model = Net(body, *layers)
    model(torch.tensor(x, dtype=torch.float32))
    return model


def dense(fan_in=6, width=W):
    return nn.Linear(fan_in, width)


def conv(fan_in=2, size=3, **options):
    return nn.Conv2d(fan_in, W, size, **{"padding": 1, **options})


def residual(f, x):
    h = f[0](x)
    h += f[1](h.relu())
    return F.relu(h * 0.5 - f[2](torch.tanh(h)), inplace=True)


def per_pixel(f, x):
    return f[2](f[1](f[0](x).permute(0, 2, 3, 1)).relu()).mean((1, 2))


MODELS = {
    "residual": (VECTORS, residual, dense(), dense(W), dense(W)),
    "sum of non-centred": (
        VECTORS,
        lambda f, x: f[0](x).relu() + F.gelu(f[1](x)),
        dense(),
        dense(),
    ),
    "shifted": (VECTORS, lambda f, x: (f[0](x) + 1).relu() - 2, dense()),
    "own activation added": (VECTORS, lambda f, x: (h := f[0](x)) + h.cos(), dense()),
    "concatenation": (
        VECTORS,
        lambda f, x: torch.cat([torch.cat([f[0](x), 3 * f[1](x)], 1).tanh(), 4 * x], 1),
        *(dense(), dense(width=W // 2)),
    ),
    "norm, activation": (VECTORS, lambda f, x: f[1](f[0](x)).tanh(), dense(), nn.LayerNorm(W)),
    "activation, norm": (VECTORS, lambda f, x: f[1](f[0](x).relu()), dense(), nn.LayerNorm(W)),
    "rms norm": (VECTORS, lambda f, x: f[1](f[0](x).relu()), dense(), nn.RMSNorm(W)),
    "dilation and stride": (
        IMAGES,
        lambda f, x: f[1](F.pad(f[0](x).relu(), (1, 0, 0, 2))).abs(),
        *(conv(dilation=2, padding="same"), conv(W, 2, stride=(2, 1), padding=0)),
    ),
    "one dimension": (
        IMAGES,
        lambda f, x: F.avg_pool1d(f[0](x.view(x.size(0), 2, -1) / 2).relu(), 3, 2, 1),
        nn.Conv1d(2, W, 3, padding=1, padding_mode="reflect"),
    ),
    "pooled, then activated": (IMAGES, lambda f, x: F.avg_pool2d(f[0](x), 2).relu(), conv()),
    "pooled residual": (
        IMAGES,
        lambda f, x: ((h := f[0](x)) + f[1](h.relu())).relu().sum(3).mean(-1),
        *(conv(), conv(W, 2, padding=1, dilation=2)),
    ),
    "per pixel": (IMAGES, per_pixel, conv(), nn.LayerNorm(W), dense(W)),
    "norm of everything": (
        IMAGES,
        lambda f, x: f[1](f[0](x)).relu().mean((2, 3)),
        *(conv(), nn.LayerNorm((W, 4, 4))),
    ),
    "padded after a shift": (IMAGES, lambda f, x: 2 * F.pad(f[0](x).sigmoid(), (2, 2)), conv()),
    "truth values": (
        VECTORS,
        lambda f, x: (
            (h := f[0]((x > 0).float() + (x > 0.5).float())) * ((h > 0).float() + (h > 0).to(h))
        ),
        dense(),
    ),
    "reflected difference": (
        VECTORS,
        lambda f, x: torch.rsub(f[0](x), f[1](x).relu(), alpha=3),
        *(dense(), dense()),
    ),
    "after flatten": (
        IMAGES,
        lambda f, x: f[2](f[1](f[0](F.max_pool2d(x, 2)).flatten(1).relu())).relu(),
        *(conv(), nn.Dropout(), dense(4 * W)),
    ),
    "branches of two sizes": (
        IMAGES,
        lambda f, x: torch.cat([f[0](x).flatten(1), f[1](x)[:, :, 0, 1:3].flatten(1)], 1).relu(),
        *(conv(padding=0), conv()),
    ),
}


SLOW = {"dilation and stride", "pooled residual", "per pixel", "norm of everything"}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in MODELS]
)
def test_agrees_with_wide_sampled_networks(name):
    x, draws = MODELS[name][0], 40
    model, inputs = built(*MODELS[name]).eval(), torch.tensor(x, dtype=torch.float32)
    generator, scales = torch.Generator().manual_seed(0), {}
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            scales |= {layer.weight: 1.3 / layer.weight[0].numel() ** 0.5, layer.bias: 0.4}
    parameters, samples = list(model.parameters()), []
    for _ in range(draws):
        for parameter, scale in scales.items():
            parameter.data.normal_(0, scale, generator=generator)
        rows = [torch.autograd.grad(f, parameters, retain_graph=True) for f in model(inputs)[:, 0]]
        jacobians = [torch.stack(g).flatten(1) for g in zip(*rows, strict=True)]
        grams = torch.stack([j @ j.T for j in jacobians]).numpy()
        scaled = grams * np.array([scales.get(p, 1) ** 2 for p in parameters])[:, None, None]
        samples.append([scaled[-2:].sum(0), scaled.sum(0), grams.sum(0)])
    network = read(model, x, init=INIT)
    kernels = [NetworkKernel(network, parameterization=p).on(x) for p in (None, "ntk", "standard")]
    for kernel, sampled in zip(kernels, np.swapaxes(samples, 0, 1), strict=True):
        assert kernel.stderr is None, kernel.method
        allowed = 4 * sampled.std(axis=0) / np.sqrt(draws) + kernel.matrix.max() / W
        assert (np.abs(kernel.matrix - sampled.mean(axis=0)) < allowed).all()


def through_a_view(f, x):
    h = f[0](x)
    h.view(-1, 2, W // 2).relu_()
    return h


class StraightThrough(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.relu())
    backward = staticmethod(lambda _, gradient: gradient)


def without_gradient(f, x):
    with torch.no_grad():
        return f[0](x)


REFUSED = {
    r"MaxPool2d \(max_pool2d\)": (IMAGES, lambda f, x: f[1](f[0](x)), conv(), nn.MaxPool2d(2)),
    "BatchNorm1d": (VECTORS, lambda f, x: f[1](f[0](x)), nn.BatchNorm1d(6), dense()),
    "MultiheadAttention": (
        IMAGES[:, 0],
        lambda f, x: f[0](x, x, x)[0],
        nn.MultiheadAttention(4, 2, batch_first=True),
    ),
    "more than once": (VECTORS, lambda f, x: f[1](f[1](f[0](x)).relu()), dense(), dense(W)),
    "correlated": (VECTORS, lambda f, x: (h := f[0](x)) + f[1](h) + h.relu(), dense(), dense(W)),
    "relu of a signal that is not": (
        VECTORS,
        lambda f, x: ((h := f[0](x).relu()) + f[1](h)).relu(),
        *(dense(), dense(W)),
    ),
    "tanh of a signal that is not": (VECTORS, lambda f, x: (x + f[0](x)).tanh(), dense(width=6)),
    "combines": (VECTORS, lambda f, x: f[0](x) * f[1](x), dense(), dense()),
    r"\(linear\) acts across the channels": (IMAGES, lambda f, x: f[1](f[0](x)), conv(), dense(4)),
    "mean acts across the channels": (IMAGES, lambda f, x: f[0](x).relu().mean(1), conv()),
    "groups": (IMAGES, lambda f, x: f[0](x), conv(groups=2)),
    "padding other": (IMAGES, lambda f, x: F.pad(f[0](x), (1, 1)).sigmoid(), conv()),
    "sub makes padding": (IMAGES, lambda f, x: F.pad(f[0](x).sigmoid(), (1, 1)) - 0.5, conv()),
    "across the inputs": (VECTORS, lambda f, x: f[0](x.softmax(0)), dense()),
    "constants": (VECTORS, lambda f, x: f[0](x) * torch.arange(W), dense()),
    "fixed or computed": (VECTORS, lambda f, x: F.linear(f[0](x), torch.ones(4, W)), dense()),
    "not a product of a signal": (VECTORS, lambda f, x: f[0](x) @ torch.ones(W, 4), dense()),
    "over neither": (IMAGES, lambda f, x: F.layer_norm(f[0](x), (4,)), conv()),
    "gain 1 and bias 0": (VECTORS, lambda f, x: F.rms_norm(f[0](x), (W,), torch.ones(W)), dense()),
    "rounds its input": (VECTORS, lambda f, x: f[0](x).to(torch.float16).float(), dense()),
    "value other than 0": (IMAGES, lambda f, x: F.pad(f[0](x), (1, 1), value=1.0), conv()),
    "moves the batch axis": (VECTORS, lambda f, x: f[0](x).T.relu().T, dense()),
    "on a concatenation": (
        VECTORS,
        lambda f, x: F.layer_norm(torch.cat([f[0](x), f[1](x)], 1), (2 * W,)),
        *(dense(), dense()),
    ),
    "channels do not match": (VECTORS, lambda f, x: f[0](x) + f[1](x).flip(1), dense(), dense()),
    "another view": (VECTORS, through_a_view, dense()),
    "custom gradient": (VECTORS, lambda f, x: StraightThrough.apply(f[0](x)), dense()),
    "no gradient reaches": (VECTORS, without_gradient, dense()),
    "stops the gradient": (VECTORS, lambda f, x: f[0](x).detach(), dense()),
}


@pytest.mark.filterwarnings("ignore:.*depends on the other inputs")
@pytest.mark.parametrize("reason", REFUSED)
def test_what_has_no_closed_form_is_named(reason):
    x = REFUSED[reason][0]
    network = read(built(*REFUSED[reason]), x, init=INIT)
    kernel = NetworkKernel(network, parameterization="ntk" if "gradient" in reason else None)
    found = kernel.closed_form(x, len(x))
    assert isinstance(found, str), "It has a closed form."
    assert re.search(reason, found)


@pytest.mark.parametrize(
    "parameterization", ["ntk", pytest.param("standard", marks=pytest.mark.slow)]
)
def test_the_monte_carlo_ntk_names_the_layer_and_has_honest_errors(parameterization):
    options = {"init": INIT, "parameterization": parameterization}
    exact, sampled = (
        ol.kernels.ntk(built(IMAGES, body, conv()), IMAGES[:2], IMAGES, **options)
        for body in (lambda f, x: f[0](x).relu(), lambda f, x: F.max_pool2d(f[0](x).relu(), 1))
    )
    assert "max_pool2d has no rule" in sampled.method
    assert 0.2 < (np.abs(sampled.matrix - exact.matrix) / sampled.stderr).max() < 4


class ByHand(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.bias = nn.Parameter(torch.randn(8, 6)), nn.Parameter(torch.randn(8) * 0.4)
        self.last = nn.Parameter(torch.randn(8, 1))

    def forward(self, x):
        h = x @ self.first.T * (1.3 / 6**0.5) + self.bias
        return (h.clamp(min=0) @ (self.last * 1.3) / 8**0.5).squeeze(-1)


def test_spellings_agree():
    init = ol.Gaussian(1.3, [0.4, 0])
    bodies = [
        lambda f, x: f[0](x).relu_(),
        lambda f, x: F.dropout(F.relu(F.linear(x.float(), f[0].weight, f[0].bias))),
        lambda f, x: (h := f[0](x)) * (h > 0),
        lambda f, x: torch.maximum(f[0](x), torch.zeros(1, device=x.device)),
        lambda f, x: (h := f[0](x)).relu().view_as(h).type_as(x) * np.int64(2) / np.float32(2),
    ]
    expected = ol.kernels.ntk(nn.Sequential(dense(), nn.ReLU(), dense(W, 1)), VECTORS, init=init)
    found = [ol.kernels.ntk(built(VECTORS, body, dense()), VECTORS, init=init) for body in bodies]
    for kernel in (*found, ol.kernels.ntk(ByHand, VECTORS)):
        np.testing.assert_allclose(kernel, expected, rtol=1e-7, err_msg=kernel.method)


def test_with_only_the_last_layer_trained_the_ntk_is_the_nngp():
    model = built(VECTORS, lambda f, x: f[0](x).tanh(), dense().requires_grad_(False))
    np.testing.assert_allclose(ol.kernels.ntk(model, VECTORS), ol.kernels.nngp(model, VECTORS))


def test_tiles_keep_to_the_memory_and_do_not_change_the_result(monkeypatch):
    x, model = _rng.normal(size=(40, 2, 4, 4)), built(*MODELS["pooled residual"])
    whole = ol.kernels.ntk(model, x, init=INIT).matrix
    monkeypatch.setattr("occamlab.counts.running.pool.available_cores", lambda: 3)
    monkeypatch.setattr("occamlab.kernels.tiling.available_cores", lambda: 3)
    network = read(model, x, init=INIT)
    tracemalloc.start()
    tiled = NetworkKernel(network, parameterization="ntk", memory=500_000).on(x).matrix
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_500_000  # the default tiles take 6 MB
    np.testing.assert_array_equal(tiled, tiled.T)
    np.testing.assert_allclose(tiled, whole, rtol=1e-9)
    block = ol.kernels.ntk(model, x[:23], x[20:], init=INIT)
    np.testing.assert_allclose(block, whole[:23, 20:], rtol=1e-9)


def test_a_registered_rule_is_used_until_it_is_removed():
    class Shuffle(nn.Module):
        def forward(self, x):
            return 2 * x.index_select(1, torch.arange(W).flip(0))

    model = built(IMAGES, lambda f, x: f[1](f[0](x)).relu().mean((2, 3)), conv(), Shuffle())
    plain = built(IMAGES, lambda f, x: (2 * f[0](x)).relu().mean((2, 3)), conv())
    ol.kernels.register(Shuffle, lambda _, k, t, left, right: (4 * k, 4 * t), gaussian=True)
    np.testing.assert_allclose(ol.kernels.ntk(model, IMAGES), ol.kernels.ntk(plain, IMAGES))
    ol.kernels.register(Shuffle, lambda _, k, t, left, right: k)
    with pytest.raises(ol.InputError, match="Shuffle must return a pair"):
        ol.kernels.nngp(built(VECTORS, lambda f, x: f[1](f[0](x)), dense(), Shuffle()), VECTORS)
    ol.kernels.register(Shuffle, None)
    assert "Shuffle (index_select) has no rule" in ol.kernels.nngp(model, IMAGES).method


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ol.kernels.ntk(dense(), VECTORS, parameterization="mup"), "parameterization"),
        (lambda: ol.kernels.nngp(dense(), VECTORS, memory=0), "memory"),
        (lambda: ol.kernels.ntk(dense().requires_grad_(False), VECTORS), "no trainable"),
        (lambda: ol.kernels.register(nn.ReLU(), None), "subclass"),
        (lambda: ol.kernels.empirical_ntk(dense, VECTORS), "built"),
        (lambda: ol.kernels.empirical_ntk(dense(), VECTORS, output=W), "output"),
        (lambda: ol.kernels.empirical_ntk(dense(), VECTORS, memory=100), "memory"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ol.InputError, match=cause):
        call()
