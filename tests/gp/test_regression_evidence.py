"""The Gaussian evidence of real targets, against SciPy's density."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, norm
from torch import nn

import occamlab as ol
from occamlab.gp import log_evidence, regression_evidence
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.models.reading.network import read

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 2)).astype(np.float32)
KERNEL = 5 * np.exp(-((X[:, None] - X.astype(float)) ** 2).sum(axis=-1) / 4)
Y = np.column_stack([100 + 7 * np.sin(X[:, 0]), X[:, 1] ** 2]) + RNG.normal(size=(30, 2)) * 0.3


def density(kernel, y, mean, scale, noise):
    covariance = scale**2 * kernel + noise**2 * np.eye(len(y))
    return multivariate_normal(np.full(len(y), mean), covariance).logpdf(y)


@pytest.mark.parametrize("kernel", [KERNEL, X.astype(float) @ X.T], ids=["smooth", "singular"])
def test_it_is_the_largest_gaussian_density(kernel):
    y = Y[:, 0]
    found = regression_evidence(kernel, y)
    value = found.log_evidence.value
    assert value == pytest.approx(density(kernel, y, found.mean, found.scale, found.noise))
    best = minimize(lambda p: -density(kernel, y, p[0], *np.exp(p[1:])), [y.mean(), 0, 0])
    assert value == pytest.approx(-best.fun, abs=1e-4)
    assert found.log_evidence.warning is None


def test_columns_are_independent_and_in_their_own_units():
    units = np.array([1e-150, 1e9])
    found = regression_evidence(1e-7 * KERNEL, Y * units)
    alone = [regression_evidence(KERNEL, y) for y in Y.T]
    total = sum(each.log_evidence.value for each in alone) - 30 * np.log(units).sum()
    assert found.log_evidence.value == pytest.approx(total, abs=1e-6)
    assert found.noise / units == pytest.approx([each.noise for each in alone], rel=1e-3)


@pytest.mark.parametrize("level", [0, 1])
def test_a_kernel_that_ignores_the_inputs_has_the_density_of_noise(level):
    y = Y[:, 0]
    found = regression_evidence(np.full((30, 30), level), y).log_evidence
    assert found.value == pytest.approx(norm(y.mean(), y.std()).logpdf(y).sum(), abs=1e-4)


def test_repeated_rows_are_no_proof_that_there_is_no_noise():
    rows, kernel = np.arange(45) % 30, NetworkKernel(read("mlp:depth=1", X, outputs=1))
    once, twice = kernel.regression_evidence(X, Y), kernel.regression_evidence(X[rows], Y[rows])
    assert once.log_evidence.value == regression_evidence(kernel.on(X), Y).log_evidence.value
    assert twice.log_evidence.value == once.log_evidence.value
    assert "without 15 repeated rows" in twice.log_evidence.method
    assert "without limit" in regression_evidence(kernel.on(X[rows]), Y[rows]).log_evidence.warning


def test_a_sampled_kernel_agrees_with_the_closed_form():
    model = nn.Sequential(nn.Linear(2, 256), nn.ReLU(), nn.Linear(256, 1))
    network = read(model, X, outputs=1, init=ol.Gaussian(1.4, 1))
    labels = np.digitize(X[:, 0], [-0.4, 0.4])
    exact, sampled = NetworkKernel(network).on(X), NetworkKernel(network, memory=1)
    for found, truth in [
        (sampled.regression_evidence(X, Y), regression_evidence(exact, Y).log_evidence),
        (sampled.evidence(X, labels, 4), log_evidence(exact, labels, classes=4)),
    ]:
        assert found.features
        assert found.stable
        assert abs(found.log_evidence.value - truth.value) < 4 * found.log_evidence.stderr


@pytest.mark.parametrize(
    ("y", "message"),
    [(Y[:5], "5 targets"), (Y * [1, 0], "Target 1 is the same"), (Y * np.nan, "NaN")],
)
def test_refusals(y, message):
    with pytest.raises(ol.InputError, match=message):
        regression_evidence(KERNEL, y)
