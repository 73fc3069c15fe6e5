import copy

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.data.examples import Arrays
from occamlab.models.running.runner import Runner
from occamlab.training.settings import Settings
from occamlab.training.stages import fit_by, stages_of
from tests.training.marks import quick

X = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
Y = X[:, :3].argmax(1)


def network():
    first = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(inplace=True))
    return nn.Sequential(first, nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 3), nn.Softmax(1))


def changed(before, after):
    return {k for k, v in before.state_dict().items() if not v.equal(after.state_dict()[k])}


@pytest.fixture
def model():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return network()


@pytest.mark.parametrize("optimizer", quick(["modular", "agd", "adam", "sgd"], "adam"))
def test_frozen_training_moves_the_last_layer_and_no_statistic(model, optimizer):
    result = ol.train(model, (X, Y), method="frozen", optimizer=optimizer, steps=10)
    assert changed(model, result.model) == {"3.weight", "3.bias"}
    assert result.history[-1]["train_loss"] < result.history[0]["train_loss"]
    assert all(p.requires_grad for p in result.model.parameters())
    assert "only the last layer" in str(result)


def test_layerwise_training_equals_gradient_descent_on_each_block_in_turn(model):
    twin, data = copy.deepcopy(model), Arrays(X, Y)
    head = stages_of("layerwise", twin, Runner(squash=1), data)[0].head
    x, y = torch.tensor(X), torch.tensor(Y)
    twin.train()
    for block in (nn.Sequential(twin[0], head), twin[1:4]):
        sgd = torch.optim.SGD(block.parameters(), 0.1)
        for _ in range(5):
            sgd.zero_grad()
            nn.functional.cross_entropy(block(x), y).backward()
            sgd.step()
        x = twin[0].eval()(torch.tensor(X)).detach()

    def optimize(part):
        return torch.optim.SGD(part.parameters(), 0.1), None

    run = fit_by("layerwise", model, optimize, data, Settings(steps=5), runner=Runner(squash=1))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert [(record.step, record.epoch) for record in run.history] == [(5, 5), (10, 10)]


@pytest.mark.slow
def test_layerwise_training_resumes_and_refuses_another_method(model, tmp_path):
    options = {"steps": 20, "checkpoint": tmp_path / "run.pt"}
    state = torch.get_rng_state()
    whole = ol.train(model, (X, Y), method="layerwise", **options)
    assert changed(model, whole.model) == set(model.state_dict())
    assert torch.equal(state, torch.get_rng_state())
    (tmp_path / "run.block2.pt").unlink()
    resumed = ol.train(model, (X, Y), method="layerwise", **options)
    assert not changed(whole.model, resumed.model)
    assert resumed.history == whole.history
    for other in ("frozen", "end-to-end"):
        with pytest.raises(ol.InputError, match="another run"):
            ol.train(model, (X, Y), method=other, **options)


@pytest.mark.slow
def test_residual_and_transformer_blocks_stay_whole(tmp_path):
    images = Arrays(np.ones((3, 1, 8, 8), np.float32), np.arange(3))
    stages = stages_of("layerwise", ol.models.resnet((1, 8, 8), 3, width=2), Runner(), images)
    assert [stage.until for stage in stages] == ["3", "5", "7", ""]
    (tmp_path / "text.txt").write_text("abcd efg " * 100)
    name, options = "transformer:width=8", {"context": 4, "steps": 10, "method": "layerwise"}
    history = ol.train(name, tmp_path / "text.txt", **options).history
    assert history[-1]["step"] == 30
    assert history[-1]["test_loss"] < history[0]["test_loss"]


def test_what_cannot_be_trained_in_stages_is_named():
    tied = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))
    tied[2].weight = tied[0].weight
    for model, method, words in [
        (tied, "frozen", "shares its weights"),
        ("mlp:depth=1", "layerwise", "at least two blocks"),
        ("mlp", "greedy", "layerwise"),
    ]:
        with pytest.raises(ol.InputError, match=words):
            ol.train(model, (X, Y), method=method, steps=1)


class HeadsFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.second_head, self.head = nn.Linear(8, 5), nn.Linear(8, 3)
        self.upper, self.lower = nn.Linear(8, 8), nn.Linear(4, 8)

    def forward(self, x):
        features = self.upper(self.lower(x).relu()).relu()
        return self.head(features), self.second_head(features)


def test_stages_follow_the_way_to_the_scores_and_not_the_declarations():
    model = HeadsFirst()
    result = ol.train(model, (X, Y), method="frozen", steps=2)
    assert changed(model, result.model) == {"head.weight", "head.bias"}
    stages = stages_of("layerwise", model, Runner(), Arrays(X, Y))
    assert [stage.until for stage in stages] == ["upper", ""]


def test_the_last_call_decides_which_layer_is_last():
    shared = nn.Linear(4, 4)
    with pytest.raises(ol.InputError, match="'0', shares its weights"):
        ol.train(nn.Sequential(shared, nn.Linear(4, 4), shared), (X, Y), method="frozen", steps=1)


@pytest.mark.parametrize("affine", [True, False])
def test_a_frozen_body_keeps_its_statistics(affine):
    body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8, affine=affine)).requires_grad_(False)
    model = nn.Sequential(body, nn.BatchNorm1d(8), nn.Linear(8, 3))
    model(torch.tensor(X) + 1)
    moved = changed(model, ol.train(model, (X, Y), steps=3).model)
    assert moved == {name for name in model.state_dict() if not name.startswith("0.")}
