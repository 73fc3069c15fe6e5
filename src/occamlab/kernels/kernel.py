"""A kernel matrix that travels with its error and the way it was obtained."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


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
