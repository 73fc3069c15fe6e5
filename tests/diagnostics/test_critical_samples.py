import copy

import numpy as np
import pytest
import torch
from torch import nn

from occamlab import Gaussian, InputError
from occamlab.diagnostics import critical_sample_ratio, prior_critical_ratios
from occamlab.models.reading.network import read

X = np.random.default_rng(0).uniform(size=(300, 6))


def drawn(model, x=X, sigma_w=1.0):
    return read(model, x, init=Gaussian(sigma_w, 0.1)).draw(0)


def linear(outputs):
    layer = nn.Linear(6, outputs).double()
    weight = np.random.default_rng(1).normal(size=(outputs, 6))
    bias = -weight.sum(axis=1) / 2
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer, weight, X @ weight.T + bias


@pytest.mark.parametrize("steps", [1, 20])
@pytest.mark.parametrize("ending", [nn.Identity(), nn.Sigmoid()])
def test_a_linear_model_flips_where_its_margin_is_under_the_dual_norm(steps, ending):
    layer, weight, scores = linear(1)
    expected = (np.abs(scores) < 0.1 * np.abs(weight).sum()).mean()
    found = critical_sample_ratio(nn.Sequential(layer, ending), X, radius=0.1, steps=steps)
    assert 0.2 < found.value == expected < 0.9
    assert found.stderr == pytest.approx(np.sqrt(expected * (1 - expected) / len(X)))


def test_the_search_stays_within_the_limits():
    layer, weight, scores = linear(1)
    corners = np.clip(X - 0.2 * np.sign(scores * weight), 0, 1)
    expected = (np.sign(scores + (corners - X) @ weight.T) != np.sign(scores)).mean()
    assert critical_sample_ratio(layer, X, radius=0.2, limits=(0, 1)).value == expected
    assert critical_sample_ratio(layer, X, radius=0.2).value > expected


def test_several_classes_come_close_to_the_exact_ratio_from_below():
    layer, weight, scores = linear(4)
    labels = scores.argmax(axis=1)
    reach = 0.05 * np.abs(weight[labels, None] - weight).sum(axis=2)
    exact = (scores.max(axis=1, keepdims=True) - scores < reach).any(axis=1).mean()
    found = critical_sample_ratio(nn.Sequential(layer, nn.Softmax(1)), X, radius=0.05).value
    assert 0.9 * exact <= found <= exact


def test_a_network_agrees_with_a_grid_over_each_box():
    x = (2 * X[:, :2] - 1).astype(np.float32)
    module = drawn(lambda: nn.Sequential(nn.Linear(2, 30), nn.Tanh(), nn.Linear(30, 1)), x, 4.0)
    side = torch.linspace(-0.1, 0.1, 21)
    with torch.no_grad():
        labels = module(torch.tensor(x)[:, None] + torch.cartesian_prod(side, side))[..., 0] > 0
    exact = (labels.any(1) & ~labels.all(1)).double().mean().item()
    assert exact > 0.1
    assert critical_sample_ratio(module, x, radius=0.1).value == pytest.approx(exact, abs=0.02)


def test_the_model_and_the_random_state_are_untouched():
    layers = nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten(), nn.Linear(4, 3)
    model, images = nn.Sequential(*layers), X.reshape(-1, 1, 2, 3)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        first = critical_sample_ratio(model, images, radius=0.3)
    assert first == critical_sample_ratio(model, images, radius=0.3)
    assert model.training
    assert all(parameter.grad is None for parameter in model.parameters())
    assert all(value.equal(before[name]) for name, value in model.state_dict().items())
    assert torch.get_rng_state().equal(state)


@pytest.mark.slow
def test_the_prior_of_a_perceptron_follows_the_angle_that_the_box_covers():
    # The boundary is a uniform line through 0; the box around (1, 0) spans 2 atan(r / (1 - r)).
    x, draws = [[1.0, 0.0]], 400
    ratios = prior_critical_ratios(
        "perceptron:bias=false", x, draws, init=Gaussian(), radius=0.4, steps=1
    )
    expected = 2 * np.arctan(0.4 / 0.6) / np.pi
    assert ratios.mean() == pytest.approx(expected, abs=3.3 * np.sqrt(0.25 / draws))


class Rounded(nn.Linear):
    def forward(self, x):
        return super().forward((x > 0.5).float())


@pytest.mark.parametrize(
    ("model", "x", "options", "message"),
    [
        ("mlp", X, {}, "prior_critical_ratios"),
        (nn.Linear(5, 1), X, {}, "does not fit inputs"),
        (nn.Linear(6, 1), X, {"radius": 0}, "above 0"),
        (nn.Linear(6, 1), X, {"steps": 0}, "at least 1"),
        (nn.Linear(6, 1), X, {"limits": 1}, "a pair"),
        (nn.Linear(6, 1), 2 * X, {"limits": (0, 1)}, "outside"),
        (nn.Embedding(3, 2), [[0], [2]], {}, "integer tokens"),
        (Rounded(6, 1), X, {}, "No gradient"),
    ],
)
def test_mistakes_are_named(model, x, options, message):
    with pytest.raises(InputError, match=message):
        critical_sample_ratio(model, x, **options)
