"""A prior that follows a power law at every rank. Ranks are logarithms, since they reach 2^m."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import exprel, logsumexp, softmax

from occamlab._core.arguments import numeric_array, real_number, whole_number
from occamlab._core.errors import InputError

MAX_INPUTS, MAX_EXPONENT = 10**9, 1000
_SUMMED_RANKS = 4096  # past these, the midpoint rule is right to 1e-8
_ROUNDING = 1e-12


@dataclass(frozen=True)
class PowerLaw:
    """P = A / rank^alpha over the N = classes^m labellings of m inputs, with rank continuous.

    The integral of P from 1 to N is 1, so A = (alpha - 1) / (1 - N^(1 - alpha)), or 1 / ln N at
    alpha = 1 (Mingard 2025, Eq. F.162, which misprints the sign). With `crossover`, P = A / rank
    up to that rank, and continues from there with exponent alpha (Eq. F.163).

    >>> law = PowerLaw(1.1, 128)
    >>> round(math.exp(law.log_amplitude), 3), round(math.exp(law.log_mass_rank(0.5)))
    (0.1, 1023)
    """

    alpha: float
    m: int
    _: KW_ONLY
    classes: int = 2
    crossover: float = 1

    def __post_init__(self) -> None:
        check_exponent(self.alpha)
        last = log_functions(self.m, self.classes)
        if math.log(real_number("crossover", self.crossover, 1)) > last * (1 + _ROUNDING):
            raise InputError(f"crossover is past the last rank, {self.classes}^{self.m}.")

    @property
    def log_amplitude(self) -> float:
        """ln A."""
        return -self._log_weight(log_functions(self.m, self.classes))

    def log_probability(self, log_rank: Any) -> np.ndarray:
        """ln P at each ln rank, from 0 to m ln classes."""
        log_ranks = check_log_ranks(log_rank, self.m, self.classes)
        past = np.maximum(log_ranks - math.log(self.crossover), 0)
        return self.log_amplitude - log_ranks - (self.alpha - 1) * past

    def log_mass_rank(self, share: float) -> float:
        """ln of the rank up to which the functions hold this share, 0 to 1, of the probability."""
        share = real_number("share", share, 0, 1)
        last = log_functions(self.m, self.classes)
        if share in (0, 1):
            return share * last
        target = math.log(share) - self.log_amplitude
        # tanh keeps the function finite at rank 1, where the weight is 0.
        return brentq(lambda end: math.tanh(self._log_weight(end) - target), 0, last, maxiter=500)

    def _log_weight(self, end: float) -> float:
        """ln of the integral of P / A up to ln rank = `end`."""
        bend = min(math.log(self.crossover), end)
        return float(np.logaddexp(log_integral(1, bend), log_integral(self.alpha, end - bend)))


def predictive_information(alpha: float, m: int, *, classes: int = 2) -> float:
    """The entropy, in nats, of m labels drawn from P = A / rank^alpha, less its extensive part.

    That part is m ln classes for alpha < 1, half as much at alpha = 1, and 0 above. What is left
    grows as ln m at alpha = 1 and stays finite otherwise (Mingard 2025, Eqs. F.156 to F.161, with
    ranks summed to classes^m, not m). For 0 < alpha < 1 it is negative, which no mutual
    information is: no exchangeable process has that law at every m.

    >>> round(predictive_information(1, 10**6) - predictive_information(1, 10**5), 3)  # ln 10
    2.303
    """
    alpha, last = check_exponent(alpha), log_functions(m, classes)
    log_total, mean_log_rank = rank_sum(alpha, last)
    extensive = last if alpha < 1 else last / 2 if alpha == 1 else 0
    return log_total + alpha * mean_log_rank - extensive


def rank_sum(alpha: float, last: float) -> tuple[float, float]:
    """ln of the sum of rank^-alpha over whole ranks to exp(`last`), and the mean ln rank."""
    ranks = round(math.exp(min(last, math.log(2 * _SUMMED_RANKS))))
    log_ranks = np.log(np.arange(1, min(ranks, _SUMMED_RANKS) + 1))
    log_terms = -alpha * log_ranks
    if ranks > _SUMMED_RANKS:
        start = math.log(_SUMMED_RANKS + 0.5)
        span = last + math.log1p(math.exp(-last) / 2) - start
        log_terms = np.append(log_terms, (1 - alpha) * start + log_integral(alpha, span))
        log_ranks = np.append(log_ranks, start + span * _tilted_mean((1 - alpha) * span))
    return float(logsumexp(log_terms)), float(softmax(log_terms) @ log_ranks)


def log_integral(alpha: float, last: float) -> float:
    """ln of the integral of rank^-alpha from 1 to exp(`last`)."""
    if last <= 0:
        return -math.inf
    growth = (1 - alpha) * last
    return math.log(last) + max(growth, 0) + math.log(exprel(-abs(growth)))


def log_functions(m: int, classes: int) -> float:
    return whole_number("m", m, 1, MAX_INPUTS) * math.log(whole_number("classes", classes, 2))


def check_exponent(alpha: float) -> float:
    return real_number("alpha", alpha, 0, MAX_EXPONENT)


def check_log_ranks(log_rank: Any, m: int, classes: int) -> np.ndarray:
    log_ranks, last = numeric_array("log_rank", log_rank).astype(float), log_functions(m, classes)
    if (outside := log_ranks[(log_ranks < 0) | (log_ranks > last * (1 + _ROUNDING))]).size:
        raise InputError(
            f"log_rank is the natural logarithm of a rank, so it lies between 0 and "
            f"{m:,} ln {classes} = {last:g}, not at {outside[0]:g}."
        )
    return log_ranks


def _tilted_mean(tilt: float) -> float:
    """The mean of u on [0, 1] under a density proportional to exp(tilt u)."""
    if abs(tilt) < 1e-3:
        return 0.5 + tilt / 12
    return 0.5 + 0.5 / math.tanh(tilt / 2) - 1 / tilt
