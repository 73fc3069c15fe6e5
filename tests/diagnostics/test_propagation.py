import math

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.diagnostics import mean_field, signal_propagation

X = (np.random.default_rng(0).normal(size=(24, 64)) + 1).astype(np.float32)
TANH = "mlp:depth=10,activation=tanh"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sigma_w", "phase"), [(0.8, "ordered"), (1.4, "critical"), (4, "chaotic")]
)
def test_a_wide_network_follows_the_mean_field(sigma_w, phase):
    limit = mean_field("tanh", sigma_w, 0.3)
    # Inputs of this size put the first layer at the fixed point.
    size = math.sqrt(limit.variance - 0.3**2) / sigma_w
    x = size * X / np.sqrt(np.mean(X**2, axis=1, keepdims=True))
    signal = signal_propagation(f"{TANH},width=256", x, init=ol.Gaussian(sigma_w, 0.3))
    assert signal.phase == phase
    assert signal.chi.value == pytest.approx(limit.chi, abs=4 * signal.chi.stderr)
    assert signal.size[-1] == pytest.approx(size, abs=4 * signal.size_stderr[-1])


def test_relu_correlations_follow_the_arc_cosine_map():
    x = np.array([[1.0, 0], [0, 1]])
    signal = signal_propagation("mlp:depth=3,width=512", x, init=ol.Gaussian(3), draws=16)
    c = 0.0
    for measured, stderr in zip(signal.correlation, signal.correlation_stderr, strict=True):
        assert measured == pytest.approx(c, abs=4 * stderr)
        c = (math.sqrt(1 - c * c) + (math.pi - math.acos(c)) * c) / math.pi
    assert signal.phase == "unbounded"


@pytest.mark.filterwarnings("ignore:Fixed gives", "ignore:The model's output stays")
def test_gradients_are_those_of_the_logit_in_any_spelling():
    class Fixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Parameter(3 * torch.eye(2))
            self.last = nn.Parameter(torch.tensor([[3.0, 4.0]]))
            self.unused = nn.Linear(2, 2)  # a builder must draw something

        def forward(self, x):
            hidden = nn.functional.dropout((x @ self.first.T).relu_())
            return torch.sigmoid(nn.functional.linear(hidden, weight=self.last))

    signal = signal_propagation(Fixed, [[1.0, -1.0], [1.0, 1.0]], draws=2)
    assert signal.layers == ("first", "last")
    assert signal.gradient == pytest.approx([math.sqrt((9**2 + 15**2) / 2), 5])
    assert signal.correlation == pytest.approx([0, 0.5**0.5], abs=1e-12)


def test_batch_norm_is_active_and_the_model_is_left_alone():
    blocks = ([nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU(inplace=True)] for _ in range(12))
    model = nn.Sequential(*(layer for block in blocks for layer in block), nn.Linear(64, 3))
    x = np.random.default_rng(0).normal(size=(128, 64))
    state, random = model[1].running_var.clone(), torch.get_rng_state()
    with torch.no_grad():
        signal = signal_propagation(model, x)
    # Yang et al. 2019, A mean field theory of batch normalization. The first layer adds no factor.
    assert signal.chi.value == pytest.approx((math.pi / (math.pi - 1)) ** (11 / 12), rel=0.1)
    assert signal.phase == "chaotic"
    assert torch.equal(state, model[1].running_var)
    assert torch.equal(random, torch.get_rng_state())
    assert all(p.requires_grad and p.grad is None for p in model.parameters())


def test_a_gradient_that_underflows_still_gives_chi():
    signal = signal_propagation("mlp:depth=40,width=64", X[:4], init=ol.Gaussian(0.1, 1), draws=2)
    assert np.isnan(signal.gradient[0])
    assert signal.chi.value == pytest.approx(0.1**2 / 2, rel=0.15)


def test_tokens_and_attention():
    tokens = np.random.default_rng(0).integers(9, size=(6, 5))

    class NextToken(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = ol.models.transformer(5, 9, width=16)

        def forward(self, x):
            return self.body(x)[:, -1]

    signal = signal_propagation(NextToken, tokens, draws=2)
    assert (signal.layers[0], signal.phase) == ("embedded tokens", "critical")
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = nn.Sequential(encoder, nn.Flatten(), nn.Linear(64, 1))
    signal = signal_propagation(model, X.reshape(-1, 8, 8), draws=2)
    assert len(signal.layers) == 4
    assert signal.correlation[0] == pytest.approx(signal_propagation("mlp", X).correlation[0])


def test_zero_and_repeated_inputs_and_seeds():
    x = np.stack([np.zeros(64), X[0], X[0]])
    first, again, other = (
        signal_propagation(TANH, x, init=ol.Gaussian(2), draws=2, seed=seed) for seed in (0, 0, 1)
    )
    assert first.correlation == pytest.approx(np.ones(11))
    assert str(first) == str(again) != str(other)


@pytest.mark.parametrize(
    ("model", "x", "options", "cause"),
    [
        ("perceptron", X, {}, "no hidden layer"),
        ("mlp", X[:1], {}, "two inputs"),
        ("mlp", X, {"draws": 1}, "draws"),
        ("mlp:depth=1", X, {"init": ol.Gaussian([1, 0], 1)}, "No gradient"),
    ],
)
def test_bad_input_is_refused_by_name(model, x, options, cause):
    with pytest.raises(ol.InputError, match=cause):
        signal_propagation(model, x, **options)
