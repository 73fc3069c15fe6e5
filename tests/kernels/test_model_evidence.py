from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits
from torch import nn

import occamlab as ol
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.models.reading.network import read

INIT = ol.Gaussian(1.4, 0.1)
_digits = load_digits()
X, Y = _digits.data[:100, None] / 16, _digits.target[:100] >= 5


def dense():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))


def convolution():
    """The same prior as `dense`, in a shape that takes the Monte Carlo path."""
    body = nn.Conv1d(1, 64, 64), nn.ReLU(), nn.MaxPool1d(1)
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(64, 1))


def evidence_of(model, x=X, y=Y, seed=0, **options):
    return ol.kernels.model_evidence(model, x, y, init=INIT, seed=seed, **options)


@pytest.mark.slow
def test_mnist(real_data):
    data = ol.data.load(real_data / "mnist")
    x, y = data.x[:1357].reshape(1357, -1), data.y[:1357] >= 5
    layers = nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
    kernel = ol.kernels.nngp(nn.Sequential(*layers), x / x.max(), init=ol.Gaussian(1.41, 0))
    found = ol.gp.log_evidence(kernel, y)
    assert found.value == pytest.approx(-394.1, abs=0.5)
    assert found.warning is None


def test_closed_form_agrees_with_the_public_route():
    found = evidence_of(dense)
    assert found.log_evidence == ol.gp.log_evidence(ol.kernels.nngp(dense, X, init=INIT), Y)
    assert (found.features, found.stable, found.converged, found.history) == (None, True, True, ())


@pytest.mark.parametrize("depth", [6, 10])
def test_converges_for_deep_default_networks(depth):
    hidden = [layer for _ in range(depth) for layer in (nn.Linear(64, 64), nn.ReLU())]
    kernel = ol.kernels.nngp(nn.Sequential(*hidden, nn.Linear(64, 1)), X[:, 0])
    found = ol.gp.log_evidence(kernel, Y)
    assert found.warning is None
    assert -100 * np.log(2) < found.value < -20


@pytest.mark.slow
def test_monte_carlo_doubles_until_it_agrees_with_the_closed_form():
    exact = evidence_of(dense).log_evidence.value
    network = read(convolution, X, init=INIT)
    runs = [NetworkKernel(network, seed=seed).evidence(X, Y) for seed in range(12)]
    for run in runs:
        sizes = np.array([features for features, _ in run.history])
        assert (run.stable, run.log_evidence.warning) == (True, None)
        assert sizes[0] >= 16 * len(X)
        assert set(sizes[1:] / sizes[:-1]) == {2}
        assert run.history[-1] == (run.features, run.log_evidence.value)
    scores = [(run.log_evidence.value - exact) / run.log_evidence.stderr for run in runs]
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 2


def test_says_when_the_budget_runs_out():
    found = evidence_of(convolution, max_work=0)
    assert (found.stable, found.features) == (False, 8 * 64)
    assert "budget" in found.log_evidence.warning
    assert found.log_evidence.stderr > 0


@pytest.mark.parametrize("model", [dense, convolution])
def test_equal_inputs_with_different_labels(model):
    found = evidence_of(model, np.r_[X, X[:5]], np.r_[Y, Y[:2], ~Y[2:5]])
    assert (found.conflicts, found.converged) == (3, True)
    assert found.noise > 0
    assert -105 * np.log(2) < found.log_evidence.value < evidence_of(dense).log_evidence.value


def test_an_output_that_is_never_negative_has_no_evidence():
    with (
        pytest.warns(UserWarning, match="one side of 0"),
        pytest.raises(ol.InputError, match=r"mean 0.*logits"),
    ):
        evidence_of(nn.Sequential(dense(), nn.ReLU()))


def test_a_pooled_network_uses_the_closed_form_only_where_it_is_affordable():
    def pooled():
        body = nn.Conv1d(1, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool1d(1)
        return nn.Sequential(*body, nn.Flatten(), nn.Linear(8, 1))

    assert evidence_of(pooled, X[:20], Y[:20]).features is None
    sampled = evidence_of(pooled, X[:20], Y[:20], max_work=1e7)
    assert sampled.features
    assert "too long" in sampled.kernel_method


def test_an_mlp_is_exact_whatever_the_budget_and_others_say_why_not():
    exact, sampled = (NetworkKernel(read(m, X), max_work=0) for m in (dense, convolution))
    assert (exact.cheap, exact.on(X).stderr) == (True, None)
    reason = sampled.closed_form(X, len(X))
    assert (sampled.cheap, reason) == (False, "MaxPool1d (max_pool1d) has no rule")
    assert reason in sampled.on(X[:3], X[3:5]).method
    assert "past memory=8" in replace(exact, memory=8).closed_form(X, len(X))


def test_a_last_layer_that_is_not_centred_is_flagged():
    def shifted():
        model = dense()
        nn.init.constant_(model[-1].bias, 0.01)
        return model

    found = ol.kernels.model_evidence(shifted, X[:20] - X.mean(0), Y[:20], max_work=0)
    assert "treated as zero-mean" in found.log_evidence.warning
