"""The order in which the inputs of a hypercube make a truth table."""

import numpy as np

LARGEST_WHOLE_CUBE = 256
TRUTH_ORDER = "Inputs are in the order of a truth table, with the first feature most significant."


def truth_order(x: np.ndarray) -> np.ndarray:
    return np.lexsort(x.reshape(len(x), -1).T[::-1])
