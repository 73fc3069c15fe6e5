"""The shortest formula for a truth table."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from occamlab.arguments import one_of
from occamlab.functions.formulas import Formula
from occamlab.functions.truth_tables import read_table, variable_count

MAX_VARIABLES = 12
MEASURES = {"literals": (1, 0), "weights": (1, 1), "clauses": (0, 2)}


@dataclass(frozen=True, kw_only=True)
class MinimalFormula(Formula):
    measure: str
    cost: int
    lower_bound: int

    @property
    def optimal(self) -> bool:
        return self.cost == self.lower_bound


def dnf(
    table: Any, *, measure: str = "literals", time_limit: float | None = 10.0
) -> MinimalFormula:
    """The cheapest formula that agrees with the table, over both signs of beta."""
    per_literal, per_clause = MEASURES[one_of("measure", measure, MEASURES)]
    values = read_table(table, dont_cares=True, max_variables=MAX_VARIABLES)
    n = variable_count(values)
    found = []
    for beta, label in ((1, 1), (-1, 0)):
        if not (values == label).any():
            return MinimalFormula(n, (), beta, measure=measure, cost=0, lower_bound=0)
    for beta, label in ((1, 1), (-1, 0)):
        fits = (values != 1 - label).reshape((2,) * n)
        for axis in range(n):
            fits = np.concatenate([fits, fits.all(axis, keepdims=True)], axis)
        prime = fits.copy()
        for axis in range(n):
            np.moveaxis(prime, axis, 0)[:2] &= ~np.moveaxis(fits, axis, 0)[2]
        clauses = ["".join(c) for c, p in zip(product("01-", repeat=n), prime.flat) if p]
        costs = np.array([per_literal * (n - c.count("-")) + per_clause for c in clauses])
        matrix = np.array([Formula(n, (c,)).table[values == label] for c in clauses]).T
        fit = milp(
            costs,
            integrality=1,
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(matrix, 1),
            options={"mip_rel_gap": 0},
        )
        chosen = tuple(c for c, x in zip(clauses, fit.x, strict=True) if x > 0.5)
        found.append(
            MinimalFormula(
                n, chosen, beta, measure=measure, cost=round(fit.fun), lower_bound=round(fit.fun)
            )
        )
    return min(found, key=lambda formula: formula.cost)
