"""Bounds that also cover a learner with training errors. A result above 1 says nothing."""

import math

from scipy.optimize import brentq
from scipy.special import rel_entr

from occamlab._core.arguments import real_number, whole_number
from occamlab._core.estimate import Estimate
from occamlab.bounds.terms import confidence_cost, error_rate, surprise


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
    nats = surprise("log_prior", log_prior) + confidence_cost("delta", delta)
    m = whole_number("m", m, 1)
    if train_error is None:
        return nats / m
    return error_rate(train_error) + math.sqrt(nats / (2 * m))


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
    nats = surprise("log_mass", log_mass) + 2 * math.log(m) + confidence_cost("delta", delta)
    if train_error is None:
        return (nats + 1) / m
    return error_rate(train_error) + math.sqrt(nats / (2 * m)) + 1 / m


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
    m, seen = whole_number("m", m, 2), error_rate(train_error)
    nats = real_number("divergence", divergence, 0) + math.log(2 * m)
    budget = (nats + confidence_cost("delta", delta)) / (m - 1)

    def excess(error: float) -> float:
        return float(rel_entr(seen, error) + rel_entr(1 - seen, 1 - error)) - budget

    highest = math.nextafter(1, 0)
    if seen >= highest or excess(highest) <= 0:
        return 1.0
    return float(brentq(excess, seen, highest, xtol=1e-16))
