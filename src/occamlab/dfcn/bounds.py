"""Bounds on the prior of the discrete network, at sizes where it cannot be computed.

They are those of the thesis's appendix C.6, corrected so that each holds as stated. Each
function bounds P(f), or P(f | beta) if `beta` is given. M is the width, and p = (2^n - 1) / 3^n the
chance that a row is true on a given input. With beta = +1 the rows must cover the ones of f and no
zero, so P(f | +1) <= a^M if a share a of all rows is true on no zero.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from occamlab._core.arguments import one_of, whole_number
from occamlab.counts.boolean.formulas import Formula, require_formula
from occamlab.dfcn import exact
from occamlab.dfcn.subcubes import count_subcubes

__all__ = ["Bounds", "constant", "disjunction", "entropy", "formula", "parity"]

_MAX_VARIABLES, _MAX_WIDTH = 200, 2**256
_METHODS = ("inclusion-exclusion", "union", "copies")


class Bounds(NamedTuple):
    """log_lower <= ln P <= log_upper, to rounding. The lower is -inf where it says nothing."""

    log_lower: float
    log_upper: float


def constant(n: int, width: int) -> Bounds:
    """Either constant function: (1 - 2^n (1 - p)^M) / 2 <= P(f), which tends to 1/2 (C.49).

    >>> [round(math.exp(bound), 3) for bound in constant(4, 32)]
    [0.489, 0.499]
    """
    return entropy(n, 0, width)


def entropy(n: int, t: int, width: int, *, beta: int | None = None) -> Bounds:
    """Every function with t ones.

    Its z zeros forbid at least a share (2/3)^(n-d) - 3^-n of the rows, where d = floor(log2 z)
    (Lemmas 14 and 15), and at most z p. It has a formula of j <= min(t, n z) clauses, so
    P(f | +1) >= 3^(-n j) (1 - z p)^(M - j). For z = 1 these are Lemma 16.
    """
    n, width = _sizes(n, width)
    t = whole_number("t", t, 0, 2**n)

    def given(sign: int) -> Bounds:
        ones = t if sign == 1 else 2**n - t
        zeros, p = 2**n - ones, _hit_chance(n)
        if zeros == 0:
            missed = width * _log(1 - p)
            return Bounds(_log_one_minus(n * math.log(2) + missed), _log_one_minus(missed))
        fewest = max(1 - zeros * p, Fraction(ones + 1, 3**n))
        most = _avoiding(n, n - (zeros.bit_length() - 1))
        return Bounds(_first_rows(n, width, min(ones, n * zeros), fewest), width * _log(most))

    return _mixed(given, beta)


def parity(n: int, k: int, width: int) -> Bounds:
    """k-parity, whose two signs are equally likely. With j = 2^(k-1) (C.70, C.73):

        3^(-n j) j! (j / 3^k)^(M - j) <= P(f) <= (j / 3^k + 3^-n)^M.

    >>> f"{math.exp(parity(4, 4, 8).log_lower):.3e}"  # exactly 8! / 3^32
    '2.176e-11'
    """
    n, width = _sizes(n, width)
    k = whole_number("k", k, 1, n)
    allowed = Fraction(2 ** (k - 1), 3**k) + Fraction(1, 3**n)
    return Bounds(_copies(n, width, 2 ** (k - 1), k), width * _log(allowed))


def disjunction(n: int, k: int, width: int, *, beta: int | None = None) -> Bounds:
    """The OR of k literals on different variables. With a = 1 - (2/3)^k + 3^-n (C.76):

    3^(-n k) a^(M - k) <= P(f | +1) <= a^M.
    """
    n, width = _sizes(n, width)
    k = whole_number("k", k, 1, n)

    def given(sign: int) -> Bounds:
        one_clause = Fraction(3 ** (n - k) + 1, 3**n)
        clauses, allowed = (k, _avoiding(n, k)) if sign == 1 else (1, one_clause)
        return Bounds(_first_rows(n, width, clauses, allowed), width * _log(allowed))

    return _mixed(given, beta)


def formula(
    formula: Formula,
    width: int,
    *,
    beta: int | None = None,
    method: str = "inclusion-exclusion",
) -> Bounds:
    """Any function of n <= 10 variables, from a formula for it such as `complexity.dnf` gives.

    The upper bound counts the allowed rows. The lower is for the formula's own sign, and is the
    chance of drawing its j clauses and only allowed rows besides: exactly (C.37), by the "union"
    bound (C.38), or with the rest all "copies" of those on the formula's k variables (Lemma 10).
    """
    require_formula(formula)
    n = whole_number("n", formula.n, 1, exact.MAX_VARIABLES)
    width = whole_number("width", width, 1, exact.MAX_WIDTH)
    one_of("method", method, _METHODS)
    clauses = set(formula.clauses)
    j, table = len(clauses), formula.table

    def given(sign: int) -> Bounds:
        covered = table == (sign == 1)
        rows = count_subcubes(covered) + int(not covered.all())
        upper = width * _log(Fraction(rows, 3**n))
        if sign != formula.beta or width < j:
            return Bounds(-math.inf, upper)
        if j == 0:
            return Bounds(upper, upper)
        if method == "copies":
            used = sum(set(column) != {"-"} for column in zip(*clauses, strict=True))
            return Bounds(_copies(n, width, j, used), upper)
        terms = range(2 if method == "union" else j + 1)
        ways = sum((-1) ** i * math.comb(j, i) * (rows - i) ** width for i in terms)
        return Bounds(_log(Fraction(ways, 3 ** (n * width))), upper)

    return _mixed(given, beta)


def best_width(n: int) -> int:
    """The width at which the thesis expects Zipf's law: (n ln 2 - ln(n ln 2)) / p (C.27).

    It grows as n ln 2 (3/2)^n. It is a heuristic, which treats the inputs as independent, and from
    n = 7 it is below the 2^(n-1) that parity needs.

    >>> best_width(4), best_width(7)
    (9, 56)
    """
    n = whole_number("n", n, 1, _MAX_VARIABLES)
    nats = n * math.log(2)
    return round((nats - math.log(nats)) / _hit_chance(n))


def _sizes(n: Any, width: Any) -> tuple[int, int]:
    return whole_number("n", n, 1, _MAX_VARIABLES), whole_number("width", width, 1, _MAX_WIDTH)


def _hit_chance(n: int) -> Fraction:
    return Fraction(2**n - 1, 3**n)


def _avoiding(n: int, fixed: int) -> Fraction:
    """The share of rows that are false throughout a subcube with this many fixed variables."""
    return 1 - Fraction(2, 3) ** fixed + Fraction(1, 3**n)


def _first_rows(n: int, width: int, clauses: int, allowed: Fraction) -> float:
    """The first rows are given clauses in order, and the rest are from an allowed share."""
    if width < clauses:
        return -math.inf
    return -n * clauses * math.log(3) + (width - clauses) * _log(allowed)


def _copies(n: int, width: int, clauses: int, variables: int) -> float:
    in_order = _first_rows(n, width, clauses, Fraction(clauses, 3**variables))
    return in_order + math.lgamma(clauses + 1)


def _mixed(given: Callable[[int], Bounds], beta: Any) -> Bounds:
    """P(f) is the mean over the signs (Lemma 9)."""
    each = [given(sign) for sign in exact.signs(beta)]
    return Bounds(*(np.logaddexp.reduce(each, axis=0) - math.log(len(each))).tolist())


def _log(value: Fraction) -> float:
    if value > 0.5:
        return math.log1p(value - 1)
    return math.log(value.numerator) - math.log(value.denominator) if value > 0 else -math.inf


def _log_one_minus(log_value: float) -> float:
    if log_value >= 0:
        return -math.inf
    if log_value > -1:
        return math.log(-math.expm1(log_value))
    return math.log1p(-math.exp(log_value))
