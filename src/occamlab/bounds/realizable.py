"""Bounds for a learner that fits its training set exactly."""

import math

from occamlab.arguments import real_number, whole_number
from occamlab.errors import InputError
from occamlab.estimate import Estimate


def pac_bayes(log_evidence: float | Estimate, m: int, *, delta: float = 0.01) -> float:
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

    >>> round(pac_bayes(-394.1, 1357), 3)
    0.259
    """
    if isinstance(log_evidence, Estimate):
        log_evidence = log_evidence.value
    log_evidence = real_number("log_evidence", log_evidence)
    if log_evidence > 0:
        raise InputError(
            f"log_evidence is the logarithm of a probability, so at most 0, not {log_evidence:g}."
        )
    m = whole_number("m", m, 2)
    if not 0 < real_number("delta", delta) < 1:
        raise InputError(f"delta must lie strictly between 0 and 1, not {delta!r}.")
    return -math.expm1((log_evidence - math.log(2 * m) + math.log(delta)) / (m - 1))
