"""Whether something is commoner in one set of rows than in another."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import hypergeom


def chance(count: ArrayLike, rows: int, other_count: ArrayLike, other_rows: int) -> np.ndarray:
    """Fisher's exact probability of so large a `count`, if both sets were drawn alike.

    >>> float(chance(3, 3, 0, 3).round(6))  # one way in 20 to choose three of six
    0.05
    """
    return hypergeom.sf(np.subtract(count, 1), rows + other_rows, np.add(count, other_count), rows)
