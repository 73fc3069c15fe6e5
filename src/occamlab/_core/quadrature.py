"""Gauss-Legendre rules on panels, which can follow a function's bends at any scale."""

import math
from functools import cache

import numpy as np

_legendre = cache(np.polynomial.legendre.leggauss)


def panel_rule(edges: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """`order` nodes and weights between each two neighbours on the last axis, on a new axis."""
    nodes, weights = _legendre(order)
    half = np.diff(edges)[..., None] / 2
    return edges[..., :-1, None] + half * (1 + nodes), half * weights


def normal_rule(edges: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row of edges, a row of nodes and of weights under the standard normal density.

    >>> z, weights = normal_rule(np.linspace(-9, 9, 13)[None], 10)
    >>> round(float(np.sum(weights * z**4)), 9)
    3.0
    """
    z, weights = (part.reshape(len(edges), -1) for part in panel_rule(edges, order))
    return z, weights * np.exp(-z * z / 2) / math.sqrt(math.tau)
