"""What every solver is given, and what it must find."""

from abc import ABC, abstractmethod

import numpy as np

from occamlab._core.estimate import Estimate
from occamlab.data.copies import copy_groups
from occamlab.gp.fitting import units
from occamlab.kernels.network_kernel import NetworkKernel


class RidgeFit(ABC):
    """Each column of targets is an offset plus N(0, s²(K + c + rI)).

    With no `ridge` the offset is the mean, the constant c stands for its error, and the evidence
    chooses r, which the columns may have to share. Otherwise r is `ridge` times the mean of
    K(x, x), and there is neither. A fit keeps no kernel, whose model and executor may not pickle.

    Attributes:
        ridges, scale, noise: For each column r, s and the standard deviation of the noise.
        residual: The largest |y - (K + c + rI) weights| / |y| of any column.
        log_evidence: ln of the targets' density, or None where it has no finite value.
        warning: Why the fit should not be trusted as it stands, or None.
    """

    method: str
    ridges: np.ndarray
    scale: np.ndarray
    noise: np.ndarray
    residual: float
    log_evidence: Estimate | None
    warning: str | None = None

    def __init__(
        self, x: np.ndarray, targets: np.ndarray, ridge: float | None, *, shared: bool
    ) -> None:
        self.x, self._ridge, self._shared = x, ridge, shared
        # A row that was recorded twice would pass for proof that there is no noise.
        first = copy_groups(x)
        self._copied = (first != np.arange(len(x))) & (targets == targets[first]).all(axis=1)
        self._offset = targets.mean(axis=0) if ridge is None else np.zeros(targets.shape[1])
        self._targets = targets - self._offset
        self._units = units(self._targets)

    @abstractmethod
    def solve(self, kernel: NetworkKernel, memory: int) -> None:
        """Set the attributes."""

    @abstractmethod
    def predict(
        self, kernel: NetworkKernel, x: np.ndarray, spread: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean, and a new target's deviation if `spread`, or else nothing."""


def worst_share(misses: np.ndarray, targets: np.ndarray) -> float:
    """The largest ratio of a column's root mean squares. A column of zeros is never missed."""
    missed, whole = (np.sqrt(np.mean(each**2, axis=0)) for each in (misses, targets))
    return float(np.max(missed / np.where(whole > 0, whole, 1)))
