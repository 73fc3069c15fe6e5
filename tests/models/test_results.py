"""However a model wraps its scores, it is the same model."""

from collections import namedtuple
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import distributions as d
from torch import nn

import occamlab as ol
from occamlab.models.reading.network import read

X = np.random.default_rng(0).normal(size=(12, 4)).astype(np.float32)
Named = namedtuple("Named", ["hidden", "scores"])


@dataclass(slots=True)
class Record:
    y: torch.Tensor
    loss: torch.Tensor


class Wrapped(nn.Module):
    def __init__(self, wrap, outputs):
        super().__init__()
        self.body, self.head, self.wrap = nn.Linear(4, 8), nn.Linear(8, outputs), wrap

    def forward(self, x):
        return self.wrap(self.head(self.body(x).relu()))


def built(wrap, outputs=3):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return Wrapped(wrap, outputs)


WRAPPERS = {
    "categorical": (3, lambda z: d.Categorical(logits=z)),
    "categorical of a log-softmax": (3, lambda z: d.Categorical(logits=z.log_softmax(1))),
    "categorical of probabilities": (3, lambda z: d.Categorical(z.softmax(1))),
    "one-hot": (3, lambda z: d.OneHotCategorical(logits=z)),
    "bernoulli": (1, lambda z: d.Bernoulli(logits=z[:, 0])),
    "bernoulli of probabilities": (1, lambda z: d.Bernoulli(z.sigmoid().squeeze(1))),
    "independent": (3, lambda z: d.Independent(d.Bernoulli(logits=z), 1)),
    "normal": (1, lambda z: d.Normal(z, 2.0)),
    "policy and value": (3, lambda z: (d.Categorical(logits=z), z.mean(1))),
    "loss first": (3, lambda z: (z.mean(), z)),
    "named tuple": (3, lambda z: Named(2 * z, z)),
    "dictionary": (3, lambda z: {"probs": z.softmax(1), "logits": z}),
    "one entry": (3, lambda z: {"y": z, "label": z.argmax(1), "loss": None}),
    "nested": (3, lambda z: [{"out": z, "aux": -z}]),
    "dataclass": (3, lambda z: Record(z, z.sum())),
    "object": (3, lambda z: SimpleNamespace(logits=None, output=z)),
}


@cache
def results(outputs, wrap=None):
    model = built(wrap or (lambda z: z), outputs)
    kernels = [f(model, X[:4]) for f in (ol.kernels.nngp, ol.kernels.ntk, ol.kernels.empirical_ntk)]
    networks = [read(model, X, outputs=kept) for kept in {outputs, 1}]
    return kernels, [n.mlp for n in networks], [n.forward(n.draw(1), X) for n in networks]


@pytest.mark.parametrize(("outputs", "wrap"), WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapped_model_has_the_plain_ones_kernels_and_draws(outputs, wrap):
    (kernels, *found), (plain_kernels, *expected) = results(outputs, wrap), results(outputs)
    np.testing.assert_allclose(kernels, plain_kernels, rtol=1e-6)
    np.testing.assert_equal(found, expected)


def test_a_graph_network_may_return_a_categorical():
    class OnNodes(Wrapped):
        def forward(self, x, edge_index):
            return super().forward(x)

    graph = ol.data.from_edges([[0, 1], [1, 2]], np.arange(12) % 3, features=X)
    found, expected = (
        read(ol.models.for_data(OnNodes(wrap, 3), graph), graph.x)
        for wrap in (WRAPPERS["categorical"][1], lambda z: z)
    )
    np.testing.assert_array_equal(*(n.forward(n.draw(1), graph.x) for n in (found, expected)))


@pytest.mark.parametrize("path", ["batched", "loop"])
def test_a_categorical_is_trained_on_its_logits(path):
    options = {"train_size": 8, "stop": "steps", "max_steps": 3, "loss": "mse", "path": path}
    found, expected = (
        ol.sample_trained(built(wrap), X, np.arange(12) % 3, 2, keep_outputs=True, **options)
        for wrap in (WRAPPERS["categorical"][1], lambda z: z)
    )
    np.testing.assert_allclose(found.outputs, expected.outputs, atol=1e-6)


@pytest.mark.parametrize(
    ("wrap", "expected"),
    [
        (lambda z: d.Categorical(logits=z.softmax(1)), lambda z: z.softmax(1)),
        (lambda z: d.Categorical(z.sigmoid()), lambda z: nn.LogSigmoid()(z).log_softmax(1)),
        (lambda z: z.sigmoid().clamp(0.45, 1).log(), lambda z: z.sigmoid().clamp(0.45, 1).log()),
    ],
)
def test_only_a_normalisation_is_removed(wrap, expected):
    network = read(built(wrap), X)
    module = network.draw(0)
    z = module.head(module.body(torch.from_numpy(X)).relu()).detach()
    np.testing.assert_allclose(network.forward(module, X), expected(z), atol=1e-6)


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda z: {"a": z, "b": -z}, "'a'.*'b', and any of them"),
        (lambda z: d.Dirichlet(z.exp()), "returns a Dirichlet distribution"),
        (lambda z: None, "not NoneType"),
    ],
)
def test_unclear_scores_are_refused(wrap, message):
    with pytest.raises(ol.InputError, match=message):
        ol.kernels.nngp(built(wrap), X)


class HeadFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.body = nn.Linear(8, 1), nn.Linear(4, 8).double()

    def forward(self, x):
        return self.head(self.body(x).relu().float())


def test_the_first_layer_is_the_one_that_is_called_first():
    assert read(HeadFirst, X).runner.dtype == torch.float64
    with pytest.raises(ol.InputError, match=r"its first layer takes shape \(4,\)"):
        read(HeadFirst, X[:, :3])


@pytest.mark.parametrize("cast", ["cpu", "double", "half", "bfloat16", "float"])
def test_a_final_cast_keeps_a_factorys_laws(cast):
    network = read(lambda: getattr(nn.Linear(4, 2), cast)(), X)
    assert [(row.law.kind, row.law.scale) for row in network.parameters] == [
        ("uniform", pytest.approx(0.5))
    ] * 2


def test_a_cast_does_not_hide_an_edit():
    def build():
        layer = nn.Linear(4, 2)
        layer.weight.detach().numpy()[0] = 0
        return layer.double()

    assert not read(build, X).draw(0).weight[0].any()
