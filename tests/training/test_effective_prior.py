from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import occamlab as ol
from tests.statistics import SIGNIFICANCE, same_law_pvalue

X = (np.random.default_rng(0).normal(size=(4, 6)) + 0.5) * [[0.5], [1], [1], [2]]
MODEL, RATE = "perceptron:bias=false", 1.0
OPTIONS = {"init": ol.Gaussian(), "optimizer": "sgd", "lr": RATE}


def by_plain_descent(runs, shuffle):
    """Logistic regression in NumPy, with a fresh start for every label."""
    rng = np.random.default_rng(1)
    orders = np.tile(np.arange(4), (runs, 1))
    orders = rng.permuted(orders, axis=1) if shuffle else orders
    x, labels = X[orders], np.zeros((runs, 4), int)
    for k in range(4):
        weights = rng.normal(size=(runs, 6)) / np.sqrt(6)
        while True:
            outputs = np.einsum("rki,ri->rk", x, weights)
            erring = ((outputs[:, :k] > 0) != labels[:, :k]).any(axis=1)
            if not erring.any():
                break
            slopes = 1 / (1 + np.exp(-outputs[:, :k])) - labels[:, :k]
            weights -= RATE * erring[:, None] * np.einsum("rk,rki->ri", slopes, x[:, :k]) / k
        labels[:, k] = outputs[:, k] > 0
    return ol.FunctionCounts.from_labels(np.take_along_axis(labels, orders.argsort(1), axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [True, False])
def test_it_matches_plain_descent_and_not_the_prior(shuffle):
    made = ol.effective_prior(MODEL, X, 3000, shuffle=shuffle, **OPTIONS)
    assert made.unfitted == 0
    assert same_law_pvalue(made.counts, by_plain_descent(10_000, shuffle)) > SIGNIFICANCE
    assert same_law_pvalue(made.counts, by_plain_descent(10_000, not shuffle)) < SIGNIFICANCE
    assert same_law_pvalue(made.counts, ol.gp.prior(X @ X.T).count(20_000)) < SIGNIFICANCE


def test_runs_that_never_fit_are_reported():
    with pytest.warns(RuntimeWarning, match="did not fit within max_steps"):
        made = ol.effective_prior(MODEL, X, 100, max_steps=0)
    assert 50 < made.unfitted == 100 - made.counts.total


def test_a_run_depends_on_the_seed_alone():
    state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        longer = ol.effective_prior(MODEL, X, 150, executor=pool, **OPTIONS)
    shorter = ol.effective_prior(MODEL, X, 70, **OPTIONS)
    np.testing.assert_array_equal(longer.functions[:70], shorter.functions)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.slow
def test_any_module_and_several_classes():
    model = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.SiLU(), torch.nn.Linear(8, 3))
    made = ol.effective_prior(model, X[[0, 1, 0]], 12, lr=0.1)
    assert set(made.functions.ravel()) == {0, 1, 2}
    np.testing.assert_array_equal(made.functions[:, 0], made.functions[:, 2])


def test_too_many_inputs_are_refused():
    with pytest.raises(ol.InputError, match="limit of 200"):
        ol.effective_prior(MODEL, np.ones((201, 2)), 10)
