"""An unbiased estimate of the probability that a Gaussian vector is positive.

The outputs are drawn one at a time, each from its distribution given the earlier ones, cut off at
zero and *tilted* towards values that suit the later ones. Weights undo the tilt, so any tilt gives
an unbiased estimate. Botev (*The normal law under linear restrictions*, 2017) tilts the means.
Here the tilt comes from EP's sites, which narrow the distribution too, and particles are resampled
when their weights spread: twisted sequential Monte Carlo (Lindsten, Helske and Vihola, *Graphical
model inference: sequential Monte Carlo meets deterministic approximations*, 2018).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack, solve_triangular
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from occamlab._core.seeds import generator
from occamlab.counts.running.progress import progress
from occamlab.gp.ep import expectation_propagation
from occamlab.gp.likelihoods import Threshold

REPEATS = 32
_TARGET_STDERR = 0.02  # nats
_FEWEST_PARTICLES, _MOST_PARTICLES, _MOST_VALUES = 64, 4096, 2**20  # in one repeat
_BATCH_VALUES = 2**22
_BLOCK = 16  # outputs between chances to resample
# The posterior's tails are wider than EP's, and a tilt that is too narrow gives rare huge weights.
# So it takes a share of the sites' precision: least where P is large, as the tails then weigh most.
_LEAST_SHARE, _MOST_SHARE, _SHARE_PER_NAT = 0.15, 0.65, 0.025


class Orthant(NamedTuple):
    """ln of a mean over `REPEATS` independent repeats, of which `effective` carry the weight."""

    value: float
    stderr: float
    particles: int
    effective: float


class _Tilt(NamedTuple):
    """The prior times the sites: exp(log_mass) N(mean, factor factorᵀ), in the order of drawing."""

    mean: np.ndarray
    factor: np.ndarray
    precision: np.ndarray
    slope: np.ndarray  # a site is exp(slope * d - precision * d² / 2), at d = f - mean
    log_mass: float


def log_orthant(covariance: np.ndarray, seed: int, particles: int | None = None) -> Orthant:
    """ln P(f > 0) for f ~ N(0, covariance), which must be positive definite."""
    tilt = _fit_tilt(covariance)
    rng = generator(seed)
    if particles:
        return _estimate(tilt, particles, rng)
    # A pilot sets the size and is thrown away: stopping on a small error would bias the result.
    pilot = _estimate(tilt, _FEWEST_PARTICLES, rng)
    wanted = _FEWEST_PARTICLES * (pilot.stderr / _TARGET_STDERR) ** 2
    most = min(_MOST_PARTICLES, _MOST_VALUES // len(covariance))
    return _estimate(tilt, int(min(max(wanted, 2 * _FEWEST_PARTICLES), most)), rng)


def _fit_tilt(covariance: np.ndarray) -> _Tilt:
    m = len(covariance)
    fit = expectation_propagation(covariance, Threshold(np.ones(m), np.zeros(m)))
    sites, share = fit.sites, np.clip(-_SHARE_PER_NAT * fit.log_evidence, _LEAST_SHARE, _MOST_SHARE)
    root = cholesky(covariance, lower=True, check_finite=False)
    whitened = _whitened_precision(root, sites.precision)
    lower = cholesky(whitened, lower=True, overwrite_a=True, check_finite=False)
    mean = root @ cho_solve((lower, True), root.T @ sites.shift, check_finite=False)

    # Outputs whose sites bind hardest go first, while there is most freedom to satisfy them.
    spread = solve_triangular(lower, root.T * np.sqrt(sites.precision), lower=True)
    order = lapack.dpstrf(blas.dsyrk(1.0, spread, trans=1, lower=True), lower=True)[1] - 1
    del whitened, lower, spread
    slope = (sites.shift - sites.precision * mean)[order]
    mean, precision = mean[order], share * sites.precision[order]

    root = cholesky(covariance[np.ix_(order, order)], lower=True, check_finite=False)
    # Factorising in reverse gives `upper upperᵀ`, which keeps the product below triangular.
    reverse = _whitened_precision(root, precision).T[::-1, ::-1]
    upper = cholesky(reverse, lower=True, check_finite=False)[::-1, ::-1]
    factor = solve_triangular(upper, root.T, check_finite=False).T
    # But for rounding the tilted mean is EP's. Solving for it again keeps the weights exact.
    shift = slope + precision * mean
    pull = factor.T @ shift
    mean = factor @ pull
    slope = shift - precision * mean
    at_mean = shift @ mean - precision @ mean**2 / 2
    log_mass = pull @ pull / 2 - at_mean - np.log(upper.diagonal()).sum()
    return _Tilt(mean, np.ascontiguousarray(factor), precision, slope, float(log_mass))


def _whitened_precision(root: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The lower triangle of I + rootᵀ diag(precision) root."""
    matrix = blas.dsyrk(1.0, root.T * np.sqrt(precision), lower=True)
    matrix[np.diag_indices(len(root))] += 1
    return matrix


def _estimate(tilt: _Tilt, particles: int, rng: np.random.Generator) -> Orthant:
    together = max(1, _BATCH_VALUES // (particles * len(tilt.mean)))
    logs: list[float] = []
    with progress("Evidence (tilted repeats)", REPEATS) as advance:
        while (repeats := min(together, REPEATS - len(logs))) > 0:
            logs.extend(_run(tilt, repeats, particles, rng))
            advance(repeats)
    value = float(logsumexp(logs)) - math.log(REPEATS)
    ratios = np.exp(np.array(logs) - value)
    stderr = float(ratios.std(ddof=1)) / math.sqrt(REPEATS)
    return Orthant(value, stderr, particles, REPEATS / float(np.mean(ratios**2)))


def _run(tilt: _Tilt, repeats: int, particles: int, rng: np.random.Generator) -> np.ndarray:
    """ln of each repeat's estimate. A particle is the z with f = mean + factor z."""
    m = len(tilt.mean)
    z = np.empty((m, repeats * particles))
    log_weights = np.zeros((repeats, particles))
    for first in range(0, m, _BLOCK):
        _resample(z[:first], log_weights, rng)
        earlier = tilt.factor[first : first + _BLOCK, :first] @ z[:first]
        for i, offset in enumerate(earlier, first):
            offset += tilt.factor[i, first:i] @ z[first:i]
            z[i], log_mass = _draw_output(tilt, i, offset, rng)
            log_weights += log_mass.reshape(repeats, particles)
    return logsumexp(log_weights, axis=1) - math.log(particles) + tilt.log_mass


def _draw_output(
    tilt: _Tilt, i: int, offset: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Swap output i's site for its true factor. Returns draws of z[i], and ln of their weights."""
    scale, precision = tilt.factor[i, i], tilt.precision[i]
    deviation = max(1 - precision * scale**2, 1e-12) ** -0.5
    centre = (precision * offset - tilt.slope[i]) * (scale * deviation)  # in units of `deviation`
    log_above = log_ndtr(centre + (tilt.mean[i] + offset) / (scale * deviation))
    log_site = (tilt.slope[i] - precision / 2 * offset) * offset
    tail = ndtri_exp(log_above - rng.standard_exponential(len(offset)))
    return deviation * (centre - tail), log_above + centre**2 / 2 - log_site + math.log(deviation)


def _resample(z: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator) -> None:
    """Systematic resampling, in place, of each repeat whose effective size has halved."""
    particles = log_weights.shape[1]
    peaks = log_weights.max(axis=1)
    weights = np.exp(log_weights - peaks[:, None])
    totals = weights.sum(axis=1)
    for repeat in np.flatnonzero(totals**2 < particles / 2 * (weights**2).sum(axis=1)):
        share = totals[repeat] / particles
        points = (np.arange(particles) + rng.random()) * share
        parents = np.searchsorted(weights[repeat].cumsum()[:-1], points, side="right")
        own = z[:, repeat * particles : (repeat + 1) * particles]
        own[:] = own[:, parents]
        log_weights[repeat] = peaks[repeat] + math.log(share)
