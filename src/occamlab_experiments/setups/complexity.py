"""What the experiments on truth tables and their complexity share."""

from typing import Any

import numpy as np

from occamlab import FunctionCounts, zipf
from occamlab.complexity import dnf_costs, lz
from occamlab_experiments.harness import Lab

SYMBOLS = {"lz": "K_LZ", "literals": "K_DNF", "weights": "K_θ", "clauses": "K_C"}


def commonest(
    counts: FunctionCounts, fewest: int = 1, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The tables of up to `most` functions drawn `fewest` times or more, and their counts."""
    ranks, probability = zipf.rank_probabilities(counts)
    often = int(ranks[np.rint(probability * counts.total) >= fewest].max(initial=0))
    found = counts.most_common(min(often, most or often))
    tables = digits("".join(table for table, _ in found)).reshape(-1, counts.m)
    return tables, np.array([count for _, count in found], int)


def digits(table: str) -> np.ndarray:
    return np.frombuffer(table.encode(), np.uint8) - np.uint8(ord("0"))


def measured(lab: Lab, tables: Any, measure: str) -> np.ndarray:
    """The complexity of each table. Any that is only an upper bound is noted."""
    tables = np.asarray(tables)
    if measure == "lz":
        return np.asarray(lz(tables))
    found = dnf_costs(tables, measure=measure, time_limit=lab.choose(quick=10, full=600))
    if unproven := np.count_nonzero(~found.optimal):
        lab.note(
            f"At n={found.n}, {unproven:,} of {len(tables):,} values of {SYMBOLS[measure]} are "
            f"upper bounds, too high by at most {(found.cost - found.lower_bound).max()}."
        )
    return found.cost
