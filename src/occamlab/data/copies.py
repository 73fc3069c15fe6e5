"""Rows that are copies of one another, and so must not stand on both sides of a split."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from occamlab._core.fingerprints import first_equal_rows

# Repeats are natural if independent columns would give this share of them by chance.
_CHANCE_SHARE = 0.1
# An input this common is no copy: new rows will have it too.
_COMMON_SHARE, _COMMON_ROWS = 0.05, 10


def copy_groups(x: np.ndarray) -> np.ndarray:
    """For each row, the position of the first row that it is a copy of, or else its own.

    >>> copy_groups(np.array([[0.1, 0.2], [0.3, 0.4], [0.1, 0.2]]).repeat(4, axis=1)).tolist()
    [0, 1, 0]
    >>> copy_groups(np.array([[0], [1], [0], [1]])).tolist()  # so few values must repeat
    [0, 1, 2, 3]
    """
    own = np.arange(len(x))
    bits = x.view(f"i{x.itemsize}")  # the splits of stored runs told -0.0 from 0.0
    first, group, size = np.unique(first_equal_rows(bits), return_inverse=True, return_counts=True)
    copied = (size > 1) & (size < max(_COMMON_ROWS, _COMMON_SHARE * len(x)))
    if not copied.any():
        return own
    chance = len(x) * (len(x) - 1.0)
    for column in x.reshape(len(x), -1).T:
        chance *= np.sum((np.unique(column[first], return_counts=True)[1] / len(first)) ** 2)
        if chance < _CHANCE_SHARE * np.sum(size[copied] * (size[copied] - 1.0)):
            return np.where(copied[group], first[group], own)
    return own


def with_copies(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Groups, numbered from 0 in order of appearance, with those that share a copy as one.

    Copies that would chain most rows into one group are ordinary inputs, and join nothing.

    >>> with_copies(np.array([7, 7, 5, 3, 3, 4]), np.array([0, 1, 1, 3, 4, 5])).tolist()
    [0, 0, 0, 1, 1, 2]
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    group = np.argsort(np.argsort(first))[group]
    links = sparse.coo_array((np.ones(len(group)), (group, group[copies])), (len(first),) * 2)
    joined = connected_components(links, directed=False)[1].astype(np.int64)[group]
    is_chained = np.bincount(joined).max() > np.bincount(group).max() + len(group) / 2
    return group if is_chained else joined
