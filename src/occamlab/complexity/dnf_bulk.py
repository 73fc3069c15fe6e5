"""The DNF complexity of many functions at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from occamlab._core.arguments import numeric_array, one_of
from occamlab._core.errors import InputError
from occamlab.complexity.dnf_minimum import (
    MAX_VARIABLES,
    MEASURES,
    TIME_LIMIT,
    WORK,
    dnf,
    read_time_limit,
    rescaling,
)
from occamlab.complexity.dnf_search import search_many
from occamlab.counts.boolean.truth_tables import (
    check_length,
    read_table,
    spell_table,
    variable_count,
)
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.running.pool import ordered_map
from occamlab.counts.running.progress import progress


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
        return self.cost * rescaling(self.measure, self.n)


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
    seconds = read_time_limit(time_limit)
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
