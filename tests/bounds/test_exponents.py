import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import entr, expit, gammaln, softmax

from occamlab import InputError, bounds

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/zipf_bounds.json").read_text())


def entropy(p):
    return entr(p) + entr(1 - p)


def log_binomials(m):
    k = np.arange(m + 1)
    return gammaln(m + 1) - gammaln(k + 1) - gammaln(m - k + 1)


def test_reference_values():
    for case in REFERENCE["hard"]:
        found = bounds.flat_prior(case["alpha"], case["q"])
        assert (found.test, found.train) == pytest.approx((case["eps_G"], 0), rel=1e-9, abs=0)
    for case in REFERENCE["finite_kappa"]:
        found = bounds.flat_prior(case["alpha"], case["q"], kappa=case["kappa"])
        expected = case["eps_G"], case["eps_S"], case["eps"]
        assert (found.test, found.train, found.overall) == pytest.approx(expected, rel=1e-9, abs=0)
    for case in REFERENCE["superzipf"]:
        found = bounds.steep_prior(case["alpha"], case["eps_prime"], kappa=case["kappa"])
        assert found == pytest.approx(case["eps_min"] or 0, rel=1e-9, abs=0)


@pytest.mark.parametrize(("alpha", "q", "kappa"), [(0.4, 0.3, 1.5), (0.8, 0.6, 0.7)])
def test_the_errors_minimise_the_rate_function(alpha, q, kappa):
    def rate(logits):
        train, test = expit(logits)
        fit = q * (kappa * train - entropy(train)) - (1 - q) * entropy(test)
        return alpha * entropy(q * train + (1 - q) * test) + fit

    best = minimize(rate, [0, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-15})
    found = bounds.flat_prior(alpha, q, kappa=kappa)
    assert (found.train, found.test) == pytest.approx(expit(best.x), abs=1e-6)


def test_a_finite_posterior_approaches_the_limit():
    seen, unseen, alpha, kappa = 300, 700, 0.5, 2.0
    log_ranks = np.logaddexp.accumulate(log_binomials(seen + unseen))
    train, test = np.ogrid[: seen + 1, : unseen + 1]
    sizes = log_binomials(seen)[train] + log_binomials(unseen)[test]
    posterior = softmax(sizes - kappa * train - alpha * log_ranks[train + test])
    errors = (posterior * train).sum() / seen, (posterior * test).sum() / unseen
    found = bounds.flat_prior(alpha, 0.3, kappa=kappa)
    assert errors == pytest.approx((found.train, found.test), abs=0.005)


def test_the_ends_of_the_ranges():
    assert bounds.flat_prior(0, 0.4, kappa=2) == bounds.LeastErrors(
        0.5, pytest.approx(expit(-2)), pytest.approx(0.3 + 0.4 * expit(-2))
    )
    assert bounds.flat_prior(0.7, 0.4, kappa=0).test == pytest.approx(0.5)
    assert bounds.flat_prior(1 - 1e-15, 0.5).test == bounds.flat_prior(1, 0.5, kappa=1).test == 0
    assert bounds.steep_prior(2, 0.5, kappa=0) == 0.5
    assert bounds.steep_prior(2, 0, kappa=1) == bounds.steep_prior(2, 1, kappa=1) == 0


def test_a_steep_prior_underfits_by_at_least_the_bound():
    # Functions are ranked by their number of ones, and the target has 100.
    m, ones, alpha, kappa = 1000, 100, 3.0, 6.0
    log_ranks = np.logaddexp.accumulate(log_binomials(m))
    missed, added = np.ogrid[: ones + 1, : m - ones + 1]
    sizes = log_binomials(ones)[missed] + log_binomials(m - ones)[added]
    posterior = softmax(sizes - kappa * (missed + added) - alpha * log_ranks[ones - missed + added])
    error = (posterior * (missed + added)).sum() / m
    assert error > bounds.steep_prior(alpha, ones / m, kappa=kappa) > 10 * expit(-kappa)


@pytest.mark.parametrize("m", [5, 12, 13, 18])
@pytest.mark.parametrize("alpha", [0, 0.3, 1, 1.2, 4])
def test_the_bound_by_rank_is_that_of_the_enumerated_prior(alpha, m):
    prior = softmax(-alpha * np.log(np.arange(1, 2**m + 1)))
    expected = bounds.pac_bayes(math.log(prior[6]), m, delta=0.1, gamma=0.5)
    found = bounds.power_law(alpha, math.log(7), m, delta=0.1, gamma=0.5)
    assert found == pytest.approx(expected, rel=1e-8)


def test_the_integral_form_is_the_printed_one():
    m, log_rank = 200, 30.0
    printed = {
        0.9: math.log(2 ** (m * 0.1) - 1) - math.log(0.1),
        1.0: math.log(m) + math.log(math.log(2)),
        1.01: math.log(1 - 2 ** (-m * 0.01)) - math.log(0.01),
    }
    for alpha, rest in printed.items():
        found = bounds.power_law(alpha, log_rank, m, form="integral")
        assert found == pytest.approx(bounds.pac_bayes(-alpha * log_rank - rest, m))
        assert found < bounds.power_law(alpha, log_rank, m) + 1e-6
    assert bounds.power_law(5, 0, m, form="integral") == bounds.pac_bayes(0, m)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bounds.flat_prior(-1, 0.5), "alpha"),
        (lambda: bounds.flat_prior(0.5, 1), "train_fraction"),
        (lambda: bounds.flat_prior(0.5, 0.5, kappa=math.nan), "kappa"),
        (lambda: bounds.steep_prior(1, 0.1, kappa=1), "above 1"),
        (lambda: bounds.steep_prior(2, 12, kappa=1), "distance"),
        (lambda: bounds.power_law(1, 2**20, 100), "logarithm of a rank"),
        (lambda: bounds.power_law(1, 0, 1), "m must"),
        (lambda: bounds.power_law(1, 0, 10, form="exact"), "form"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
