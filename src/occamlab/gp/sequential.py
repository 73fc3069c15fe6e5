"""Kernel regression on every prefix of the rows, from one Cholesky factor.

With K + noise I = L Lᵀ and W = L⁻¹, the leading blocks of L and W are those of each prefix. So W y
gives each row's residual from the rows before it, and WᵀW the leave-one-out residuals (Rasmussen
and Williams, *Gaussian Processes for Machine Learning*, 2006, Eq. 5.12).
"""

import numpy as np
from scipy.linalg import cholesky, lapack, solve


class SequentialFit:
    """`targets` has a column for each output. Rows of one of `groups` are left out together.

    >>> fit = SequentialFit(np.ones((3, 3)), np.array([[2.0], [4.0], [9.0]]), 1e-9)  # a mean
    >>> fit.from_earlier_rows().round(3).ravel(), fit.left_out().round(3).ravel()
    (array([0., 2., 3.]), array([6.5, 5.5, 3. ]))
    """

    def __init__(
        self,
        kernel: np.ndarray,
        targets: np.ndarray,
        noise: float,
        groups: np.ndarray | None = None,
    ) -> None:
        noisy = np.array(kernel, np.float64).T  # in Fortran's order, so that it is never copied
        noisy[np.diag_indices(len(noisy))] += noise
        lower = cholesky(noisy, lower=True, overwrite_a=True, check_finite=False)
        self._inverse = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
        self._targets, self._whitened = targets, self._inverse @ targets
        self._groups = np.arange(len(targets)) if groups is None else groups

    def weights(self, rows: int | None = None) -> np.ndarray:
        """(K + noise I)⁻¹ y on the first `rows`, by default all."""
        return self._inverse[:rows, :rows].T @ self._whitened[:rows]

    def from_earlier_rows(self) -> np.ndarray:
        """Each row's prediction from those before it, whatever their groups."""
        return self._targets - self._whitened / self._inverse.diagonal()[:, None]

    def left_out(self, rows: int | None = None) -> np.ndarray:
        """For each of the first `rows`, the prediction from those of them outside its group."""
        inverse, weights = self._inverse[:rows, :rows], self.weights(rows)
        residuals = weights / np.einsum("ij,ij->j", inverse, inverse)[:, None]
        for members in shared_groups(self._groups[:rows]):
            columns = inverse[:, members]
            residuals[members] = solve(columns.T @ columns, weights[members], assume_a="pos")
        return self._targets[:rows] - residuals


def shared_groups(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each group that has more than one."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(sizes[group] > 1)
    rows = rows[np.argsort(group[rows], kind="stable")]
    return np.split(rows, np.cumsum(sizes[sizes > 1]))[:-1]
