import math

import numpy as np
import pytest
from scipy.stats import binom, entropy

import occamlab as ol
from occamlab import bounds

LOG_P = math.log(1e-10)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        # With P = 1e-10, m = 100 and delta = 0.01, each logarithm is a whole power of ten.
        (lambda: bounds.occam(LOG_P, 100), 12 * 0.02302585),
        (lambda: bounds.mcallester(LOG_P, 100), 16 * 0.02302585 + 0.01),
        (lambda: bounds.occam(LOG_P, 100, train_error=0.1), 0.1 + (6 * 0.02302585) ** 0.5),
        (lambda: bounds.mcallester(LOG_P, 100, train_error=0.1), 0.11 + (8 * 0.02302585) ** 0.5),
        (lambda: bounds.finite_class(-LOG_P, 100, form="linear"), 12 * 0.02302585),
        (lambda: bounds.finite_class(-LOG_P, 100), 1 - 10**-0.12),
        (lambda: bounds.mean_occam([LOG_P] * 7, 100), 12 * 0.02302585),
        (lambda: bounds.pac_bayes(LOG_P, 100, gamma=0.02), 1 - 10 ** (-16 / 99)),
    ],
)
def test_values(call, expected):
    assert call() == pytest.approx(expected, rel=1e-6)


def test_the_finite_class_bound_makes_the_union_bound_tight():
    error = bounds.finite_class(math.log(1024), 64, delta=0.05)
    assert 1024 * binom.pmf(0, 64, error) == pytest.approx(0.05)


def test_averaging_occam_costs_the_entropy_of_the_posterior():
    prior = np.array([0.2, 0.01, 0.003])
    gap = bounds.mean_occam(np.log(prior), 50) - bounds.occam(math.log(prior.sum()), 50)
    assert gap == pytest.approx(entropy(prior) / 50)


@pytest.mark.parametrize("train_error", [0, 1e-9, 0.05, 0.5, 0.9])
def test_the_kl_bound_spends_its_whole_budget(train_error):
    error = bounds.pac_bayes_kl(30, 500, train_error=train_error)
    spent = entropy([train_error, 1 - train_error], [error, 1 - error])
    assert spent == pytest.approx((30 + math.log(1e5)) / 499)
    assert train_error < error < train_error + math.sqrt(spent / 2)  # Pinsker


def test_the_kl_bound_at_its_ends():
    assert bounds.pac_bayes_kl(-LOG_P, 64) == pytest.approx(bounds.pac_bayes(LOG_P, 64))
    assert bounds.pac_bayes_kl(1e6, 10) == bounds.pac_bayes_kl(0, 10, train_error=1) == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bounds.occam(1, 10), "log_prior"),
        (lambda: bounds.occam(-1, 10, train_error=5), "train_error"),
        (lambda: bounds.mcallester(-1, 10, delta=1), "delta"),
        (lambda: bounds.pac_bayes(-1, 10, gamma=0), "gamma"),
        (lambda: bounds.pac_bayes_kl(-1, 10), "divergence"),
        (lambda: bounds.finite_class(-1, 10), "log_size"),
        (lambda: bounds.mean_occam([-0.1, -0.1], 10), "sum to over 1"),
        (lambda: bounds.mean_occam([], 10), "list"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ol.InputError, match=cause):
        call()
