"""How often each input gets each label."""

import numpy as np

from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.replicates import GROUPS, share_stderr

_BLOCK_VALUES = 2**22


def marginals(counts: FunctionCounts) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and their errors, of shape (m, classes)."""
    by_group = label_counts(counts)
    return by_group.sum(axis=-1) / counts.total, share_stderr(by_group, counts.group_totals)


def label_counts(counts: FunctionCounts) -> np.ndarray:
    """Of shape (m, classes, groups)."""
    table = np.zeros((counts.m, counts.classes, GROUPS))
    step = max(1, _BLOCK_VALUES // max(counts.m, GROUPS))
    for shard in counts.tallies:
        for start in range(0, shard.rows, step):
            words, groups, drawn = (column[start : start + step] for column in shard)
            labels = counts.space.unpack(words).T
            weights = np.zeros((len(words), GROUPS))
            weights[np.arange(len(words)), groups] = drawn
            for label in range(1, int(labels.max()) + 1):
                table[:, label] += (labels == label) @ weights
    table[:, 0] = counts.group_totals - table.sum(axis=1)
    return table
