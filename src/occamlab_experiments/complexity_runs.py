"""What the experiments on complexity measures share."""

from typing import Any

import numpy as np

from occamlab.complexity import dnf_costs, lz
from occamlab.counts.space import as_labels
from occamlab_experiments.lab import Lab

SYMBOLS = {"lz": "K_LZ", "literals": "K_DNF", "weights": "K_θ", "clauses": "K_C"}


def measured(lab: Lab, tables: Any, measure: str) -> np.ndarray:
    """The complexity of each table. Any that is only an upper bound is noted."""
    tables = as_labels(tables)
    if measure == "lz":
        return np.asarray(lz(tables))
    found = dnf_costs(tables, measure=measure, time_limit=lab.choose(quick=10, full=600))
    if unproven := np.count_nonzero(~found.optimal):
        lab.note(
            f"At n={found.n}, {unproven:,} of {len(tables):,} values of {SYMBOLS[measure]} are "
            f"upper bounds, too high by at most {(found.cost - found.lower_bound).max()}."
        )
    return found.cost
