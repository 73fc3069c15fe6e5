"""The exact prior of Gaussian outputs that all have the same correlation."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, log_ndtr, logsumexp, roots_legendre

from occamlab._core.arguments import real_number, whole_number
from occamlab._core.errors import InputError

MAX_INPUTS = 10_000
_NODES, _HALVINGS = 128, 64
_NEGLIGIBLE = 40.0  # nats under the integrand's peak


@dataclass(frozen=True, eq=False)
class Staircase:
    """Arrays with an entry for each number of zeros, t = 0 to m.

    Attributes:
        log_probability: ln P of one function with t zeros.
        log_rank: ln of the number of functions at least as probable: the end of its step.
    """

    log_probability: np.ndarray
    log_rank: np.ndarray


def equicorrelated(m: int, rho: float) -> Staircase:
    """The prior of m signs of Gaussian outputs with correlation rho, for 0 <= rho < 1.

    With Y standard normal and s = sqrt(rho / (1 - rho)), a function with t zeros has

        P = E[Phi(s Y)^(m - t) Phi(-s Y)^t]

    (Mingard 2025, Eq. F.127), found by quadrature. m is at most 10,000.

    >>> np.exp(-equicorrelated(4, 0.5).log_probability).round(6).tolist()  # (m + 1) C(m, t)
    [5.0, 20.0, 30.0, 20.0, 5.0]
    """
    m = whole_number("m", m, 1, MAX_INPUTS)
    if (rho := real_number("rho", rho, 0)) >= 1:
        raise InputError(f"rho must be at least 0 and below 1, not {rho:g}.")
    if rho == 0:
        return Staircase(np.full(m + 1, -m * math.log(2)), np.full(m + 1, m * math.log(2)))
    minority = np.arange(m // 2 + 1)
    log_sizes = gammaln(m + 1) - gammaln(minority + 1) - gammaln(m - minority + 1)
    log_ranks = np.logaddexp.accumulate(log_sizes + math.log(2) * (2 * minority < m))
    log_ranks[-1] = m * math.log(2)
    step = np.minimum(np.arange(m + 1), np.arange(m, -1, -1))
    return Staircase(_integrals(m, minority, math.sqrt(rho / (1 - rho)))[step], log_ranks[step])


def _integrals(m: int, t: np.ndarray, s: float) -> np.ndarray:
    """The integrand is log-concave but can be very lopsided, so each side has its own nodes."""

    def log_integrand(y: np.ndarray) -> np.ndarray:
        return (m - t) * log_ndtr(s * y) + t * log_ndtr(-s * y) - y**2 / 2

    def rising(y: np.ndarray) -> np.ndarray:
        up, down = (np.exp(_log_density(s * y) - log_ndtr(sign * s * y)) for sign in (1, -1))
        return s * ((m - t) * up - t * down) > y

    # The integrand is 2^-m at 0, and is under exp(-y² / 2) everywhere.
    far = np.full(len(t), math.sqrt(2 * (m * math.log(2) + _NEGLIGIBLE)))
    peak = _boundary(rising, np.zeros(len(t)), np.minimum(far, 20 / s))
    floor = log_integrand(peak) - _NEGLIGIBLE
    nodes, weights = roots_legendre(_NODES)
    sides = []
    for limit in (-far, far):
        half = (_boundary(lambda y: log_integrand(y) > floor, peak, limit) - peak) / 2
        values = log_integrand(peak + half * (1 + nodes[:, None]))
        sides.append(logsumexp(values, axis=0, b=weights[:, None] * np.abs(half)))
    return np.logaddexp(*sides) - math.log(2 * math.pi) / 2


def _log_density(z: np.ndarray) -> np.ndarray:
    return -(z**2 + math.log(2 * math.pi)) / 2


def _boundary(
    holds: Callable[[np.ndarray], np.ndarray], inside: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        kept = holds(middle)
        inside, outside = np.where(kept, middle, inside), np.where(kept, outside, middle)
    return inside
