"""The cheapest formula for a truth table: by a compiled search, and by HiGHS where that stalls."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse

from occamlab._core.arguments import numeric_array, one_of, zero_to_infinity
from occamlab._core.errors import InputError
from occamlab._simd.bitsets import add, members
from occamlab._simd.interrupts import plain_interrupts
from occamlab.complexity.dnf_reductions import total_cost
from occamlab.complexity.dnf_search import (
    ROUNDING,
    Search,
    begin,
    improve,
    search_both,
    search_many,
)
from occamlab.counts.boolean.formulas import Formula, read_beta
from occamlab.counts.boolean.truth_tables import (
    check_length,
    read_table,
    spell_table,
    variable_count,
)
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.running.pool import ordered_map
from occamlab.counts.running.progress import progress

MAX_VARIABLES = 12
TIME_LIMIT = 10.0
WORK = 100_000_000  # about a tenth of a second of compiled search for each sign
_NO_CEILING = 2**62
# A clause costs unit * (per_literal * literals + per_clause), for (per_literal, per_clause, unit).
MEASURES = {"literals": (1, 0, 1), "weights": (1, 1, 1), "clauses": (0, 1, 2)}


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
        return self.cost * _rescaling(self.measure, self.n)


@dataclass(frozen=True, eq=False)
class Costs:
    """One entry for each function.

    Attributes:
        n: The number of variables.
        measure: What was minimised.
        cost: The cost of the best formula found.
        lower_bound: A proven bound on the cost of every formula.
    """

    n: int
    measure: str
    cost: np.ndarray
    lower_bound: np.ndarray

    @property
    def optimal(self) -> np.ndarray:
        """Whether each cost is proven to be the least."""
        return self.cost == self.lower_bound

    @property
    def rescaled(self) -> np.ndarray:
        """The costs times ln(n)/n for literals, ln(n)/(n+1) for weights, and ln(n) for clauses."""
        return self.cost * _rescaling(self.measure, self.n)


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
    seconds = _seconds(time_limit)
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


def dnf_costs(
    functions: Any, *, measure: str = "literals", time_limit: float | None = TIME_LIMIT
) -> Costs:
    """`dnf(f).cost` for each function, on all cores. `time_limit` is for each function.

    Give a list of tables, a 2-D array with one in each row, or counts over the 2^n inputs in
    truth-table order. The results for counts are in the order of `counts.most_common()`.

    >>> dnf_costs(["0000", "01-1", "0110"]).cost
    array([0, 1, 4])
    >>> dnf_costs(FunctionCounts.from_labels(["0001", "0110", "0110"]), measure="weights").cost
    array([6, 3])
    """
    per_literal, per_clause, unit = MEASURES[one_of("measure", measure, MEASURES)]
    seconds = _seconds(time_limit)
    tables = _tables(functions)
    n = variable_count(tables)

    def search(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return search_many(block, per_literal, per_clause, WORK)

    rows = 1 if n > 8 else 2 ** (16 - n)  # so that an interrupt is heard soon
    blocks = (tables[start : start + rows] for start in range(0, len(tables), rows))
    cost, bound = np.empty((2, len(tables)), np.int64)
    done = 0
    with progress("Minimising", len(tables)) as advance:
        for reached, floors in ordered_map(search, blocks):
            end = done + len(reached)
            cost[done:end], bound[done:end] = unit * reached, unit * floors
            for row in done + np.flatnonzero((floors < reached) & (seconds > 0)):
                found = dnf(spell_table(tables[row]), measure=measure, time_limit=seconds)
                cost[row], bound[row] = found.cost, found.lower_bound
            advance(end - done)
            done = end
    return Costs(n, measure, cost, bound)


def _seconds(time_limit: Any) -> float:
    return math.inf if time_limit is None else zero_to_infinity("time_limit", time_limit)


def _rescaling(measure: str, n: int) -> float:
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
        floors[sign] = max(floors[sign], _improve_with_highs(searches[sign], share))


def _improve_with_highs(search: Search, seconds: float) -> int:
    """Put any cheaper cover found in `search.best`, and return a lower bound on every cover."""
    cover, columns = search.cover, members(search.columns)
    offers = [members(cover.columns_of[row] & search.columns) for row in members(search.rows)]
    starts = np.cumsum([0, *map(len, offers)], dtype=np.int32)
    entries = np.searchsorted(columns, np.concatenate(offers)).astype(np.int32)
    matrix = sparse.csr_array((np.ones(len(entries)), entries, starts), (len(offers), len(columns)))
    fit = optimize.milp(
        cover.costs[columns],
        integrality=1,
        bounds=optimize.Bounds(0, 1),
        constraints=optimize.LinearConstraint(matrix, lb=1),
        # The problem is reduced already, and HiGHS's presolve can overrun the limit by minutes.
        options={"mip_rel_gap": 0, "time_limit": seconds, "presolve": False},
    )
    if fit.x is not None:
        chosen = search.forced.copy()
        for column in columns[fit.x > 0.5]:
            add(chosen, column)
        if total_cost(cover.costs, chosen) < total_cost(cover.costs, search.best):
            search.best[:] = chosen
    bound = fit.get("mip_dual_bound")
    rest = math.ceil(bound - ROUNDING) if bound is not None and math.isfinite(bound) else 0
    return total_cost(cover.costs, search.forced) + rest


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


def _tables(functions: Any) -> np.ndarray:
    if isinstance(functions, FunctionCounts):
        if functions.classes > 2:
            raise InputError(f"A formula needs two classes; these counts have {functions.classes}.")
        check_length(functions.m, MAX_VARIABLES)
        return functions.space.unpack(functions.frequent(1)[0]).view(np.int8)
    if isinstance(functions, str):
        raise InputError("Give a list of truth tables, or call dnf for one.")
    if not isinstance(functions, list | tuple) and not np.ma.is_masked(functions):
        functions = numeric_array("functions", functions)
        if functions.ndim != 2:
            raise InputError(f"Give one truth table in each row, not shape {functions.shape}.")
        if len(functions) and ((functions == 0) | (functions == 1)).all():
            check_length(functions.shape[1], MAX_VARIABLES)
            return np.array(functions, np.int8, order="C")
    tables = [_row(row, table) for row, table in enumerate(functions)]
    if not tables:
        raise InputError("There are no truth tables to minimise.")
    if len(lengths := sorted({len(table) for table in tables})) > 1:
        raise InputError(f"The truth tables must have one length, not {lengths}.")
    return np.stack(tables)


def _row(row: int, table: Any) -> np.ndarray:
    try:
        return read_table(table, dont_cares=True, max_variables=MAX_VARIABLES)
    except InputError as error:
        raise InputError(f"Function {row}: {error}") from None
