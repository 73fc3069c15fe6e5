"""Short digests that tell whether two runs had the same inputs, or two rows are the same."""

import hashlib

import numpy as np


def fingerprint(*parts: str | np.ndarray) -> str:
    """A digest of strings and arrays that is the same in every process."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            digest.update(f"text {len(part)} {part}".encode(errors="backslashreplace"))
        else:
            digest.update(f"array {part.dtype.str} {part.shape}".encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:32]


def inputs_fingerprint(x: np.ndarray) -> str:
    """Equal inputs have one, whether they came as integers, float32 or float64."""
    if x.dtype.kind in "iu" and np.abs(x).max() > 2**24:
        return fingerprint(x)
    with np.errstate(over="ignore"):
        rounded = x.astype(np.float32)
    in_range = np.isfinite(rounded).all() and (rounded.any() or not x.any())
    return fingerprint(rounded if in_range else x)


def rows_fingerprint(x: np.ndarray) -> str:
    """The same whatever shape each input has, as when one model takes images and another rows."""
    return inputs_fingerprint(x.reshape(len(x), -1))


def first_equal_rows(*arrays: np.ndarray) -> np.ndarray:
    """For each row, the position of the first row equal to it, counting through all the arrays.

    They share a dtype. Rows are told apart by a 64-bit hash, so none is copied.

    >>> first_equal_rows(np.array([[1.0, 0], [2, 0], [1, -0.0]]), np.array([[2.0, 0]])).tolist()
    [0, 1, 0, 1]
    """
    # Adding zero turns -0.0 into 0.0.
    keys = np.fromiter((hash((row + 0).tobytes()) for x in arrays for row in x), np.int64)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first[group]
