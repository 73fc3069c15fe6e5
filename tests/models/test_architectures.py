import numpy as np
import pytest
import torch
from torch import nn

from occamlab import InputError, models
from occamlab.models.reading.network import read


def count(model, kind):
    return sum(isinstance(layer, kind) for layer in model.modules())


@pytest.mark.parametrize("name", ["perceptron", "mlp", "cnn", "vgg", "resnet"])
@pytest.mark.parametrize("shape", [(8, 8), (1, 28, 28), (3, 32, 32), (3, 37, 50)])
def test_every_architecture_takes_every_image_size(name, shape):
    assert getattr(models, name)(shape, 10)(torch.ones(2, *shape)).shape == (2, 10)


def test_depth_counts_layers():
    assert count(models.mlp(7, 1, depth=10), nn.Linear) == 11
    assert count(models.perceptron(7, 1), nn.Linear) == 1
    for depth in (1, 5, 13):
        assert count(models.vgg((1, 8, 8), 1, depth=depth, width=2), nn.Conv2d) == depth
    resnet = models.resnet((3, 8, 8), 1, depth=20, width=2)
    assert sum(getattr(m, "kernel_size", None) == (3, 3) for m in resnet.modules()) == 19


@pytest.mark.parametrize("name", ["perceptron", "mlp", "cnn", "vgg", "resnet"])
def test_without_biases_there_are_none(name):
    model = getattr(models, name)((1, 8, 8), 2, bias=False)
    assert not [key for key, _ in model.named_parameters() if "bias" in key]


@pytest.mark.parametrize(
    ("pooling", "pools"), [("max", (2, 0)), ("average", (0, 2)), ("none", (0, 0))]
)
def test_the_cnn_pools_as_asked(pooling, pools):
    model = models.cnn((1, 9, 14), 3, pooling=pooling)
    assert (count(model, nn.MaxPool2d), count(model, nn.AvgPool2d)) == pools
    assert model(torch.ones(2, 1, 9, 14)).shape == (2, 3)


def test_batch_norm_can_be_left_out():
    for build in (models.vgg, models.resnet):
        assert count(build((1, 8, 8), 2), nn.BatchNorm2d) > 0
        assert count(build((1, 8, 8), 2, batch_norm=False), nn.BatchNorm2d) == 0


@pytest.mark.parametrize("activation", ["relu", "tanh", "erf", "gelu"])
def test_a_name_with_options(activation):
    network = read(f"mlp:depth=2,width=5,activation={activation}", np.ones((3, 2, 2)), outputs=3)
    assert [(layer.fan_in, layer.fan_out, layer.activation) for layer in network.mlp] == [
        (4, 5, activation),
        (5, 5, activation),
        (5, 3, "identity"),
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mpl", "no model called 'mpl'.*mlp"),
        ("mlp:deep=3", "no option 'deep'.*depth"),
        ("mlp:depth=-1", "at least 0"),
        ("mlp:depth=2.5", "whole number"),
        ("mlp:activation=swish", "one of relu"),
        ("mlp:bias=maybe", "True or False"),
        ("mlp:depth=1000000", "past the limit"),
        ("mlp:width=60000", "parameters, past the limit"),
        ("cnn:pooling=min", "one of max"),
        ("resnet:depth=18", "6n"),
    ],
)
def test_bad_names_and_options(name, message):
    with pytest.raises(InputError, match=message):
        read(name, np.ones((3, 1, 8, 8)))
