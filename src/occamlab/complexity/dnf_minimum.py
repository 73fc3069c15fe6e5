"""The cheapest formula for a truth table."""

import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from occamlab._core.arguments import one_of, zero_to_infinity
from occamlab._simd.bitsets import members
from occamlab._simd.interrupts import plain_interrupts
from occamlab.complexity.dnf_highs import improve_with_highs
from occamlab.complexity.dnf_reductions import total_cost
from occamlab.complexity.dnf_search import Search, begin, improve, search_both
from occamlab.counts.boolean.formulas import Formula, read_beta
from occamlab.counts.boolean.truth_tables import read_table, variable_count

MAX_VARIABLES = 12
TIME_LIMIT = 10.0
WORK = 100_000_000  # about a tenth of a second of compiled search for each sign
_NO_CEILING = 2**62


class Measure(NamedTuple):
    """A clause costs `unit * (per_literal * literals + per_clause)`."""

    per_literal: int
    per_clause: int
    unit: int


MEASURES = {"literals": Measure(1, 0, 1), "weights": Measure(1, 1, 1), "clauses": Measure(0, 1, 2)}


@dataclass(frozen=True, kw_only=True)
class MinimalFormula(Formula):
    """A formula that agrees with the table wherever it is given.

    Attributes:
        measure: What was minimised.
        cost: This formula's cost by that measure.
        lower_bound: A proven bound on the cost of every formula for the table.
    """

    measure: str
    cost: int
    lower_bound: int

    @property
    def optimal(self) -> bool:
        """Whether the formula is proven to be the cheapest."""
        return self.cost == self.lower_bound

    @property
    def rescaled(self) -> float:
        """The cost times ln(n)/n for literals, ln(n)/(n+1) for weights, and ln(n) for clauses."""
        return self.cost * rescaling(self.measure, self.n)


@plain_interrupts()
def dnf(
    table: Any,
    *,
    measure: str = "literals",
    beta: int | None = None,
    time_limit: float | None = TIME_LIMIT,
) -> MinimalFormula:
    """The cheapest formula in disjunctive normal form, for a truth table of up to 12 variables.

    A formula is an OR of clauses, each an AND of at least one literal, negated as a whole if its
    `beta` is -1. Both signs are searched unless `beta` fixes one. Its cost is, by `measure`,

        "literals": K_DNF   = literals
        "weights":  K_theta = literals + clauses
        "clauses":  K_C     = 2 clauses

    The table has x1 most significant, and - (or a masked entry) where any value will do. After
    about `time_limit` seconds the best formula so far is returned, and `.optimal` is False.

    >>> found = dnf("00010111")
    >>> print(found)
    (x1 & x2) | (x1 & x3) | (x2 & x3)
    >>> found.cost, found.clauses, found.optimal
    (6, ('11-', '1-1', '-11'), True)
    >>> print(dnf("01-1"), dnf("01111110", measure="clauses"), sep="; ")
    x2; ~((x1 & x2 & x3) | (~x1 & ~x2 & ~x3))
    """
    per_literal, per_clause, unit = MEASURES[one_of("measure", measure, MEASURES)]
    seconds = read_time_limit(time_limit)
    values = read_table(table, dont_cares=True, max_variables=MAX_VARIABLES)
    if beta is None:
        ones, ones_floor, zeros, zeros_floor = search_both(values, per_literal, per_clause, WORK)
        searches, floors = {1: ones, -1: zeros}, {1: ones_floor, -1: zeros_floor}
    else:
        beta = read_beta(beta)
        searches = {beta: begin(values, int(beta > 0), per_literal, per_clause)}
        floors = {beta: improve(searches[beta], _NO_CEILING, WORK)}
    _close_gaps(searches, floors, seconds)
    beta = min(searches, key=lambda sign: _cost(searches[sign]))
    n = variable_count(values)
    return MinimalFormula(
        n,
        _clauses(searches[beta], n),
        beta,
        measure=measure,
        cost=unit * _cost(searches[beta]),
        lower_bound=unit * min(floors.values()),
    )


def read_time_limit(time_limit: Any) -> float:
    return math.inf if time_limit is None else zero_to_infinity("time_limit", time_limit)


def rescaling(measure: str, n: int) -> float:
    """The factor that makes a random function's cost grow as 2^n, but for a log log n."""
    per_literal, per_clause, _ = MEASURES[measure]
    return math.log(n) / (per_literal * n + per_clause)


def _close_gaps(searches: dict[int, Search], floors: dict[int, int], seconds: float) -> None:
    """Share the time among the signs that could still give a cheaper formula."""
    deadline = time.monotonic() + seconds
    waiting = sorted(floors, key=floors.__getitem__)
    while True:
        ceiling = min(map(_cost, searches.values()))
        waiting = [sign for sign in waiting if floors[sign] < ceiling]
        left = deadline - time.monotonic()
        if not waiting or left <= 0:
            return
        share, sign = left / len(waiting), waiting.pop(0)
        floors[sign] = max(floors[sign], improve_with_highs(searches[sign], share))


def _cost(search: Search) -> int:
    return total_cost(search.cover.costs, search.best)


def _clauses(search: Search, n: int) -> tuple[str, ...]:
    """The chosen clauses, shortest first."""
    columns, shifts = members(search.best)[:, None], np.arange(n - 1, -1, -1)
    corners, frees = search.cover.corners[columns], search.cover.frees[columns]
    symbols = np.where(frees >> shifts & 1, ord("-"), ord("0") + (corners >> shifts & 1))
    text = symbols.astype(np.uint8).tobytes().decode()
    clauses = (text[start : start + n] for start in range(0, len(text), n))
    return tuple(sorted(clauses, key=lambda clause: (clause.count("-"), clause), reverse=True))
