"""A kernel matrix that travels with its error and the way it was obtained."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab.gp.matrices import MAX_INPUTS
from occamlab.models.reading.probing import input_array

MEMORY = 2**30  # bytes, for the tiles or the gradients in progress


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """A kernel between two lists of inputs. `np.asarray(kernel)` gives the float64 matrix.

    Attributes:
        matrix: That matrix.
        method: How it was obtained.
        stderr: The standard error of each entry, or None for a closed form.

    >>> np.asarray(Kernel(np.eye(2), "white noise")).trace()
    np.float64(2.0)
    """

    matrix: np.ndarray
    method: str
    stderr: np.ndarray | None = None
    _rows: str | None = field(default=None, kw_only=True)  # the inputs' rows_fingerprint
    _features: int | None = field(default=None, kw_only=True)  # behind a sampled NNGP kernel

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Kernel of shape {self.shape}: {self.method}>"


def kernel_inputs(x: Any, x2: Any = None) -> tuple[np.ndarray, np.ndarray | None]:
    """The two lists, checked."""
    rows, columns = _inputs("x", x), None if x2 is None else _inputs("x2", x2)
    if columns is not None and columns.shape[1:] != rows.shape[1:]:
        raise InputError(
            f"An input of x has shape {rows.shape[1:]}, but of x2 {columns.shape[1:]}."
        )
    return rows, columns


def _inputs(name: str, x: Any) -> np.ndarray:
    inputs = input_array(x, name)
    if len(inputs) > MAX_INPUTS:
        raise InputError(f"{name} has {len(inputs):,} inputs, past the limit of {MAX_INPUTS:,}.")
    return inputs
