"""Bounds on the test error.

`pac_bayes`, `finite_class` and `mean_occam` are for a learner that fits its training set exactly.
The others also cover one with training errors. A result above 1 says nothing.
"""

import math
from typing import Any

from scipy.optimize import brentq
from scipy.special import logsumexp, rel_entr, softmax

from occamlab._core.arguments import numeric_array, one_of, open_fraction, real_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate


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
    nats, m = _surprise("log_evidence", log_evidence), whole_number("m", m, 2)
    nats += math.log(2 * m) + _confidence_cost("delta", delta)
    if gamma is not None:
        nats += _confidence_cost("gamma", gamma)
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
    nats = real_number("log_size", log_size, 0) + _confidence_cost("delta", delta)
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
    nats = _confidence_cost("delta", delta) - float(softmax(logs) @ logs)
    return nats / whole_number("m", m, 1)


def occam(
    log_prior: float | Estimate, m: int, *, delta: float = 0.01, train_error: float | None = None
) -> float:
    """Bound the error of one function from its prior probability P.

    With c = -ln P + ln(1 / delta), the error is at most

        c / m                           if the function fits all m examples,
        train_error + sqrt(c / 2m)      if `train_error` is given.

    These are Eqs. A.10 and A.12 of Mingard (2025), after McAllester, *Some PAC-Bayesian theorems*
    (1998).

    >>> round(occam(-20, 1000), 4), round(occam(-20, 1000, train_error=0.1), 4)
    (0.0246, 0.2109)
    """
    nats = _surprise("log_prior", log_prior) + _confidence_cost("delta", delta)
    m = whole_number("m", m, 1)
    if train_error is None:
        return nats / m
    return _error_rate(train_error) + math.sqrt(nats / (2 * m))


def mcallester(
    log_mass: float | Estimate, m: int, *, delta: float = 0.01, train_error: float | None = None
) -> float:
    """Bound the mean error over a set of functions, weighted by a prior that gives the set mass P.

    With c = -ln P + ln(m² / delta), the mean error is at most

        (c + 1) / m                             if they all fit the m examples,
        train_error + sqrt(c / 2m) + 1 / m      if their mean `train_error` is given.

    These are Eqs. A.11 and A.13 of Mingard (2025), after McAllester, *Some PAC-Bayesian theorems*
    (1998).

    >>> round(mcallester(-394.1, 1357), 3)
    0.305
    """
    m = whole_number("m", m, 2)
    nats = _surprise("log_mass", log_mass) + 2 * math.log(m) + _confidence_cost("delta", delta)
    if train_error is None:
        return (nats + 1) / m
    return _error_rate(train_error) + math.sqrt(nats / (2 * m)) + 1 / m


def pac_bayes_kl(
    divergence: float, m: int, *, delta: float = 0.01, train_error: float = 0.0
) -> float:
    """Bound the mean error under any posterior Q, from `divergence` = KL(Q || prior) in nats.

    The bound is the largest error with

        kl(train_error || error) <= (divergence + ln(2m / delta)) / (m - 1),

    where kl is the divergence between two coins (Langford and Seeger, *Bounds for averaging
    classifiers*, 2001). With no training error and divergence = -ln P, it is `pac_bayes`.

    >>> round(pac_bayes_kl(394.1, 1357), 3), round(pac_bayes_kl(50, 1357, train_error=0.05), 3)
    (0.259, 0.144)
    """
    m, seen = whole_number("m", m, 2), _error_rate(train_error)
    nats = real_number("divergence", divergence, 0) + math.log(2 * m)
    budget = (nats + _confidence_cost("delta", delta)) / (m - 1)

    def excess(error: float) -> float:
        return float(rel_entr(seen, error) + rel_entr(1 - seen, 1 - error)) - budget

    highest = math.nextafter(1, 0)
    if seen >= highest or excess(highest) <= 0:
        return 1.0
    return float(brentq(excess, seen, highest, xtol=1e-16))


def _surprise(name: str, log_probability: float | Estimate) -> float:
    """-ln P. Of an `Estimate`, only the value is used."""
    if isinstance(log_probability, Estimate):
        log_probability = log_probability.value
    value = real_number(name, log_probability)
    if value > 0:
        raise InputError(f"{name} is the logarithm of a probability, so at most 0, not {value:g}.")
    return -value


def _confidence_cost(name: str, probability: float) -> float:
    """ln(1 / probability), for a probability of failure."""
    return -math.log(open_fraction(name, probability))


def _error_rate(train_error: float) -> float:
    return real_number("train_error", train_error, 0, 1)
