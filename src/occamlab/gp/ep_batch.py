"""EP for many labellings under one kernel, with a correction for the error that EP leaves.

The labellings sweep together, so all but the factorisations is done for a whole batch at once.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import log_ndtr

from occamlab.gp.ep import FIRST_STEP, adapted_step
from occamlab.gp.likelihoods import normal_hazard

_MAX_SWEEPS = 60
_TOLERANCE = 1e-3  # nats, summed over sites, between the matched and the current marginals
_WEAKEST_SITE = 1e-7  # its precision times the cavity's variance; a cavity loses as many digits
_FAR_TAIL = -30.0  # deviations; beyond it the higher moments of a cut normal cancel


class _Cut(NamedTuple):
    """A standard normal, given that it exceeds -z: its first four cumulants."""

    mean: np.ndarray
    variance: np.ndarray
    third: np.ndarray
    fourth: np.ndarray


def log_probabilities(correlation: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """EP's ln P(sign f = row) for each row of ±1, and what to add to it. NaN where EP failed."""
    count, m = signs.shape
    values, corrections = np.full((2, count), np.nan)
    correlation = np.asfortranarray(correlation)
    workspace = np.empty((m, m), order="F")
    active = np.arange(count)
    precision, shift = _first_sites(signs)
    step, last_residual = np.full((count, 1), FIRST_STEP), None
    for _ in range(_MAX_SWEEPS):
        site_variance, site_mean = 1 / precision, shift / precision
        pivots, diagonal, solved = (np.empty(precision.shape) for _ in range(3))
        inverses = []
        for row in range(len(active)):
            np.copyto(workspace, correlation)
            pivots[row], inverse = _inverse_factor(workspace, site_variance[row])
            diagonal[row] = np.einsum("ij,ij->j", inverse, inverse)
            half = blas.dtrmv(inverse, site_mean[row], lower=True)
            solved[row] = blas.dtrmv(inverse, half, lower=True, trans=1)
            inverses.append(inverse)
        variance = 1 / diagonal - site_variance
        sound = (variance > 0).all(axis=1)  # rounding can swamp a cavity
        variance[~sound] = 1
        mean, deviation = site_mean - solved / diagonal, np.sqrt(variance)
        z = signs * mean / deviation
        cut = _cut(z)
        matched_mean = mean + signs * deviation * cut.mean
        joint = 1 / variance + precision
        off_centre = (matched_mean - (mean / variance + shift) / joint) * np.sqrt(joint / 2)
        residual = np.hstack([off_centre, np.log(cut.variance * variance * joint) / 2])
        settled = sound & ((residual**2).sum(axis=1) < _TOLERANCE)
        done = settled | ~sound
        for row in np.flatnonzero(settled).tolist():
            twice = solved[row] * (solved[row] / diagonal[row] - site_mean[row])
            twice -= np.log(diagonal[row] * pivots[row] ** 2)
            values[active[row]] = twice.sum() / 2 + log_ndtr(z[row]).sum()
            corrections[active[row]] = _pair_correction(
                inverses[row],
                signs[row] * site_variance[row] * np.sqrt(joint[row]),
                _Cut(*(cumulant[row] for cumulant in cut)),
            )
        if done.all():
            break
        if last_residual is not None:
            remaining = (last_residual * residual).sum(axis=1) / (last_residual**2).sum(axis=1)
            step = adapted_step(step, remaining[:, None])
        target = np.maximum(1 / cut.variance - 1, _WEAKEST_SITE) / variance
        shift += step * (target * matched_mean + (matched_mean - mean) / variance - shift)
        precision += step * (target - precision)
        active, signs, precision, shift, step, last_residual = (
            array[~done] for array in (active, signs, precision, shift, step, residual)
        )
    return values, corrections


def _first_sites(signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half of the site that each label would get if it were alone."""
    precision = np.full(signs.shape, 1 / (math.pi - 2))
    return precision, signs * precision * math.sqrt(math.pi / 2)


def _inverse_factor(matrix: np.ndarray, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pivots and the inverse of the Cholesky factor of matrix + diag(diagonal)."""
    matrix.T.reshape(-1)[:: len(matrix) + 1] += diagonal
    factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed:
        factor[:] = np.nan
    return factor.diagonal().copy(), lapack.dtrtri(factor, lower=True)[0]


def _cut(z: np.ndarray) -> _Cut:
    hazard = normal_hazard(z)
    z = np.maximum(z, _FAR_TAIL)
    near = normal_hazard(z)
    gap = z + near
    variance = 1 - near * gap
    third = near * (gap**2 - variance)
    fourth = near * (3 * gap * variance - gap**3 - third)
    return _Cut(hazard, variance, third, fourth)


def _pair_correction(inverse: np.ndarray, scale: np.ndarray, cut: _Cut) -> float:
    """The sum over pairs of skew_i skew_j r³ / 3! + kurtosis_i kurtosis_j r⁴ / 4!.

    r is the pair's correlation under EP. See Opper, Paquet and Winther, *Perturbative corrections
    for approximate inference in Gaussian latent variable models* (2013).
    """
    r = lapack.dlauum(inverse, lower=True)[0]
    np.fill_diagonal(r, 0)
    r *= -scale
    r *= scale[:, None]
    skew, kurtosis = cut.third / cut.variance**1.5, cut.fourth / cut.variance**2
    square = r * r
    return float(skew @ (square * r) @ skew / 6 + kurtosis @ (square * square) @ kurtosis / 24)
