"""One reading of a model serves drawing, training and features."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.models.reading.adapting import adapt, adapt_split
from occamlab.models.reading.model import read_model
from occamlab.models.reading.network import read
from occamlab.models.running.devices import CPU
from occamlab.models.running.failures import ShapeError

X = np.random.default_rng(0).normal(size=(140, 16)).astype(np.float32)
SHAPES = [(16,), (1, 4, 4)]


class LogOfSoftmax(nn.Linear):
    def forward(self, x):
        return super().forward(x).softmax(1).log()


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("mlp:depth=1,width=4", (16,)),
        ("cnn:width=2,hidden=4", (1, 4, 4)),
        (nn.Sequential(nn.Conv2d(1, 3, 4), nn.Flatten()), (1, 4, 4)),
    ],
)
def test_the_first_shape_that_fits_serves_networks_and_trainees(model, shape):
    reading = read_model(model, X, 3, shapes=SHAPES)
    network, trainee = reading.network(outputs=1), reading.trainee(0)
    assert reading.input_shape == network.input_shape == shape
    assert (network.outputs, reading.network().outputs) == (1, 3)
    assert trainee.runner(trainee.module, reading.x[:5], CPU).shape == (5, 3)


def test_where_no_shape_fits_the_first_refusal_is_given():
    with pytest.raises(ShapeError, match=r"inputs of shape \(16,\)"):
        read_model(nn.Linear(5, 2), X, 2, shapes=SHAPES)


@pytest.mark.filterwarnings("ignore::occamlab.features.FiniteSizeWarning")
def test_drawing_training_and_features_see_the_same_logits():
    model, y = LogOfSoftmax(16, 3), np.arange(len(X)) % 3
    reading = read_model(model, X, 3)
    with torch.no_grad():
        logits = nn.functional.linear(torch.from_numpy(X), model.weight, model.bias).numpy()
        trainee = reading.trainee(0)
        np.testing.assert_array_equal(trainee.runner(trainee.module.train(), X, CPU), logits)
    np.testing.assert_array_equal(reading.network().forward(model, X), logits)
    found = ol.features.analyze(model, X, (X, y))
    expected = ol.features.from_arrays(X, X, y, logits)
    np.testing.assert_allclose(found.cumulative_utility, expected.cumulative_utility, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Linear(3, 2), "does not fit.*On text"),
        (nn.Sequential(nn.Embedding(4, 2), nn.Flatten()), r"returns shape \(2, 6\). On text"),
    ],
)
def test_a_language_model_must_score_every_position(model, message):
    with pytest.raises(ol.InputError, match=message):
        read_model(model, np.ones((2, 3), int), 4, per_position=True).trainee(0)


def test_a_network_is_not_read_again():
    network = read("perceptron", X, init=ol.Gaussian(2.0))
    assert read(network, X[:3]) is network
    expected = ol.kernels.nngp("perceptron", X[:3], init=ol.Gaussian(2.0))
    np.testing.assert_array_equal(ol.kernels.nngp(network, X[:3]), expected)
    with pytest.raises(ShapeError, match="was read for"):
        read(network, X[:, :3])
    with pytest.raises(ol.InputError, match="initialisation already"):
        read(network, X, init=ol.Gaussian())


@pytest.mark.slow
def test_a_narrow_resnet_trains_without_crashing_the_process():
    program = (
        "import occamlab as ol; "
        "print(len(ol.train('resnet:width=4', 'digits', steps=20, batch_size=128).history))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0
    assert int(done.stdout) > 0


def test_a_fixed_body_is_offered_a_data_sets_flat_images_as_pictures():
    model = nn.Sequential(nn.Conv2d(1, 3, 8), nn.Flatten(), nn.Linear(3, 10))
    split = ol.data.load("digits").split(0)
    head, parts = adapt_split(ol.models.head_only(model), split)
    for part, given in zip(parts, split, strict=True):
        expected = model[:2](torch.from_numpy(given.x).view(-1, 1, 8, 8)).detach()
        np.testing.assert_allclose(part.x, expected, atol=1e-5)
    assert "keeps its 195 weights" in read(head, parts.train.x).notes[1]


class Centered(nn.Linear):
    def forward(self, x):
        return super().forward(x - x.mean(0))


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        ("bag", (["a b"], X), "both be texts"),
        (ol.models.head_only(nn.Linear(16, 1)), (X, X[:, :3]), "two sets of inputs"),
        (ol.models.head_only(Centered(16, 1)), (X,), "no fixed features"),
    ],
)
def test_inputs_that_cannot_be_adapted_are_named(model, inputs, message):
    with pytest.raises(ol.InputError, match=message):
        adapt(model, *inputs)
