"""The one place that chooses a solver."""

import numpy as np
import psutil

from occamlab._core.errors import InputError
from occamlab.gp.matrices import MAX_INPUTS
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.kernels.ridge.base import RidgeFit
from occamlab.kernels.ridge.dense import BATCH, DenseFit
from occamlab.kernels.ridge.features import FeatureFit
from occamlab.kernels.ridge.iterated import IteratedFit

MAX_ROWS = 10**6
_MEMORY = 5 * 10**9
_DENSE_BYTES = 16  # for each entry: the matrix and its factor


def fit_ridge(
    kernel: NetworkKernel,
    x: np.ndarray,
    targets: np.ndarray,
    *,
    shared: bool,
    ridge: float | None = None,
    memory: int | None = None,
) -> RidgeFit:
    """See `RidgeFit`. By default `memory` is 5 GB, or half of a smaller machine's."""
    memory, rows = memory or min(_MEMORY, psutil.virtual_memory().total // 2), len(x)
    why_sampled, fits = kernel.closed_form(x, rows), _DENSE_BYTES * rows**2 <= memory
    solver: type[RidgeFit]
    if not isinstance(why_sampled, str):
        solver = DenseFit if fits and rows <= MAX_INPUTS else IteratedFit
    elif fits and rows <= MAX_INPUTS - BATCH:  # the test inputs must be sampled with them
        solver = DenseFit
    elif kernel.parameterization is None:
        solver = FeatureFit
    else:
        most = min(MAX_INPUTS - BATCH, int((memory / _DENSE_BYTES) ** 0.5))
        raise InputError(
            f"The tangent kernel has no closed form ({why_sampled}), so it takes at most {most:,} "
            f'rows here, not {rows:,}. kernel="nngp" takes more.'
        )
    fit = solver(x, targets, ridge, shared=shared)
    fit.solve(kernel, memory)
    return fit
