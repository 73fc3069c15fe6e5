"""EP for the largest of C independent outputs, with one factorisation for all the classes.

Only the C - 1 contrasts between a row's outputs matter. Here they have a mean each, but share one
variance. Given the winner's output t the rivals are independent, which leaves one integral a row:

    P(y wins) = ∫ φ(t) ∏ Φ(t + gap_c) dt,    gap_c = (mean_y - mean_c) / deviation, for c ≠ y.

A label in truth narrows some contrasts more than others. To second order that adds

    Σ ρ_ij² tr(A_i A_j) / 4,    over rows i ≠ j,

to ln P, where ρ is the posterior's correlation, and I + A_i the covariance that row i asks for,
in units of the shared variance.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import helmert, lapack
from scipy.special import log_ndtr, roots_hermitenorm

from occamlab.gp.ep import EPFit
from occamlab.gp.likelihoods import Tilted

_NODES, _WEIGHTS = roots_hermitenorm(9)
_LOG_ROOT_TAU = math.log(2 * math.pi) / 2
_WIDEST_GAP = 1e3  # deviations; past it the hazard is lost in rounding


class _Winning(NamedTuple):
    """Unit normals given the winner. Each has a mean `move`, and `slope` per deviation of t.

    All but `log_mass` are (classes, rows). Their covariance is diag(rest) + slope slopeᵀ.
    """

    log_mass: np.ndarray
    move: np.ndarray
    slope: np.ndarray
    rest: np.ndarray

    @property
    def shared_variance(self) -> np.ndarray:
        return self.rest.mean(axis=0) + self.slope.var(axis=0, ddof=1)


@dataclass(frozen=True)
class Argmax:
    """Each label is the class whose output is largest. Means are orthonormal contrasts."""

    labels: np.ndarray
    classes: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.classes - 1, len(self.labels)

    @property
    def rivals(self) -> np.ndarray:
        """(classes, rows): whether a class is not the row's own."""
        return np.arange(self.classes)[:, None] != self.labels

    def take(self, rows: slice | np.ndarray) -> Self:
        return replace(self, labels=self.labels[rows])

    def gaps(self, mean: np.ndarray) -> np.ndarray:
        """(classes, rows): by how much the row's own class leads each."""
        outputs = helmert(self.classes).T @ mean
        return outputs[self.labels, np.arange(len(self.labels))] - outputs

    def __call__(self, mean: np.ndarray, variance: np.ndarray) -> Tilted:
        winning = self._winning(mean, variance)
        moved = mean + helmert(self.classes) @ winning.move * np.sqrt(variance)
        return Tilted(winning.log_mass, moved, winning.shared_variance * variance)

    def correction(self, kernel: np.ndarray, fit: EPFit) -> float:
        """What sharing the variances leaves out of a converged fit's ln P."""
        winning = self._winning(*fit.cavities)
        shared = winning.shared_variance
        # A_i is diag(a_i) + w_i w_iᵀ, less its part along the sum of the outputs.
        a = winning.rest / shared - 1
        w = (winning.slope - winning.slope.mean(axis=0)) / np.sqrt(shared)
        squares = _posterior_correlations(kernel, fit) ** 2
        linear = ((1 - 2 / self.classes) * a + 2 * w**2) @ squares
        total = np.vdot(linear, a) + a.mean(axis=0) @ squares @ a.mean(axis=0)
        return float(total + np.vdot(squares, (w.T @ w) ** 2)) / 4

    def _winning(self, mean: np.ndarray, variance: np.ndarray) -> _Winning:
        """By Gauss-Hermite quadrature around the peak of the integrand, which is log-concave."""
        rivals = self.rivals
        gaps = np.clip(self.gaps(mean) / np.sqrt(variance), -_WIDEST_GAP, _WIDEST_GAP)
        gaps[~rivals] = 2 * _WIDEST_GAP  # the winner is not cut off
        # Newton's steps rise to the peak from below, here from where the strongest rival puts it.
        peak = np.maximum(-gaps.min(axis=0) / 2, 0)
        for _ in range(2 + round(math.log(self.classes))):
            _, hazard, narrowing = _beaten(peak, gaps)
            curvature = 1 + narrowing.sum(axis=0)
            peak = peak + (hazard.sum(axis=0) - peak) / curvature
        width = curvature**-0.5
        log_top = _beaten(peak, gaps)[0]
        mass, (move, slope, square) = np.zeros(len(peak)), np.zeros((3, *gaps.shape))
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            log_height, hazard, narrowing = _beaten(peak + width * node, gaps)
            share = weight * np.exp(log_height - log_top + node**2 / 2)
            offset = np.where(rivals, -hazard, peak + width * node)
            mass += share
            move += share * offset
            slope += share * node * offset
            square += share * (offset**2 + rivals - narrowing)
        move, slope, square = move / mass, slope / mass, square / mass
        own = self.labels, np.arange(len(peak))
        spread = np.maximum(square - move**2, np.finfo(float).eps)
        slope = (slope * width - move * (move[own] - peak)) / np.sqrt(spread[own])
        log_mass = np.log(mass * width) + log_top - _LOG_ROOT_TAU
        return _Winning(log_mass, move, slope, np.maximum(spread - slope**2, 0))


def _beaten(t: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """ln of the integrand at t; and how far each rival's mean and variance fall, if it loses."""
    z = t + gaps
    log_below = log_ndtr(z)
    hazard = np.exp(np.maximum(-(z**2) / 2 - log_below - _LOG_ROOT_TAU, -100))
    return log_below.sum(axis=0) - t**2 / 2, hazard, np.clip(hazard * (z + hazard), 0, 1)


def _posterior_correlations(kernel: np.ndarray, fit: EPFit) -> np.ndarray:
    """Negated, and with 0 on the diagonal: from (I + S K S)⁻¹, for site precisions S²."""
    root = np.sqrt(fit.sites.precision)
    matrix = kernel * root * root[:, None]
    matrix[np.diag_indices(len(root))] += 1
    factor, _ = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    inverse, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
    np.fill_diagonal(inverse, 0)
    scale = np.sqrt(1 / fit.cavities[1] + fit.sites.precision) / root
    return (inverse + inverse.T) * scale * scale[:, None]
