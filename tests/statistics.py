"""Statistical checks that several test files share."""

import numpy as np
from scipy import stats

SIGNIFICANCE = 1e-3


def same_law_pvalue(first, second):
    """Chi-square for two sets of independent draws, with the rare functions pooled."""
    tables = dict(first.most_common()), dict(second.most_common())
    functions = sorted(tables[0].keys() | tables[1].keys())
    observed = np.array([[table.get(f, 0) for f in functions] for table in tables])
    smaller_share = min(first.total, second.total) / (first.total + second.total)
    common = observed.sum(axis=0) * smaller_share >= 8
    cells = np.column_stack([observed[:, common], observed[:, ~common].sum(axis=1)])
    assert common.sum() >= 3, "too few common functions for the test to have any power"
    return stats.chi2_contingency(cells[:, cells.any(axis=0)]).pvalue
