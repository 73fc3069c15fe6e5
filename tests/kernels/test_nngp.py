import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.models.reading.network import read

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/kernels.json").read_text())
CASES = {case["name"]: case for case in REFERENCE["cases"]}
X = np.array(REFERENCE["inputs"]["vectors"])


def unruly():
    """A ReLU, by way of a layer that has no rule."""
    return nn.Sequential(nn.ReLU(), nn.MaxPool1d(1))


def mlp(depth, width=32, activation=nn.ReLU):
    sizes = [7] + [width] * depth
    hidden = [layer for size in sizes[:-1] for layer in (nn.Linear(size, width), activation())]
    return nn.Sequential(*hidden, nn.Linear(sizes[-1], 1))


def assert_within_errors(kernel, expected):
    assert (np.abs(np.asarray(kernel) - expected) < 4 * kernel.stderr).all()
    assert kernel.stderr.max() < 0.05 * np.abs(expected).max()


def test_equal_opposite_scaled_and_zero_inputs():
    v = X[0]
    kernel = ol.kernels.nngp(mlp(1), np.array([v, v, -v, 2 * v, 0 * v]), init=ol.Gaussian(2**0.5))
    expected = np.outer([1, 1, 0, 2, 0], [1, 1, 0, 2, 0]) + np.diag([0, 0, 1, 0, 0])
    np.testing.assert_allclose(kernel, 2 * (v**2).mean() * expected, rtol=1e-14, atol=1e-20)


def test_linear_model_under_torchs_default():
    np.testing.assert_allclose(ol.kernels.nngp(nn.Linear(7, 1), X), (X @ X.T + 1) / 21)


@pytest.mark.slow
def test_torchs_default_matches_sampled_outputs():
    x = torch.tensor(X, dtype=torch.float32)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        # With one hidden layer the kernel does not depend on the width.
        draws = [nn.Linear(4, 50)(nn.Linear(7, 4)(x).relu()).numpy() for _ in range(2000)]
    products = np.array([f @ f.T / 50 for f in draws])
    error = np.asarray(ol.kernels.nngp(mlp(1, width=4), x)) - products.mean(axis=0)
    assert (np.abs(error) < 4 * products.std(axis=0) / np.sqrt(2000)).all()


@pytest.mark.parametrize(
    "activation", [nn.ReLU, pytest.param(nn.Softsign, marks=pytest.mark.slow), unruly]
)
def test_two_lists_give_a_block_of_the_joint_kernel(activation):
    x, model = np.random.default_rng(0).normal(size=(300, 7)), mlp(2, 256, activation)
    joint, block = ol.kernels.nngp(model, x), ol.kernels.nngp(model, x[:140], x[140:])
    allowed = 1e-12 if block.stderr is None else 6 * block.stderr
    assert (np.abs(np.asarray(block) - np.asarray(joint)[:140, 140:]) < allowed).all()


@pytest.mark.slow
def test_monte_carlo_errors_match_the_spread_over_seeds():
    # A convolution over the whole input is a dense layer.
    def model():
        return nn.Sequential(nn.Conv1d(1, 16, 7), unruly(), nn.Flatten(), nn.Linear(16, 1))

    init = ol.Gaussian(1.3, 0.4)
    exact = np.asarray(ol.kernels.nngp(mlp(1), X, init=init))
    network = read(model, X[:, None], init=init)
    kernels = [ol.kernels.nngp(network, X[:, None], seed=seed) for seed in range(30)]
    scores = np.array([(np.asarray(kernel) - exact) / kernel.stderr for kernel in kernels])
    assert "last-layer features" in kernels[0].method
    assert abs(scores.mean()) < 0.4
    assert 0.8 < scores.std() < 1.3


def test_monte_carlo_over_outputs():
    kernel = ol.kernels.nngp(nn.Sequential(nn.Linear(7, 200), unruly()), X, init=ol.Gaussian(1.0))
    assert "outputs" in kernel.method
    assert_within_errors(kernel, np.array(CASES["fcn_relu_1"]["nngp"]) / 4)


def test_the_seed_alone_fixes_the_result(monkeypatch):
    model, state = mlp(2, activation=unruly), torch.get_rng_state()
    kernels = []
    for cores in (1, 3):
        monkeypatch.setattr(
            "occamlab.counts.running.pool.available_cores", lambda cores=cores: cores
        )
        kernels.append(ol.kernels.nngp(model, X, seed=5))
    np.testing.assert_array_equal(*kernels)
    assert not np.array_equal(kernels[0], ol.kernels.nngp(model, X, seed=6))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("x", "x2", "cause"),
    [
        (np.zeros((0, 7)), None, "at least one input"),
        (X, X[:, :3], "shape"),
        (X, X * np.nan, "NaN"),
        (np.zeros((10_001, 7)), None, "limit"),
    ],
)
def test_bad_input(x, x2, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.kernels.nngp(mlp(1), x, x2)


def test_a_kernel_with_too_few_features_for_an_evidence_warns():
    with pytest.warns(UserWarning, match="only 16 features.*biased"):
        ol.kernels.nngp(mlp(1, 2, unruly), X, max_work=0)


def test_the_evidence_says_that_it_leaves_out_a_kernels_error():
    y = torch.arange(len(X))[:, None] % 2
    sampled, exact = (
        ol.gp.log_evidence(ol.kernels.nngp(mlp(1, 32, activation), X), y)
        for activation in (unruly, nn.ReLU)
    )
    assert "sampling error" in sampled.method
    assert "sampling error" not in exact.method


class LooksUp(nn.Module):
    """Tokens meet a fixed table, and no parameter, first."""

    def __init__(self, look_up):
        super().__init__()
        self.look_up, self.last = look_up, nn.Linear(4, 1)
        self.register_buffer("table", torch.eye(4))

    def forward(self, x):
        return self.last(self.look_up(x, self.table).float().mean(1))


@pytest.mark.parametrize(
    "look_up",
    [lambda x, _: nn.functional.one_hot(x, 4), lambda x, table: table[x], nn.functional.embedding],
)
def test_tokens_that_index_a_fixed_table(look_up):
    tokens = np.array([[0, 1, 1], [3, 3, 1], [2, 0, 3]])
    shares = np.eye(4)[tokens].mean(1)
    kernel = ol.kernels.nngp(lambda: LooksUp(look_up), tokens, init=ol.Gaussian(2.0))
    np.testing.assert_allclose(kernel.matrix, shares @ shares.T, atol=1e-6)


def test_a_variance_past_float64_is_named():
    with pytest.raises(ol.InputError, match="overflows"):
        ol.kernels.nngp(nn.Linear(2, 1).double(), np.eye(2), init=ol.Gaussian(1e200))
