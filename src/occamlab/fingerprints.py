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
