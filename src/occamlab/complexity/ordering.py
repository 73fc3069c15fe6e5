"""An order for inputs that have no natural one, since Lempel-Ziv complexity depends on it."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist

from occamlab._core.arguments import numeric_array

NEIGHBOR_ORDER = (
    "Inputs are ordered so that similar ones are adjacent, without looking at their labels: "
    "the optimal leaf order of an average-linkage clustering by Euclidean distance."
)


def neighbor_order(x: Any) -> np.ndarray:
    """Indices that put the inputs in `NEIGHBOR_ORDER`. The time can grow as their number cubed.

    >>> x = np.array([[5.0], [0.0], [6.0], [1.0]])
    >>> x[neighbor_order(x), 0]
    array([0., 1., 5., 6.])
    """
    inputs = numeric_array("x", x)
    points = inputs.reshape(len(inputs), -1).astype(np.float64)
    # Files are often sorted by label. Sorting by value keeps that from breaking the ties.
    order = np.lexsort(points.T[::-1])
    if len(order) <= 2:
        return order
    points = points[order] / (np.abs(points).max() or 1)
    leaves = leaves_list(linkage(pdist(points), "average", optimal_ordering=True))
    return order[leaves if leaves[0] < leaves[-1] else leaves[::-1]]
