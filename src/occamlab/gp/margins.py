"""EP on the m(C - 1) margins f_y - f_c, which the labels ask all to be positive.

A margin's site is a noisy reading of f_c, taken from the row's own output. So with the sites'
variances D_c, which are 0 on a class's own rows, the margins' covariance plus those variances has
the inverse

    blockdiag(E_c) - [E_c P⁻¹ E_c'],    E_c = (K + D_c)⁻¹,    P = Σ E_c,

and a sweep takes 2Cm³ operations, not (Cm)³.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import blas, lapack

from occamlab.gp.argmax import Argmax
from occamlab.gp.ep import Cavities, EPFit, Patience, Sites, sweeps_from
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
    """EP misjudges the margins of one row, as they are so correlated, and that error is taken off.

    It is measured under the cavities of the fit with `shared` variances, where the row's exact mass
    is known. That gives the starting sites too, unless the shared fit is worse than guessing.
    """
    rivals = labels.rivals
    variance = np.broadcast_to(2 * kernel.diagonal(), rivals.shape)[rivals]
    positive = Threshold(np.ones(len(variance)), np.zeros(len(variance)))
    start, shortfall = None, 0.0
    if shared.converged or shared.log_evidence > -len(kernel) * np.log(labels.classes):
        mean, spread = shared.cavities
        alone = _rows_alone(labels.gaps(mean) / np.sqrt(spread), rivals, positive, patience)
        deviation = (np.sqrt(spread) * rivals)[rivals]
        start = Sites(alone.sites.precision / deviation**2, alone.sites.shift / deviation)
        if shared.converged and alone.converged:
            shortfall = float(labels(mean, spread).log_mass.sum()) - alone.log_evidence
    workspace = np.empty((labels.classes, *kernel.shape))

    def cavities(sites: Sites) -> Cavities | None:
        return _cavities(kernel, rivals, sites, workspace)

    fit = sweeps_from(cavities, variance, positive, start, start, on_sweep, patience)
    return replace(fit, log_evidence=fit.log_evidence + shortfall)


def _rows_alone(
    gaps: np.ndarray, rivals: np.ndarray, positive: Threshold, patience: Patience
) -> EPFit:
    """EP on the margins gap_c + t - e_c of independent rows, for unit normals t and e_c."""

    def cavities(sites: Sites) -> Cavities:
        precision, shift = (_table(rivals, each) for each in sites)
        # What each site says of t, and then what all the others do.
        weight, pull = precision / (1 + precision), (shift - precision * gaps) / (1 + precision)
        total = 1 + weight.sum(axis=0)
        others = total - weight
        t = (pull.sum(axis=0) - pull) / others
        terms = t * (pull - weight * t) * others / total + np.log(others / total)
        log_normalizer = -float(terms.sum() + np.log(total).sum()) / 2
        return Cavities((gaps + t)[rivals], (1 + 1 / others)[rivals], log_normalizer)

    start = Sites(np.zeros(positive.shape), np.zeros(positive.shape))
    return sweeps_from(cavities, start.shift, positive, start, None, lambda _: None, patience)


def _table(rivals: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """(classes, rows), with 0 for a row's own class."""
    values = np.zeros(rivals.shape)
    values[rivals] = margins
    return values


def _cavities(
    kernel: np.ndarray, rivals: np.ndarray, sites: Sites, workspace: np.ndarray
) -> Cavities | None:
    """Returns None where rounding has swamped the result."""
    precision = np.maximum(sites.precision, _WEAKEST_SITE)
    inverses, log_determinant = [matrix.T for matrix in workspace], 0.0  # as LAPACK lays them out

    for inverse, variances in zip(inverses, _table(rivals, 1 / precision), strict=True):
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
        readings = _table(rivals, shift / precision)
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
