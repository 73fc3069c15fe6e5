"""Bounds for a learner that fits its training set exactly."""

import math
from typing import Any

from scipy.special import logsumexp, softmax

from occamlab._core.arguments import numeric_array, one_of, real_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.bounds.terms import confidence_cost, surprise


def pac_bayes(
    log_evidence: float | Estimate, m: int, *, delta: float = 0.01, gamma: float | None = None
) -> float:
    """Bound the expected test error of a Bayesian learner that fits m training examples.

    With probability at least 1 - delta over the training set,

        error <= 1 - exp(-(-ln P + ln(2m / delta)) / (m - 1)),

    where P is the prior probability of the training labels. This is Eq. A.16 of Mingard,
    *Generalisation & Optimisation in Neural Networks* (Oxford, 2025), after Valle-Pérez, Camargo
    and Louis (arXiv:1805.08522). For a network trained by gradients, or with approximate evidence,
    it is an approximate upper bound and no forecast.

    Args:
        log_evidence: ln P, at most 0. Of an `Estimate`, only the value is used.
        m: The number of training examples, at least 2.
        delta: The probability that the bound fails, between 0 and 1.
        gamma: If given, bound the error of one function drawn from the posterior, but for a
            further probability gamma. delta becomes delta * gamma (Eq. A.17).

    >>> round(pac_bayes(-394.1, 1357), 3)
    0.259
    """
    nats, m = surprise("log_evidence", log_evidence), whole_number("m", m, 2)
    nats += math.log(2 * m) + confidence_cost("delta", delta)
    if gamma is not None:
        nats += confidence_cost("gamma", gamma)
    return -math.expm1(-nats / (m - 1))


def finite_class(
    log_size: float, m: int, *, delta: float = 0.01, form: str = "exponential"
) -> float:
    """Bound the error of every function in a finite class H that fits m training examples.

    With b = (ln |H| + ln(1 / delta)) / m, the error is at most 1 - exp(-b) (Mingard 2025, Eq.
    E.26), and so at most b, the "linear" form (Eq. A.14, which misprints the sign of ln |H|).

    >>> round(finite_class(math.log(1024), 64, delta=0.05, form="linear"), 3)
    0.155
    """
    one_of("form", form, ["exponential", "linear"])
    nats = real_number("log_size", log_size, 0) + confidence_cost("delta", delta)
    linear = nats / whole_number("m", m, 1)
    return linear if form == "linear" else -math.expm1(-linear)


def mean_occam(log_priors: Any, m: int, *, delta: float = 0.01) -> float:
    """Bound the expected error of a Bayesian learner by averaging `occam` over its posterior.

    `log_priors` holds ln P(f) for each function that fits the m examples. With Q(f) proportional
    to P(f) among them (Mingard 2025, Eq. A.15),

        error <= (-sum of Q(f) ln P(f) + ln(1 / delta)) / m.

    >>> round(mean_occam([math.log(0.1), math.log(0.001)], 100), 4)
    0.0695
    """
    logs = numeric_array("log_priors", log_priors).astype(float)
    if logs.ndim != 1 or not logs.size:
        raise InputError(f"log_priors must be a list of numbers, not shape {logs.shape}.")
    if logsumexp(logs) > 1e-6:
        raise InputError("log_priors are logarithms of probabilities, but these sum to over 1.")
    nats = confidence_cost("delta", delta) - float(softmax(logs) @ logs)
    return nats / whole_number("m", m, 1)
