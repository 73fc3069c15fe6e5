import math

import pytest

import occamlab as ol


def test_worked_example():
    assert ol.bounds.pac_bayes(math.log(1e-10), 64, delta=0.05) == pytest.approx(0.387, abs=5e-4)


@pytest.mark.parametrize(("p", "m", "delta"), [(1.0, 2, 0.5), (1e-30, 500, 0.01), (0.2, 9, 1e-6)])
def test_solves_its_defining_equation(p, m, delta):
    error = ol.bounds.pac_bayes(math.log(p), m, delta=delta)
    assert (1 - error) ** (m - 1) == pytest.approx(p * delta / (2 * m), rel=1e-9, abs=0)


def test_takes_an_estimate_and_defaults_to_one_percent():
    estimate = ol.Estimate(-40.0, 2.0, "any")
    assert ol.bounds.pac_bayes(estimate, 100) == ol.bounds.pac_bayes(-40, 100, delta=0.01)


@pytest.mark.parametrize(
    ("log_evidence", "m", "delta", "cause"),
    [
        (3.0, 10, 0.01, "at most 0"),
        (math.nan, 10, 0.01, "finite"),
        (-1.0, 1, 0.01, "m must be at least 2"),
        (-1.0, 2.5, 0.01, "whole number"),
        (-1.0, 10, 0, "delta"),
        (-1.0, 10, 1, "delta"),
    ],
)
def test_bad_input(log_evidence, m, delta, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.bounds.pac_bayes(log_evidence, m, delta=delta)
