"""Hand the set-cover problems that the compiled search leaves open to HiGHS."""

import math

import numpy as np
from scipy import optimize, sparse

from occamlab._simd.bitsets import add, members
from occamlab.complexity.dnf_reductions import total_cost
from occamlab.complexity.dnf_search import ROUNDING, Search


def improve_with_highs(search: Search, seconds: float) -> int:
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
