import json
import math

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol

X = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
THREE, TWO = (X, X[:, :3].argmax(1)), (X, (X[:, 0] > 0).astype(int))


class Log(nn.Module):
    def forward(self, x):
        return x.log()


@pytest.mark.parametrize("optimizer", ["modular", "agd", "adam", "sgd"])
def test_the_saved_weights_give_the_reported_error_in_a_new_module(optimizer, tmp_path):
    result = ol.train("mlp:depth=1", "digits", optimizer=optimizer, epochs=10, seed=2)
    model = ol.models.mlp((64,), 10, depth=1)
    model.load_state_dict(torch.load(result.save(tmp_path)))
    test = ol.data.load("digits").split(2).test
    x = ol.optim.scale_inputs(test.x) if optimizer == "agd" else torch.tensor(test.x)
    error = np.mean(model(x).argmax(1).numpy() != test.y)
    training = result.summary["training"]
    assert training["test_error"] == result.history[-1]["test_error"] == error < 0.2
    assert training["test_error_stderr"] == pytest.approx(math.sqrt(error * (1 - error) / 359))
    assert training["loss"] == ("square" if optimizer == "agd" else "cross-entropy")
    assert (result.summary["model"]["init"] == "spectral") == (optimizer == "agd")
    assert json.loads((tmp_path / "summary.json").read_text()) == result.summary


def test_a_built_module_is_fine_tuned_in_a_copy():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 3))
    model[0].requires_grad_(False)
    for layer in model:
        nn.init.eye_(layer.weight)
        nn.init.zeros_(layer.bias)
    state = torch.get_rng_state()
    with torch.inference_mode():
        result = ol.train(model, THREE, steps=3)
    assert result.history[0]["test_error"] == 0
    assert result.model[0].weight.equal(torch.eye(4))
    assert model[1].weight.equal(torch.eye(3, 4))
    assert not result.model[1].weight.equal(torch.eye(3, 4))
    assert (model.training, result.model.training) == (True, False)
    assert torch.equal(state, torch.get_rng_state())
    assert ol.train(model, THREE, steps=1, init=ol.Gaussian()).history[0]["test_error"] > 0


def test_a_function_that_returns_the_callers_module_does_not_expose_it():
    model = nn.Linear(4, 3)
    before = model.weight.clone()
    ol.train(lambda: model, THREE, steps=2)
    assert model.weight.equal(before)


@pytest.mark.parametrize(
    ("ending", "data", "outputs"),
    [
        ([nn.Softmax(1)], THREE, 3),
        ([nn.LogSoftmax(1)], THREE, 3),
        ([nn.Softmax(1), Log()], THREE, 3),
        ([nn.Sigmoid()], TWO, 1),
    ],
)
@pytest.mark.parametrize("loss", ["cross-entropy", "square"])
def test_a_final_softmax_or_sigmoid_changes_nothing(ending, data, outputs, loss):
    layers = [nn.Linear(4, 8), nn.Sigmoid(), nn.Dropout(), nn.Linear(8, outputs)]
    plain, squashed = (
        ol.train(nn.Sequential(*layers, *more), data, steps=5, loss=loss) for more in ([], ending)
    )
    assert plain.history == squashed.history


def test_lazy_double_and_token_models_train():
    assert ol.train(nn.LazyLinear(3), THREE, steps=2).model.in_features == 4
    assert ol.train(nn.Linear(4, 3).double(), THREE, steps=2).model.weight.dtype == torch.float64
    tokens = np.arange(200)[:, None] % 3
    model = nn.Sequential(nn.Embedding(3, 3), nn.Flatten())
    result = ol.train(model, (tokens, tokens[:, 0]), steps=30, optimizer="adam", lr=0.5)
    assert result.history[-1]["test_error"] == 0


def test_one_output_on_many_classes_is_refused():
    with pytest.raises(ol.InputError, match="1 output, but the data has 3 classes"):
        ol.train(nn.Linear(4, 1), THREE)


def test_your_own_language_model_is_judged_on_the_last_tenth(tmp_path):
    (tmp_path / "a.txt").write_text("abc" * 90 + "cba" * 10)
    model = nn.Sequential(nn.Embedding(3, 3), nn.Softmax(-1))
    result = ol.train(model, tmp_path / "a.txt", context=5, steps=40, optimizer="adam", lr=0.5)
    last = result.history[-1]
    assert (last["train_error"], last["test_error"]) == (0, 1)
    assert last["train_loss"] < 0.1  # probabilities taken for scores could not go below 0.55
    with pytest.raises(ol.InputError, match="at every position"):
        ol.train("mlp", tmp_path / "a.txt", context=5)
    with pytest.raises(ol.InputError, match="To read it as text"):
        ol.train("mlp", tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optimizer": "lion"}, "modular, agd, adam, sgd"),
        ({"lr": 0.1}, "sets its own step size"),
        ({"optimizer": "adam", "lr": 0}, "lr must be above 0"),
        ({"loss": "hinge"}, "loss must be"),
        ({"epochs": 1, "steps": 1}, "not both"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"batch_size": 0.5}, "batch_size"),
        ({"augment": True}, "images"),
        ({"image_size": 32}, "image_size does not apply"),
        ({"init": "xavier"}, "init must be"),
        ({"device": "abacus"}, "abacus"),
        ({"checkpoint": True}, "path"),
        ({"model": "transformer"}, "text file"),
        ({"model": nn.Linear(5, 3)}, "shape"),
        ({"model": nn.Linear(4, 2)}, "2 outputs, but the data has 3"),
        ({"model": nn.Linear(4, 3).requires_grad_(False)}, "requires_grad"),
        ({"model": nn.BatchNorm1d(4), "batch_size": 1}, "more than 1 value"),
        ({"optimizer": "sgd", "lr": 1e5, "loss": "square"}, "diverged after.*Lower lr"),
    ],
)
def test_bad_input_is_refused_by_name(options, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.train(**{"model": "mlp:width=8", "data": THREE, **options})
