import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.models import for_data, gcn, resnet18
from occamlab.models.reading.network import read

NODES = 40


def example(density=1.0, extra=()):
    rng = np.random.default_rng(0)
    edges = [*rng.integers(NODES - 3, size=(45, 2)), *extra]  # the last three are isolated
    features = rng.normal(size=(NODES, 50)) * (rng.random((NODES, 50)) < density)
    adjacency = np.eye(NODES)
    for u, v in edges:
        adjacency[u, v] = adjacency[v, u] = 1
    average = adjacency / np.sqrt(np.outer(adjacency.sum(0), adjacency.sum(0)))
    return ol.data.from_edges(edges, np.arange(NODES) % 3, features=features), average, features


class Geometric(nn.Module):
    """The same network in PyTorch Geometric's style, with the usual dropout and log-softmax."""

    def __init__(self, input_shape, outputs):
        super().__init__()
        self.first, self.last = nn.Linear(input_shape[0], 8), nn.Linear(8, outputs)

    def forward(self, x, edge_index):
        adjacency = torch.eye(len(x)).index_put(tuple(edge_index), torch.tensor(1.0))
        scale = adjacency.sum(0) ** -0.5
        average = scale * adjacency * scale[:, None]
        h = nn.functional.dropout(self.first(average @ x).relu())
        return self.last(average @ h).log_softmax(dim=1)


class TakesData(Geometric):
    def forward(self, data):
        return super().forward(data.x, data.edge_index)


@pytest.mark.parametrize("density", [0.02, 1.0])
@pytest.mark.parametrize("depth", [0, 1, 3])
def test_outputs_and_gradients_match_the_dense_formula(density, depth):
    data, average, features = example(density)
    torch.manual_seed(0)
    model, nodes = gcn(data.context["graph"], 3, depth=depth, width=6).double(), [39, 5, 5, 0, 17]
    h = torch.tensor(features)
    for number, layer in enumerate(model.layers):
        nn.init.normal_(layer.bias)
        h = torch.tensor(average) @ (h.relu() if number else h) @ layer.weight.T + layer.bias
    found = model(torch.tensor(nodes)[:, None])
    gradients = [torch.autograd.grad(y.sin().sum(), model.parameters()) for y in (found, h[nodes])]
    torch.testing.assert_close((found, gradients[0]), (h[nodes], gradients[1]), atol=1e-5, rtol=0)


def test_the_monte_carlo_kernel_is_the_gcn_nngp():
    """With one hidden layer the formula is exact at any width."""
    (data, average, features), sigma_w, sigma_b = example(), 1.5, 0.3
    first = sigma_w**2 * average @ features @ features.T @ average / 50 + sigma_b**2
    norms = np.sqrt(np.outer(first.diagonal(), first.diagonal()))
    angle = np.arccos((first / norms).clip(-1, 1))
    hidden = norms * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi)
    expected = sigma_w**2 * average @ hidden @ average + sigma_b**2
    model = for_data("gcn:width=2048", data)
    kernel = ol.kernels.nngp(model, data.x, init=ol.Gaussian(sigma_w, sigma_b))
    assert kernel.stderr.max() < 0.02 * expected.max()
    assert np.abs((kernel.matrix - expected) / kernel.stderr).max() < 5.5  # of 820, on 31 dof


@pytest.mark.parametrize("own", [Geometric, TakesData((50,), 3)])
def test_a_users_network_has_the_prior_of_the_same_built_in(own):
    """The same laws, and at equal weights the same logits."""
    data, init = example()[0], ol.Gaussian(1.5, 0.3)
    x = data.x[[0, 1, 2, 39]]
    ours, theirs = (read(for_data(m, data), x, init=init, outputs=3) for m in ("gcn:width=8", own))
    assert [row.law for row in ours.parameters] == [row.law for row in theirs.parameters]
    np.testing.assert_allclose(*(n.forward(n.draw(1), x) for n in (ours, theirs)), atol=1e-5)


def test_priors_on_different_graphs_do_not_add():
    """The extra edge is beyond the reach of the node that is sampled."""
    a, b = (
        ol.sample_prior(for_data("gcn", data), data.x[39:], 64, seed=seed)
        for seed, data in enumerate([example()[0], example(extra=[(37, 38)])[0]])
    )
    with pytest.raises(ol.InputError, match="model"):
        a + b


def test_copies_share_the_graph_and_pickles_work():
    data = example()[0]
    model, x = gcn(data.context["graph"], 2), torch.from_numpy(data.x)
    assert copy.deepcopy(model).graph is model.graph
    assert pickle.loads(pickle.dumps(model))(x).equal(model(x))


class InPlace(Geometric):
    def forward(self, x, edge_index):
        return super().forward(x.relu_(), edge_index)


def test_mistakes_are_named():
    data, other = example()[0], example(0.5)[0].context["graph"]
    for model, x, message in [
        ("gcn", [[NODES]], "from 0 to 39"),
        ("gcn", [[0.5]], "from 0 to 39"),
        ("mlp", data.x, "gcn"),
        (lambda: nn.Linear(1, 1), data.x, "never sees"),
        (gcn(other, 1), data.x, "another graph"),
        (InPlace, data.x, "in place"),
    ]:
        with pytest.raises(ol.InputError, match=message):
            ol.sample_prior(for_data(model, data), x, 10)
    with pytest.raises(ol.InputError, match="graph"):
        ol.audit("gcn", "digits")


@pytest.mark.slow
def test_it_reaches_the_published_accuracy_on_cora(real_data):
    """Kipf and Welling report 81.5%; one run on 1,000 nodes varies by about a point."""
    data = ol.data.load(real_data / "cora")
    train, test = data.split()
    torch.manual_seed(0)
    model = gcn(data.context["graph"], 7, width=16)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(200):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(torch.tensor(train.x)), torch.tensor(train.y)).backward()
        optimizer.step()
    assert 0.785 < (model(torch.tensor(test.x)).argmax(1).numpy() == test.y).mean() < 0.845


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, Geometric])
def test_the_audit_runs_and_says_that_nodes_are_dependent(theory_effort, model):
    report = ol.audit(model, example()[0], effort=theory_effort)
    summary = report.summary
    assert "Nodes of one graph are not" in report._repr_html_()
    assert summary["data"]["features"] == 50
    assert summary["bound"]["log_evidence"] < 0
    assert summary["training"]["train_error"] < 0.3
    assert "graph" in summary["phase"]["name_reason"]


def test_resnet18_has_the_standard_sizes():
    with torch.device("meta"):
        models = [resnet18((3, 224, 224), 1000, batch_norm=flag) for flag in (True, False)]
        assert models[1][:-3](torch.empty(1, 3, 224, 224)).shape == (1, 512, 7, 7)
    counts = [sum(p.numel() for p in model.parameters()) for model in models]
    assert counts == [11_689_512, 11_689_512 - 2 * 4800]  # BatchNorm has 4,800 channels


def test_resnet18_is_drawn_with_its_own_initialization():
    x = np.random.default_rng(0).normal(size=(4, 3, 8, 8))
    model = "resnet18:width=2,batch_norm=false"
    assert read(model, x).parameters[0].law.scale == pytest.approx((2 / (2 * 49)) ** 0.5)
    assert ol.sample_prior(model, x, 2000).distinct > 2
