"""Rows that are copies of one another, and so must not stand on both sides of a split."""

import numpy as np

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
