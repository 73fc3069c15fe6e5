"""What the exponent of a power-law prior implies for a Bayesian learner of two classes."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit, xlog1py, xlogy

from occamlab._core.arguments import one_of, open_fraction, real_number, zero_to_infinity
from occamlab._core.errors import InputError
from occamlab.bounds.theorems import pac_bayes
from occamlab.zipf.power_law import (
    check_exponent,
    check_log_ranks,
    log_functions,
    log_integral,
    rank_sum,
)

_LOG_SMALLEST = -746.0  # its exponential is 0


@dataclass(frozen=True)
class LeastErrors:
    """The errors of a function drawn from the posterior, under the best ordering of the prior.

    Attributes:
        test: On the inputs outside the training set: the lower bound.
        train: On the training set.
        overall: On all inputs.
    """

    test: float
    train: float
    overall: float


def flat_prior(alpha: float, train_fraction: float, *, kappa: float = math.inf) -> LeastErrors:
    """The least test error under P = A / rank^alpha, as the number of inputs grows.

    The best case ranks functions by their distance from the target. With q = `train_fraction`
    and L(e) = ln(1 / e - 1), the errors then solve

        L(test) = alpha L(overall),  L(train) = L(test) + kappa,  overall = q train + (1 - q) test

    (Mingard 2025, Eq. 5.3, and the minimum of Eq. F.41). They are all 0 for alpha >= 1.

    Args:
        alpha: The exponent of the prior over all inputs, for training and testing.
        train_fraction: The share of the inputs trained on, strictly between 0 and 1.
        kappa: Each training error multiplies the likelihood by exp(-kappa).

    >>> round(flat_prior(0.5, 0.5).test, 4)  # 1 - 1 / sqrt(2)
    0.2929
    """
    alpha, q = check_exponent(alpha), open_fraction("train_fraction", train_fraction)
    kappa = zero_to_infinity("kappa", kappa)
    if alpha >= 1:
        return LeastErrors(0.0, 0.0, 0.0)

    def excess(logit: float) -> float:
        log_overall = np.logaddexp(
            math.log(q) + log_expit(-logit - kappa), math.log1p(-q) + log_expit(-logit)
        )
        return alpha * (math.log1p(-math.exp(log_overall)) - log_overall) - logit

    # Solved for L(test), since the error itself can be 1e-99.
    logit = -_LOG_SMALLEST
    if excess(0) <= 0:
        logit = 0.0
    elif excess(logit) < 0:
        logit = brentq(excess, 0, logit)
    test, train = float(expit(-logit)), float(expit(-logit - kappa))
    return LeastErrors(test, train, q * train + (1 - q) * test)


def steep_prior(alpha: float, distance: float, *, kappa: float) -> float:
    """The least training error under P = A / rank^alpha, for alpha > 1 and many inputs.

    It holds, whatever the ordering, for almost all targets that differ from the most probable
    function on the share `distance` of the training set. With S the binary entropy in nats,

        S(error) = S(distance) - distance kappa / alpha

    (Mingard 2025, Theorem 3). Where the right side is not positive the theorem says nothing, and
    the result is 0. The prior underfits where it exceeds 1 / (1 + exp(kappa)), the training error
    of the uniform prior under the same likelihood, exp(-kappa errors).

    >>> round(steep_prior(2, 0.02, kappa=8), 5)
    0.00259
    """
    if (alpha := check_exponent(alpha)) <= 1:
        raise InputError(f"alpha must be above 1, not {alpha:g}. See flat_prior for the rest.")
    distance = real_number("distance", distance, 0, 1)
    entropy = _entropy(distance) - distance * real_number("kappa", kappa, 0) / alpha
    if entropy <= 0:
        return 0.0
    if entropy >= _entropy(0.5):
        return 0.5
    return math.exp(brentq(lambda u: _entropy(math.exp(u)) - entropy, _LOG_SMALLEST, math.log(0.5)))


def power_law(
    alpha: float,
    log_rank: float,
    m: int,
    *,
    delta: float = 0.01,
    gamma: float | None = None,
    form: str = "sum",
) -> float:
    """`pac_bayes`, for training labels of a given rank under P = A / rank^alpha on m inputs.

    Here -ln P = alpha ln rank + ln Z, where Z is the sum of rank^-alpha over the 2^m ranks. The
    "integral" form takes Z = (2^(m (1 - alpha)) - 1) / (1 - alpha), or m ln 2 at alpha = 1
    (Mingard 2025, Eqs. F.85 to F.87). That Z is too small, and can make P exceed 1; P is then
    taken as 1. The confidence term is that of `pac_bayes`, ln 2 more than in Eq. F.84.

    >>> round(power_law(0.5, 0.0, 10**6), 3)  # tends to 1 - 2^(alpha - 1)
    0.293
    """
    one_of("form", form, ["sum", "integral"])
    alpha, last = check_exponent(alpha), log_functions(m, 2)
    log_rank = float(check_log_ranks(real_number("log_rank", log_rank), m, 2))
    log_total = rank_sum(alpha, last)[0] if form == "sum" else log_integral(alpha, last)
    return pac_bayes(min(-alpha * log_rank - log_total, 0.0), m, delta=delta, gamma=gamma)


def _entropy(p: float) -> float:
    return float(-xlogy(p, p) - xlog1py(1 - p, -p))
