"""EP for many labellings under one kernel, with a correction for the error that EP leaves.

The labellings sweep together, so all but the factorisations is done for a whole batch at once.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from occamlab.gp.ep import FIRST_STEP, Cavities, Sites, matching_sites, moment_residual, next_step
from occamlab.gp.likelihoods import normal_hazard, one_label

_MAX_SWEEPS = 60
_TOLERANCE = 1e-3  # nats, summed over sites, between the matched and the current marginals
_WEAKEST_SITE = 1e-7  # its precision times the cavity's variance; a cavity loses as many digits
_FAR_TAIL = -30.0  # deviations; beyond it the higher moments of a cut normal cancel


def log_probabilities(correlation: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """EP's ln P(sign f = row) for each row of ±1, and what to add to it. NaN where EP failed."""
    count, m = signs.shape
    values, corrections = np.full((2, count), np.nan)
    correlation = np.asfortranarray(correlation)
    workspace = np.empty((m, m), order="F")
    active, step, last_residual = np.arange(count), np.full(count, FIRST_STEP), None
    precision = np.full(signs.shape, 1 / (math.pi - 2))  # half of what a label would get alone
    sites = Sites(precision, signs * precision * math.sqrt(math.pi / 2))
    for _ in range(_MAX_SWEEPS):
        site_variance, site_mean = 1 / sites.precision, sites.shift / sites.precision
        pivots, diagonal, solved = np.empty((3, *signs.shape))
        inverses = []
        for row in range(len(active)):
            np.copyto(workspace, correlation)
            pivots[row], inverse = _inverse_factor(workspace, site_variance[row])
            diagonal[row] = np.einsum("ij,ij->j", inverse, inverse)
            half = blas.dtrmv(inverse, site_mean[row], lower=True)
            solved[row] = blas.dtrmv(inverse, half, lower=True, trans=1)
            inverses.append(inverse)
        mean, variance = site_mean - solved / diagonal, 1 / diagonal - site_variance
        sound = (variance > 0).all(axis=1)  # rounding can swamp a cavity
        variance[~sound] = 1
        cavities, tilted = Cavities(mean, variance), one_label(signs, mean, variance, 0.0)
        residual = moment_residual(cavities, sites, tilted)
        settled = sound & (np.vecdot(residual, residual) < _TOLERANCE)
        for row in np.flatnonzero(settled).tolist():
            twice = -solved[row] * mean[row] - np.log(diagonal[row] * pivots[row] ** 2)
            values[active[row]] = twice.sum() / 2 + tilted.log_mass[row].sum()
            joint = 1 / variance[row] + sites.precision[row]
            corrections[active[row]] = _pair_correction(
                inverses[row],
                signs[row] * site_variance[row] * np.sqrt(joint),
                signs[row] * mean[row] / np.sqrt(variance[row]),
            )
        if not (left := sound & ~settled).any():
            break
        if last_residual is not None:
            step = next_step(step, last_residual, residual)
        sites = sites.towards(matching_sites(cavities, tilted, _WEAKEST_SITE), step[:, None])
        sites = Sites(sites.precision[left], sites.shift[left])
        active, signs, step, last_residual = active[left], signs[left], step[left], residual[left]
    return values, corrections


def _inverse_factor(matrix: np.ndarray, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pivots and the inverse of the Cholesky factor of matrix + diag(diagonal)."""
    matrix.T.reshape(-1)[:: len(matrix) + 1] += diagonal
    factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed:
        factor[:] = np.nan
    return factor.diagonal().copy(), lapack.dtrtri(factor, lower=True)[0]


def _skew_and_kurtosis(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a standard normal, given that it exceeds -z."""
    z = np.maximum(z, _FAR_TAIL)
    hazard = normal_hazard(z)
    gap = z + hazard
    variance = 1 - hazard * gap
    third = hazard * (gap**2 - variance)
    fourth = hazard * (3 * gap * variance - gap**3 - third)
    return third / variance**1.5, fourth / variance**2


def _pair_correction(inverse: np.ndarray, scale: np.ndarray, z: np.ndarray) -> float:
    """The sum over pairs of skew_i skew_j r³ / 3! + kurtosis_i kurtosis_j r⁴ / 4!.

    r is the pair's correlation under EP. See Opper, Paquet and Winther, *Perturbative corrections
    for approximate inference in Gaussian latent variable models* (2013).
    """
    r = lapack.dlauum(inverse, lower=True)[0]
    np.fill_diagonal(r, 0)
    r *= -scale
    r *= scale[:, None]
    skew, kurtosis = _skew_and_kurtosis(z)
    square = r * r
    return float(skew @ (square * r) @ skew / 6 + kurtosis @ (square * square) @ kurtosis / 24)
