"""What the fused path of the prior does for convolutional networks alone."""

import pickle

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab._simd.random import generator_state
from occamlab.models.reading.network import read
from occamlab.priors.convnet_kernel import draw_labels
from occamlab.priors.sampling import choose_sampler

X = np.random.default_rng(0).standard_normal((150, 1, 4, 4), np.float32)


def cnn(*middle, outputs=3):
    layers = nn.Conv2d(1, 4, 3, padding=1), *middle, nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(16, outputs))


@pytest.mark.parametrize(("seen", "x"), [(X, X), (X[:20], X[:20]), (X[:20], X[:40]), (X, X[9:40])])
def test_each_head_labels_as_torch_does_with_its_weights(seen, x):
    """BatchNorm's statistics come from the rows that the model was read on."""
    network, heads = read(cnn(nn.BatchNorm2d(4), nn.ReLU()), seen), 3
    sampler = pickle.loads(pickle.dumps(choose_sampler(network, x, heads=heads)))
    program, words = sampler._program, sampler.draw(5, 2, heads)
    machine, state = program.machine(len(X)), generator_state(5, 2)
    scores = np.empty(len(X) * machine.output_size, np.float32)
    draw_labels(state, machine, sampler._drawn, sampler._inputs, scores, heads, 3, 0 * words)
    for head, labels in enumerate(sampler.space.unpack(words)):
        module = network.draw(0)
        for name, parameter in module.named_parameters():
            drawn = torch.from_numpy(machine.weights[program.slots[name].places()])
            parameter.data = drawn.view(-1, *parameter.shape)[
                head % (len(drawn) // parameter.numel())
            ]
        network.runner.calibrate(module)
        np.testing.assert_array_equal(labels, network.forward(module, x).argmax(1))


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def logged(scores):
    chances = scores.softmax(1)
    (100 * chances).tolist()
    return chances


def orthogonal():
    model = cnn()
    nn.init.orthogonal_(model[0].weight)
    return model


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (cnn(nn.Conv2d(4, 4, 1, groups=2)), "conv2d"),
        (cnn(nn.LayerNorm(4)), "layer_norm"),
        (cnn(nn.GELU("tanh")), "gelu"),
        (cnn(*[nn.Conv2d(4, 4, 1)] * 2), "exactly once"),
        (cnn(Calling(lambda x: x[:, np.array([2, 0, 1, 3])])), "getitem"),
        (cnn().append(Calling(logged)), "mul"),
        (orthogonal, "Gaussian, uniform or constant"),
    ],
)
def test_other_layers_are_left_to_torch(model, cause):
    network = read(model, X[:8])
    assert choose_sampler(network, X[:8]).method in ("batched", "loop")
    with pytest.raises(ol.InputError, match=cause):
        choose_sampler(network, X[:8], path="fused")


@pytest.mark.parametrize(("activation", "fuses"), [(nn.LeakyReLU, True), (nn.Sigmoid, False)])
def test_a_vector_is_one_number_for_each_input(activation, fuses):
    model, x = nn.Sequential(nn.Linear(1, 5), activation(), nn.Linear(5, 1)), X[:6, 0, 0, 0]
    counts = ol.sample_prior(model, x, 200)
    assert (counts.method == "fused") == fuses
    assert counts.most_common() == ol.sample_prior(model, x[:, None], 200).most_common()


def test_a_run_begun_on_a_torch_path_stays_on_it(tmp_path):
    """Releases before the fused path drew every convolutional network in torch."""
    job = read(cnn(), X[:8]), X[:8]
    ol.sample_prior(*job, 100, path="batched", folder=tmp_path)
    resumed = ol.sample_prior(*job, 300, folder=tmp_path)
    assert resumed == ol.sample_prior(*job, 300, path="batched")
    assert (resumed + ol.sample_prior(*job, 100, seed=1, path="fused")).total == 400
    with pytest.raises(ol.InputError, match="another seed"):
        resumed + ol.sample_prior(*job, 100)


def test_overflow_is_not_lost_in_pooling():
    model = cnn(*[nn.Conv2d(4, 4, 1) for _ in range(3)])
    with pytest.raises(ol.InputError, match="overflow float32"):
        # Few enough draws overflow that reading the model does not notice.
        ol.sample_prior(model, X[:8], 2000, init=ol.Gaussian(3.6e7), heads=1, path="fused")
