from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.models.reading.model import read_model
from occamlab.workflows.audit.model_checks.section import section
from occamlab.workflows.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore:The model's output")

X = np.random.default_rng(0).normal(size=(250, 6)).astype("f4")
CLASSES, PRICES = X.argmax(1), 20 + 5 * X[:, 0].astype(float)


class Net(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in (parts or {"a": nn.Linear(6, 16), "b": nn.Linear(16, 6)}).items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def mlp(*, width=16, depth=1, activation=nn.ReLU, outputs=6, weight=None, bias=None):
    sizes = [6, *[width] * depth, outputs]
    layers = [nn.Linear(a, b) for a, b in pairwise(sizes)]
    for layer in layers:
        weight and weight(layer.weight)
        bias is None or nn.init.constant_(layer.bias, bias)
    return nn.Sequential(*[part for layer in layers for part in (layer, activation())][:-1])


def recurrent(batch_first):
    rnn = nn.LSTM(2, 4, batch_first=batch_first, bidirectional=True)
    return Net(lambda m, x: m.b(m.rnn(x.view(-1, 3, 2))[0][:, -1]), rnn=rnn, b=nn.Linear(8, 6))


def zero_branch_and_head():
    parts = {"a": nn.Linear(6, 6), "norm": nn.BatchNorm1d(6), "b": nn.Linear(6, 6)}
    model = Net(lambda m, x: m.b(x + m.norm(m.a(x))), **parts)
    nn.init.zeros_(model.norm.weight), nn.init.zeros_(model.b.weight)
    return model


def gated():
    parts = {"a": nn.Linear(6, 1), "up": nn.Linear(1, 6), "b": nn.Linear(6, 6)}
    return Net(lambda m, x: m.b(x * m.up(m.a(x)).sigmoid()), **parts)


def frozen_body():
    model = Net(lambda m, x: m.b(m.a(x).detach()))
    model.a.requires_grad_(False)
    return model


def listed():
    return Net(lambda m, x: m.b(m.body[0](x)), body=[nn.Linear(6, 2)], b=nn.Linear(2, 6))


@pytest.fixture
def checked(small_effort):
    def check(model, y=CLASSES, steps=small_effort.trial_steps, **options):
        effort = replace(small_effort, trial_steps=steps)
        split = ol.data.load((X, y)).split(0)
        problem = Problem.prepare(model, split, effort=effort, **options)
        return section(replace(problem, split=problem.split._replace(test=None)))

    return check


def built(build):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return build()


FAULTS = [
    ("batch-mixing", "b", lambda: Net(lambda m, x: m.b(m.a(x)).softmax(0))),
    ("batch-mixing", "b", lambda: Net(lambda m, x: m.b(m.a(x).T.reshape(len(x), -1)))),
    ("batch-mixing", "b", lambda: Net(lambda m, x: m.b(m.a(x)).flip(0))),
    ("batch-mixing", "rnn", lambda: recurrent(batch_first=False)),
    ("no-gradient", "a", lambda: Net(lambda m, x: m.b(m.a(x).detach()))),
    ("no-gradient", "a", lambda: Net(lambda m, x: m.b(m.a(x).round()))),
    ("no-gradient", "a", lambda: Net(lambda m, x: m.b(torch.no_grad()(m.a)(x)))),
    ("no-gradient", "b", lambda: Net(lambda m, x: m.a(x)[:, :6])),
    ("no-gradient", "0", lambda: mlp(activation=nn.Sigmoid, weight=nn.init.zeros_, bias=0)),
    ("no-gradient", "body[0]", listed),
    ("dead-units", "0", lambda: mlp(bias=-9)),
    ("dead-units", "0", lambda: mlp(activation=nn.Tanh, bias=9)),
    ("bottleneck", "0", lambda: mlp(width=1, activation=nn.Tanh)),
    ("final-softmax", "b", lambda: Net(lambda m, x: m.b(m.a(x)).softmax(1))),
    ("chaotic-init", None, lambda: mlp(depth=5, activation=nn.Tanh, weight=nn.init.normal_)),
]


@pytest.mark.parametrize(("key", "layer", "build"), FAULTS)
def test_a_fault_is_named_with_its_layer(key, layer, build, checked):
    found = checked(built(build))
    (finding,) = found.findings
    assert (finding.key, finding.tone) == (key, "warning")
    first = found.summary["model_checks"][key]["layers"][0]
    assert first == (layer or first)
    assert repr(first) in finding.title


@pytest.mark.parametrize(
    "build",
    [
        lambda: mlp(depth=12),
        lambda: mlp(depth=4, weight=nn.init.kaiming_normal_, bias=0),
        lambda: Net(lambda m, x: m.b(m.a(x)).log_softmax(1)),
        lambda: Net(lambda m, x: m.b(m.a(x)).softmax(1).log()),
        lambda: recurrent(batch_first=True),
        zero_branch_and_head,
        frozen_body,
        gated,
    ],
)
def test_a_healthy_model_passes_every_check(build, checked):
    assert len(checked(build).passed) == 6


def test_a_listed_layer_gains_from_training_and_the_users_module_is_left_alone(checked):
    model = built(listed)
    (finding,) = checked(model, steps=150).findings
    assert finding.gain > 0.05
    assert (list(model.children()), model.body[0].weight.requires_grad) == ([model.b], True)
    assert checked(listed).findings[0].key == "no-gradient"


@pytest.mark.parametrize(("takes_logits", "keys"), [(True, ["final-softmax"]), (False, [])])
def test_a_final_softmax_is_a_fault_only_for_a_trainer_that_takes_logits(takes_logits, keys):
    def trainer(module, x, y):
        for _ in range(30):
            scores = module(x) if takes_logits else module(x).log()
            slopes = torch.autograd.grad(nn.CrossEntropyLoss()(scores, y), [*module.parameters()])
            for parameter, slope in zip(module.parameters(), slopes, strict=True):
                parameter.data -= 0.3 * slope

    split = ol.data.load((X, CLASSES)).split(0)
    model = nn.Sequential(nn.Linear(6, 6), nn.Softmax(1))
    found = section(Problem.prepare(model, split, effort="quick", trainer=trainer)).findings
    assert [(each.key, each.gain > 0.05) for each in found] == [(key, True) for key in keys]


@pytest.mark.parametrize(
    ("y", "tones"), [(PRICES, ["warning"]), (PRICES / 50, []), (CLASSES % 2, ["neutral"])]
)
def test_one_sigmoid_is_a_fault_only_where_it_cannot_reach_the_targets(y, tones, checked):
    found = checked(lambda: nn.Sequential(nn.Linear(6, 1), nn.Sigmoid()), y).findings
    assert [finding.tone for finding in found] == tones


def test_a_loose_parameter_is_told_from_an_unused_one(checked):
    def build():
        parts = {"w": nn.Parameter(torch.randn(6, 6)), "b": nn.Linear(6, 6)}
        return Net(lambda m, x: m.b((x @ m.w.T).round()), **parts)

    (finding,) = checked(build).findings
    assert "stops at `round`, after layer 'w'" in finding.detail


def test_a_built_modules_own_initialisation_is_imitated():
    model = built(lambda: mlp(width=400, weight=lambda w: nn.init.normal_(w, 0, 3), bias=0.5))
    network = read_model(model, X, 6).network()
    one, other = (network.draw(seed)[0] for seed in (0, 1))
    assert one.weight.std().item() == pytest.approx(3, rel=4 / 2400**0.5)
    assert (one.bias == 0.5).all()
    assert not one.weight.equal(other.weight)
    assert any("imitated" in note for note in network.notes)
