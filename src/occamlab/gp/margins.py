"""EP on the m(C - 1) margins f_y - f_c, which the labels ask all to be positive.

A margin's site is a noisy reading of f_c, taken from the row's own output. So with the sites'
variances D_c, which are 0 on a class's own rows, the margins' covariance plus those variances has
the inverse

    blockdiag(E_c) - [E_c P⁻¹ E_c'],    E_c = (K + D_c)⁻¹,    P = Σ E_c,

and a sweep takes 2Cm³ operations, not (Cm)³.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from occamlab.gp.argmax import Argmax
from occamlab.gp.ep import Cavities, EPFit, Patience, Sites, matching_sites, sweeps_from
from occamlab.gp.likelihoods import Threshold

_WEAKEST_SITE = 1e-9  # a cavity lies in the difference from the site's own variance


def margin_covariance(kernel: np.ndarray, labels: Argmax) -> np.ndarray:
    """In full, halved so as to keep the kernel's diagonal."""
    rival, row = np.nonzero(labels.rivals)
    own = labels.labels[row]
    same = (own == own[:, None]).astype(np.int8) + (rival == rival[:, None])
    opposed = (own == rival[:, None]).astype(np.int8) + (rival == own[:, None])
    return kernel[np.ix_(row, row)] * (same - opposed) / 2


def fit_margins(
    kernel: np.ndarray,
    labels: Argmax,
    shared: EPFit,
    on_sweep: Callable[[int], object],
    patience: Patience,
) -> EPFit:
    """It starts from the fit with `shared` variances, unless that is worse than guessing."""
    rivals = labels.rivals
    variance = np.broadcast_to(2 * kernel.diagonal(), rivals.shape)[rivals]
    positive, start = Threshold(np.ones(len(variance)), np.zeros(len(variance))), None
    if shared.converged or shared.log_evidence > -len(kernel) * np.log(labels.classes):
        mean, spread = shared.cavities
        alone = Cavities(labels.gaps(mean)[rivals], (2 * spread * rivals)[rivals])
        start = matching_sites(alone, positive(alone.mean, alone.variance))
    workspace = np.empty((labels.classes, *kernel.shape))

    def cavities(sites: Sites) -> Cavities | None:
        return _cavities(kernel, rivals, sites, workspace)

    return sweeps_from(cavities, variance, positive, start, start, on_sweep, patience)


def _cavities(
    kernel: np.ndarray, rivals: np.ndarray, sites: Sites, workspace: np.ndarray
) -> Cavities | None:
    """Returns None where rounding has swamped the result."""
    precision = np.maximum(sites.precision, _WEAKEST_SITE)
    inverses, log_determinant = [matrix.T for matrix in workspace], 0.0  # as LAPACK lays them out

    def table(margins: np.ndarray) -> np.ndarray:
        values = np.zeros(rivals.shape)
        values[rivals] = margins
        return values

    for inverse, variances in zip(inverses, table(1 / precision), strict=True):
        inverse[:] = kernel.T
        np.fill_diagonal(inverse, kernel.diagonal() + variances)
        if lapack.dpotrf(inverse, lower=True, overwrite_a=True)[1]:
            return None
        log_determinant += 2 * np.log(inverse.diagonal()).sum()
        lapack.dpotri(inverse, lower=True, overwrite_c=True)
    factor, failed = lapack.dpotrf(workspace.sum(axis=0).T, lower=True, overwrite_a=True)
    if failed:
        return None
    log_determinant += 2 * np.log(factor.diagonal()).sum()
    whiten, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    diagonals = np.empty(rivals.shape)
    for inverse, diagonal in zip(inverses, diagonals, strict=True):
        full = np.add(inverse, inverse.T, order="F")
        np.fill_diagonal(full, inverse.diagonal())
        whitened = blas.dtrmm(1.0, whiten, full, lower=True, overwrite_b=True)
        diagonal[:] = inverse.diagonal() - np.einsum("ij,ij->j", whitened, whitened)

    def each_times(vectors: np.ndarray) -> np.ndarray:
        pairs = zip(inverses, vectors, strict=True)
        return np.array([blas.dsymv(1.0, inverse, vector, lower=True) for inverse, vector in pairs])

    def solve(shift: np.ndarray) -> np.ndarray:
        readings = table(shift / precision)
        half = blas.dtrmv(whiten, each_times(readings).sum(axis=0), lower=True)
        return each_times(readings - blas.dtrmv(whiten, half, lower=True, trans=1))

    own, solved = diagonals[rivals], solve(sites.shift)
    if not (own > 0).all() or not ((variance := 1 / own - 1 / precision) > 0).all():
        return None
    mean = sites.shift / precision - solved[rivals] / own
    return Cavities(
        mean,
        variance,
        -float(solved[rivals] @ mean + np.log(own).sum() + log_determinant) / 2,
        float((solved**2 - diagonals).sum()) / 2,
        lambda shift: shift / precision - solve(shift)[rivals] / own,
    )
