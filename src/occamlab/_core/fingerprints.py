"""Short digests that tell whether two runs had the same inputs."""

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
