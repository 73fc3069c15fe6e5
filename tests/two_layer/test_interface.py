import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

from occamlab import InputError
from occamlab.two_layer import (
    Network,
    critical_noise_variance,
    langevin,
    single_neuron,
    sparse_parity,
)

X, Y = sparse_parity(40, 4, 2)
SHORT = {"noise_variance": 0.1, "burn_in": 2, "duration": 2, "draws": 10}


def cube(d):
    return np.array(list(itertools.product([-1.0, 1.0], repeat=d)))


@pytest.mark.parametrize("k", [2, 4, 6])
def test_the_critical_noise_uses_the_best_neuron(k):
    x = cube(k + 1)
    y = x[:, :k].prod(axis=1)

    def loss(w):
        return -abs(y @ np.maximum(x @ w, 0)) / len(x) / np.linalg.norm(w)

    starts = np.random.default_rng(0).normal(1, 0.5, (8, k + 1))
    best = -min(optimize.minimize(loss, w, method="Nelder-Mead").fun for w in starts)
    network = Network(16, gamma=0.5, sigma_a=3, sigma_w=2)
    assert critical_noise_variance(network, 10, 9, k) == pytest.approx(5 * best, rel=0.02)


@pytest.mark.slow
def test_a_wide_network_follows_the_limit_on_both_sides_of_the_onset():
    x, network = cube(4), Network(1024, sigma_a=0.25)  # small, so the kernel alone learns little
    y, critical = x[:, 0] * x[:, 1], critical_noise_variance(network, 16, 4, 2)
    for ratio, expected in (2, 0), (0.5, 0.5), (0.25, 0.75):
        found = langevin(network, x, y, noise_variance=ratio * critical, duration=20, draws=20)
        assert found.overlap(x, y).value == pytest.approx(expected, abs=0.03)
    assert found.relevance[:2].min() > 2 * found.relevance[2:].max()


def test_the_step_shrinks_as_the_weights_grow():
    found = langevin(Network(8), X, 30 * Y, **SHORT)
    start = langevin(
        Network(8), X, 30 * Y, **{**SHORT, "burn_in": 0, "duration": 1e-9}, frozen=True
    )
    assert found.step_size < start.step_size / 4
    np.testing.assert_allclose(found.predict(X), 30 * Y, atol=3)


def test_the_seed_decides_the_draws():
    first, again, other = (langevin(Network(4), X, Y, seed=s, **SHORT) for s in (1, 1, 2))
    assert (first.w == again.w).all()
    assert (first.w != other.w).all()


def test_the_overlap_has_the_error_of_its_batches_and_notices_drift():
    found = langevin(Network(4), X, Y, **SHORT)
    still = replace(found, w=found.w[[0] * 10], a=found.a[[0] * 10] * np.c_[[1, 3] * 5])
    overlap = still.overlap(X, Y)
    assert overlap.value == pytest.approx(still.predict(X) @ Y / 40)
    assert overlap.stderr == pytest.approx(abs(overlap.value) / 6)
    assert overlap.warning is None
    assert "burn_in" in replace(still, a=still.a[0] * np.c_[1:11]).overlap(X, Y).warning


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Network(0), "width"),
        (lambda: Network(4, sigma_w=0), "sigma_w"),
        (lambda: Network(4, ard_shape=-1), "ard_shape"),
        (lambda: Network(4, activation="gelu"), "activation"),
        (lambda: langevin(4, X, Y, **SHORT), "two_layer.Network"),
        (lambda: langevin(Network(4), X[0], Y, **SHORT), "a row for each"),
        (lambda: langevin(Network(4), X, Y[1:], **SHORT), "40 rows"),
        (lambda: langevin(Network(4), X * np.nan, Y, **SHORT), "NaN"),
        (lambda: langevin(Network(4), X, Y, noise_variance=0), "noise_variance"),
        (lambda: langevin(Network(4), X, Y, noise_variance=1e-12), "too sharp"),
        (lambda: langevin(Network(4), X, Y * 1e30, **SHORT), "too sharp"),
        (lambda: langevin(Network(4, ard_shape=1), X, Y, frozen=True, **SHORT), "frozen"),
        (lambda: langevin(Network(4), X, Y, **SHORT).predict(X[:, :3]), "3 columns"),
        (lambda: langevin(Network(4), X, Y, **SHORT).overlap(X, 0 * Y), "all zeros"),
        (lambda: single_neuron(Network(4), X, Y, copies=1, **SHORT), "copies"),
        (lambda: single_neuron(Network(4), X, Y, copies=1e9, **SHORT), "Use fewer"),
        (lambda: sparse_parity(10, 3, 4), "k is 4"),
        (lambda: critical_noise_variance(Network(4), 10, 8, 3), "even"),
        (lambda: critical_noise_variance(Network(4, ard_shape=1), 10, 8, 2), "only for relu"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
