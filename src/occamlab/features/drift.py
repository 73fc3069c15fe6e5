"""How far a layer's kernel has turned from where it was."""

import numpy as np

ROWS = 500


def _unit_kernel(features: np.ndarray) -> np.ndarray | None:
    """The centred kernel of the first `ROWS` examples, at norm 1; None if they are all alike."""
    rows = features[:ROWS].astype(np.float64)
    rows = rows - rows[0]  # so that equal rows give exactly 0
    rows -= rows.mean(axis=0)
    if not rows.any():
        return None
    rows /= np.abs(rows).max()
    kernel = rows @ rows.T
    return kernel / np.linalg.norm(kernel)


def kernel_drift(before: np.ndarray, after: np.ndarray) -> float | None:
    """1 - CKA between two sets of features of the same examples (Kornblith et al., 2019).

    >>> kernel_drift(np.eye(3), 2 * np.eye(3) + 1)
    0.0
    """
    first, second = _unit_kernel(before), _unit_kernel(after)
    if first is None or second is None:
        return None
    return float(np.square(first - second).sum() / 2)  # which keeps a tiny drift accurate
