"""Hand the set-cover problems that the compiled search leaves open to HiGHS."""

import math

import numpy as np

from occamlab.complexity.dnf_reductions import total_cost
from occamlab.complexity.dnf_search import ROUNDING, Search
from occamlab.simd.bitsets import add, members

_INFEASIBLE = 2
_BLOCK = 4096  # columns unpacked at once


def improve_with_highs(search: Search, ceiling: int, seconds: float) -> int:
    """As `dnf_search.improve`, within a time in place of an amount of work."""
    from scipy import optimize, sparse  # slow to import, and seldom needed

    cover = search.cover
    ceiling = min(ceiling, total_cost(cover.costs, search.best))
    rows, columns = members(search.rows), members(search.columns)
    spent, costs = total_cost(cover.costs, search.forced), cover.costs[columns]
    blocks = [
        sparse.csr_array(np.unpackbits(bits.view(np.uint8), axis=1, bitorder="little")[:, rows])
        for bits in np.split(cover.rows_of[columns], range(_BLOCK, len(columns), _BLOCK))
    ]
    fit = optimize.milp(
        costs,
        integrality=1,
        bounds=optimize.Bounds(0, 1),
        constraints=[
            optimize.LinearConstraint(sparse.vstack(blocks).T, lb=1),
            optimize.LinearConstraint(costs, ub=ceiling - 1 - spent),
        ],
        options={"mip_rel_gap": 0, "time_limit": seconds},
    )
    if fit.status == _INFEASIBLE:
        return ceiling
    if fit.x is not None:
        search.best[:] = search.forced
        for column in columns[fit.x > 0.5]:
            add(search.best, column)
    bound = fit.get("mip_dual_bound")
    if bound is None or not math.isfinite(bound):
        return spent
    return min(ceiling, spent + math.ceil(bound - ROUNDING))
