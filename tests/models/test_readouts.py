"""Roles come from what the forward pass does, never from the order of declaration."""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import occamlab as ol
from occamlab.models import parameterize
from occamlab.models.reading.roles import parameter_roles
from occamlab.optim import AGD, Modular, initialize

N = 64


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


class Net(nn.Module):
    """Declares its heads first. No layer's shape gives its role away."""

    def __init__(self, run, heads=("head",), width=N, **others):
        super().__init__()
        self.run = run
        for name in heads:
            self.add_module(name, nn.Linear(width, N))
        for name, layer in others.items():
            self.add_module(name, layer)
        self.first, self.hidden = nn.Linear(N, width), nn.Linear(width, width)

    def body(self, x):
        return self.hidden(self.first(x).relu()).relu()

    def forward(self, x):
        return self.run(self, x)


def plain(m, x):
    return m.head(m.body(x))


def small_layers(model):
    """Those that muP starts at 1 / fan_in, not at its root. Each has hundreds of entries."""
    found = set()
    for name, layer in parameterize(model, "mup", optimizer="sgd").named_modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            fan_in = layer.weight[0].numel()
            if layer.weight.detach().std() < fan_in**-0.75:
                found.add(name)
    return found


def checked(m, x):
    if x.dim() not in (2, 3):
        raise ValueError(f"{x.shape} is no batch")
    assert x.shape[-1] == N
    return plain(m, x if x.abs().max() < 10 else x / 10)


def attending(m, x):
    batch, length, width = x.shape
    h = m.body(x).view(batch, length, 4, width // 4).transpose(1, 2)
    scores = h @ h.transpose(-2, -1) / np.sqrt(h.size(-1)) / math.sqrt(width)
    mask = torch.ones(length, length, device=x.device, dtype=torch.bool).tril()
    h = scores.masked_fill(~mask, torch.finfo(x.dtype).min).softmax(-1) @ h
    return m.head(h.transpose(1, 2).reshape(*x.shape[:-1], -1).max(1).values)


def unrolled(m, x):
    state, outputs = x.new_zeros(len(x), N), torch.zeros(x.size(0), x.size(1), N)
    for t in range(x.size(1)):
        state = m.head(m.body(x[:, t] + state))
        outputs[:, t] = state
    return outputs


def discarding(m, x):
    h = m.body(x)
    logits = m.head(h)
    m.seen = m.probe(logits)
    return logits


def settling(m, x):
    h = m.body(x)
    while not h.norm() < 1:
        h = h / 2
    return m.head(h)


@dataclass
class Output:
    logits: torch.Tensor
    features: torch.Tensor


ONE_HEAD = {
    "plain": lambda: Net(plain),
    "wrapped": lambda: nn.Sequential(nn.Linear(N, N), nn.DataParallel(Net(plain)), nn.Tanh()),
    "checks and branches": lambda: Net(checked),
    "attention by hand": lambda: Net(attending),
    "fed back": lambda: Net(unrolled),
    "a loop on values": lambda: Net(settling),
    "a result that is dropped": lambda: Net(discarding, probe=nn.Linear(N, N)),
    "functional": lambda: Net(lambda m, x: m.body(x) @ F.normalize(m.head.weight).T),
    "with features": lambda: Net(lambda m, x: Output(m.head(h := m.body(x)), h)),
    "a distribution": lambda: Net(lambda m, x: torch.distributions.Categorical(logits=plain(m, x))),
    "a dictionary": lambda: Net(lambda m, x: {"logits": plain(m, x["a"] + x["b"].edges)}),
    "checkpointed": lambda: Net(lambda m, x: checkpoint(plain, m, x, use_reentrant=False)),
    "convolutions": lambda: Net(
        lambda m, x: plain(m, m.norm(m.conv(x)).view(-1, np.prod(x.shape[1:]))),
        norm=nn.BatchNorm2d(16),
        conv=nn.Conv2d(8, 16, 3),
    ),
    "torch's transformer": lambda: Net(
        lambda m, x: m.head(m.encoder(m.body(x)).mean(1)),
        encoder=nn.TransformerEncoder(nn.TransformerEncoderLayer(N, 2, N, batch_first=True), 2),
    ),
    "a frozen LSTM": lambda: Net(
        lambda m, x: m.head(m.lstm(m.body(x))[0]), lstm=nn.LSTM(N, N).requires_grad_(False)
    ),
}


@pytest.mark.parametrize("name", ONE_HEAD)
def test_a_head_declared_first_is_the_readout(name):
    assert [each.rpartition(".")[2] for each in small_layers(ONE_HEAD[name]())] == ["head"]


def test_every_head_is_a_readout():
    both = Net(lambda m, x: (m.a(h := m.body(x)), m.b(h)), heads="ab")
    assert small_layers(both) == {"a", "b"}
    heads = nn.ModuleList(nn.Linear(N, 10) for _ in range(4))
    chosen = Net(lambda m, x: m.tasks[x["task"]](m.body(x["x"])), heads=(), tasks=heads)
    assert small_layers(chosen) == {f"tasks.{i}" for i in range(4)}


def test_a_sequential_with_its_own_forward_is_followed():
    class Backwards(nn.Sequential):
        def forward(self, x):
            return self[0](self[1](x))

    assert small_layers(Backwards(nn.Linear(N, N), nn.Linear(N, N))) == {"0"}


@pytest.mark.slow
def test_a_hugging_face_model_is_followed():
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": N, "intermediate_size": N, "num_labels": N, "vocab_size": 9}
    model = BertForSequenceClassification(
        BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    )
    model._modules["bert"] = model._modules.pop("bert")
    assert small_layers(model) == {"classifier"}


def test_the_standard_scheme_takes_its_rate_from_the_head():
    model = Net(lambda m, x: m.out(m.wide(m.body(x))), (), out=nn.Linear(256, 3))
    model.wide = nn.Linear(N, 256)
    parameterize(model, "standard", optimizer="sgd")
    before = model.out.bias.detach()
    model(torch.ones(1, N)).sum().backward()
    torch.optim.SGD(model.parameters(), 1.0).step()
    torch.testing.assert_close(before - model.out.bias, torch.full((3,), 1 / 256))


def test_with_the_head_first_mup_starts_small_and_is_flat():
    x, y = np.random.default_rng(0).normal(size=(16, N)), np.arange(16)
    check = ol.diagnostics.coordinate_check(
        lambda width: parameterize(Net(plain, width=width), "mup", optimizer="sgd"),
        x,
        y,
        optimizer=lambda model: torch.optim.SGD(model.parameters(), 0.1),
        widths=(64, 512),
        repeats=2,
    )
    assert list(check.sizes) == ["first", "hidden", "head"]
    slopes = [slope.value for slope in check.size_slopes.values()]
    assert slopes == pytest.approx([0, 0, -0.5], abs=0.1)
    assert check.flat, str(check)


def test_following_the_forward_pass_leaves_no_trace():
    model, calls = Net(discarding, probe=nn.BatchNorm1d(N)).eval(), []
    model.head.register_forward_hook(lambda *_: calls.append(1))
    parameterize(model, "mup", optimizer="sgd")
    assert (calls, model.training, hasattr(model, "seen")) == ([], False, False)
    assert model.probe.num_batches_tracked == 0


def test_a_readout_that_cannot_be_found_or_scaled_is_not_guessed():
    def opaque(m, x):
        return plain(m, SimpleNamespace(**x).rows)

    with pytest.raises(ol.InputError, match=r"cannot be followed.*readout="):
        parameterize(Net(opaque), "mup", optimizer="sgd")
    parameterize(Net(opaque), "mup", optimizer="sgd", readout="head")
    assert small_layers(nn.ModuleList([nn.Linear(N, 10), nn.Linear(8, N)])) == {"0"}
    table = Net(lambda m, x: m.body(m.table(x)) @ m.table.weight.T, (), table=nn.Embedding(9, N))
    with pytest.raises(ol.InputError, match="table of 'table'"):
        parameterize(table, "mup", optimizer="sgd")


def tied(first, second, reverse):
    second.weight = first.weight
    layers = {"a": first, "b": second}
    return nn.ModuleDict(sorted(layers.items(), reverse=reverse))


@pytest.mark.parametrize(
    ("layers", "scale"),
    [
        (lambda: (nn.Embedding(16, 4, padding_idx=1), nn.Linear(4, 16, bias=False)), 2),
        (lambda: (nn.Conv1d(2, 8, 1, bias=False), nn.ConvTranspose1d(8, 2, 1, bias=False)), 0.5),
    ],
)
@pytest.mark.parametrize("make", [AGD, Modular])
def test_a_tied_weight_is_drawn_and_stepped_alike_in_either_order(layers, scale, make):
    results = []
    for reverse in (False, True):
        model = initialize(tied(*layers(), reverse))
        weight = model.a.weight
        assert torch.linalg.matrix_norm(weight.flatten(1), 2).item() == pytest.approx(scale)
        weight.grad = torch.ones_like(weight)
        make(model).step()
        results.append((weight.tolist(), parameter_roles(model)[0].role))
    assert results[0] == results[1]
