"""Boolean functions to learn, as truth tables of 2^n values with x1 most significant."""

from typing import Any

import numpy as np

from occamlab._core.arguments import seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab.counts.boolean.truth_tables import MAX_VARIABLES
from occamlab.counts.space import as_labels

__all__ = ["entropy", "parity", "repeated", "sparse"]


def parity(n: int, k: int | None = None, *, seed: int | None = None) -> np.ndarray:
    """k-parity: the XOR of x1 to xk, or of k random variables if there is a seed. k defaults to n.

    >>> parity(3, 2).tolist()
    [0, 0, 1, 1, 1, 1, 0, 0]
    """
    n = _variables(n)
    k = n if k is None else whole_number("k", k, 0, n)
    order = np.arange(n) if seed is None else _generator(seed).permutation(n)
    chosen = sum(1 << (n - 1 - int(variable)) for variable in order[:k])
    return np.bitwise_count(np.arange(2**n) & chosen) & 1


def entropy(n: int, t: int, *, seed: int = 0) -> np.ndarray:
    """t-entropy: 1 on t inputs chosen uniformly, and 0 on the rest."""
    size = 2 ** _variables(n)
    ones = np.arange(size) < whole_number("t", t, 0, size)
    return _generator(seed).permutation(ones).astype(np.uint8)


def sparse(n: int, k: int, *, seed: int = 0) -> np.ndarray:
    """k-sparse: 2^k uniform bits, repeated. It depends on the last k variables at most."""
    k = whole_number("k", k, 0, _variables(n))
    return repeated(n, _generator(seed).integers(2, size=2**k))


def repeated(n: int, pattern: Any) -> np.ndarray:
    """A pattern of bits, repeated and cut off at 2^n values.

    >>> repeated(3, "011").tolist()
    [0, 1, 1, 0, 1, 1, 0, 1]
    """
    size = 2 ** _variables(n)
    bits = as_labels(pattern)
    if bits.ndim != 1 or bits.max() > 1:
        raise InputError(f'A pattern is a string of bits such as "01001", not {pattern!r}.')
    if len(bits) > size:
        raise InputError(f"The pattern has {len(bits):,} bits, and the table only {size:,}.")
    return np.resize(bits, size)


def _variables(n: Any) -> int:
    return whole_number("n", n, 1, MAX_VARIABLES)


def _generator(seed: Any) -> np.random.Generator:
    return np.random.default_rng(seed_number(seed))
