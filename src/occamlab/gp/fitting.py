"""A Gaussian process whose scale and noise are those that the targets make most probable.

The targets are y ~ N(0, s²(K + rI)). For any ridge r the best s² is yᵀ(K + rI)⁻¹y / n, so the
evidence is searched over r alone (Rasmussen and Williams, *Gaussian Processes for Machine
Learning*, 2006, Eq. 5.8).
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from occamlab._core.seeds import generator
from occamlab.gp.matrices import Whitener

_SEARCH_ROWS = 2000  # diagonalising more would take many times as long as the fit itself
_RIDGES = 10 ** np.arange(-13, 1.1, 0.25)  # as shares of the kernel's trace
_WORST_CONDITION = 1e14
_INDIFFERENCE = 0.5  # nats: one standard error
# A handful of rows cannot tell signal from noise, so their ridge is at most a share of K(x, x).
_FEW_ROWS, _RIDGE_OF_FEW = 20, 1e-3


def likeliest_ridges(
    kernel: np.ndarray, targets: np.ndarray, rows: np.ndarray, *, shared: bool, seed: int
) -> np.ndarray:
    """For each column of targets, the largest r that the evidence cannot tell from the best.

    The evidence is that of `rows`, or of a random sample of them.
    """
    ridges = _RIDGES * (kernel.trace() or 1.0)
    if len(rows) < _FEW_ROWS:
        ridges = ridges[_RIDGES * len(kernel) <= _RIDGE_OF_FEW]
    rows = generator(seed).permutation(rows)[:_SEARCH_ROWS]
    values, modes = eigh(kernel[np.ix_(rows, rows)], driver="evd", check_finite=False)
    power = (modes.T @ (targets[rows] / _size(targets))) ** 2
    variances = values.clip(min=0) + ridges[:, None]
    misfit = np.maximum((1 / variances) @ power, np.finfo(float).tiny)
    evidence = -(len(rows) * np.log(misfit) + np.log(variances).sum(axis=1, keepdims=True)) / 2
    if shared:
        evidence[:] = evidence.sum(axis=1, keepdims=True)
    good = evidence >= evidence.max(axis=0) - _INDIFFERENCE
    return np.where(good, ridges[:, None], 0).max(axis=0)


class ScaledFit:
    """Kernel ridge regression on columns of targets, each with its own ridge r and scale s.

    `copies` of the rows only repeat others, and so say nothing about s.

    Attributes:
        weights: (K + rI)⁻¹y.
        scale: s.
        noise: The standard deviation of the noise.
        rank: The least rank of K + rI.
    """

    def __init__(
        self, kernel: np.ndarray, targets: np.ndarray, ridges: np.ndarray, copies: int
    ) -> None:
        self._ridges, self.rank = ridges, len(kernel)
        # One matrix is kept, however many ridges there are: the only factor, or else the kernel.
        self._kept = kernel if np.ptp(ridges) else _whitener(kernel, ridges[0])
        size = _size(targets)
        weights, (scale, noise) = np.empty(targets.shape), np.empty((2, len(ridges)))
        for columns, ridge, whiten in self._factors():
            y = targets[:, columns] / size[columns]
            weights[:, columns] = solved = whiten.solve(y)
            # s is uncertain, so a prediction has Student's distribution, with this wider variance.
            variance = (whiten(y) ** 2).sum(axis=0) / max(min(whiten.rank, len(y) - copies) - 2, 1)
            noise[columns] = ridge * variance
            lost = len(y) - copies - whiten.rank
            if lost > 0:  # what a singular kernel cannot reach is noise
                noise[columns] += ((y - kernel @ solved - ridge * solved) ** 2).sum(axis=0) / lost
            scale[columns], self.rank = variance, min(self.rank, whiten.rank)
        self.weights = weights * size
        self.scale, self.noise = np.sqrt(scale) * size, np.sqrt(noise) * size

    def deviation(self, cross: np.ndarray, own: np.ndarray) -> np.ndarray:
        """That of new targets, noise included, from K(X, x) and each K(x, x)."""
        left = np.empty((len(own), len(self._ridges)))
        for columns, _, whiten in self._factors():
            left[:, columns] = (own - (whiten(cross) ** 2).sum(axis=0))[:, None]
        return np.hypot(self.scale * np.sqrt(left.clip(min=0)), self.noise)

    def _factors(self) -> Iterator[tuple[np.ndarray, float, Whitener]]:
        for ridge in np.unique(self._ridges):
            kept = self._kept
            whiten = kept if isinstance(kept, Whitener) else _whitener(kept, ridge)
            yield self._ridges == ridge, ridge, whiten


def _whitener(kernel: np.ndarray, ridge: float) -> Whitener:
    return Whitener(kernel, ridge, condition=_WORST_CONDITION) if ridge else Whitener(kernel, 0.0)


def _size(targets: np.ndarray) -> np.ndarray:
    """A unit for each column, in which squares neither overflow nor vanish."""
    largest = np.abs(targets).max(axis=0)
    return np.where(largest > 0, largest, 1.0)
