"""A dictionary of inputs as one array, so that everything else can treat its rows as any others."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from occamlab._core.arguments import check_values, numeric_array
from occamlab._core.errors import InputError
from occamlab._core.messages import quoted

_KINDS = {"b": "boolean", "i": "integer", "u": "integer", "f": "real"}


@dataclass(frozen=True)
class Entry:
    """One key of the dictionary, with the shape of one input's value."""

    key: str
    shape: tuple[int, ...]
    kind: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{quoted(self.key)} ({self.kind}, shape {self.shape})"


Layout = tuple[Entry, ...]


def pack(x: Mapping[Any, Any], name: str = "x") -> tuple[np.ndarray, Layout]:
    """The entries side by side in order of key: int64, or float64 if any is real.

    >>> pack({"mask": [[True, False]], "ids": [[7, 0]]})[0]
    array([[7, 0, 1, 0]])
    """
    if not x or not all(isinstance(key, str) for key in x):
        raise InputError(f"{name} must have at least one entry, and strings for keys.")
    if "labels" in x:
        raise InputError(f"{name} has an entry 'labels'. Remove it: labels are not inputs.")
    arrays = {key: _entry(f"{name}[{key!r}]", x[key]) for key in sorted(x)}
    rows = {key: len(array) for key, array in arrays.items()}
    if len(set(rows.values())) > 1:
        raise InputError(f"The entries of {name} must have one row for each input, not {rows}.")
    check_values(name, sum(array.size for array in arrays.values()))
    layout = tuple(Entry(key, a.shape[1:], _KINDS[a.dtype.kind]) for key, a in arrays.items())
    real = any(entry.kind == "real" for entry in layout)
    most = 2**53 if real else 2**63 - 1
    for key, array in arrays.items():
        if array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) > most:
            raise InputError(f"{name}[{key!r}] holds integers past the limit of {most:,}.")
    flat = [array.reshape(len(array), -1) for array in arrays.values()]
    return np.hstack(flat, dtype=np.float64 if real else np.int64, casting="unsafe"), layout


def require_same_layout(first: Layout, second: Layout, names: tuple[str, str]) -> None:
    if first != second:
        one, other = (", ".join(map(str, each)) or "no dictionary" for each in (first, second))
        raise InputError(
            f"{names[0]} has {one}, but {names[1]} has {other}. They need the same entries, "
            "padded to the same length."
        )


def _entry(name: str, value: Any) -> np.ndarray:
    check_values(name, math.prod(getattr(value, "shape", ())))
    if isinstance(value, list) and len({len(row) for row in value if isinstance(row, list)}) > 1:
        raise InputError(f"The rows of {name} differ in length. Tokenise with padding=True.")
    array = numeric_array(name, value)
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} must have a row for each input, but its shape is {array.shape}.")
    return array
