"""Likelihoods of labels, each multiplied by a Gaussian and summarised by its moments."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr

from occamlab._core.quadrature import panel_rule

_NEGLIGIBLE = 36.0  # nats below the peak of a density


class Tilted(NamedTuple):
    """A Gaussian times a likelihood: ln of its mass, and its mean and variance."""

    log_mass: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class Threshold:
    """Each label is `output + e > 0`, for an independent e ~ N(0, noise).

    An output may carry several labels. They form one factor, because EP treats repeated factors as
    fresh information. Without noise, the labels of one output must agree.
    """

    positives: np.ndarray
    negatives: np.ndarray
    noise: float = 0.0

    def __call__(self, mean: np.ndarray, variance: np.ndarray) -> Tilted:
        tilted = one_label(np.where(self.positives > 0, 1.0, -1.0), mean, variance, self.noise)
        several = self.positives + self.negatives > 1
        if self.noise and several.any():
            integrals = _several_labels(
                self.positives[several, None],
                self.negatives[several, None],
                mean[several, None],
                variance[several, None],
                self.noise,
            )
            for moment, integral in zip(tilted, integrals, strict=True):
                moment[several] = integral
        return tilted


@dataclass(frozen=True)
class Flipped:
    """Each label is `output > 0`, flipped independently with probability `flip`."""

    positives: np.ndarray
    negatives: np.ndarray
    flip: float

    def __call__(self, mean: np.ndarray, variance: np.ndarray) -> Tilted:
        # The likelihood is constant on each side of 0, so the result mixes two truncated normals.
        above, below = (one_label(np.array(sign), mean, variance, 0.0) for sign in (1.0, -1.0))
        right, wrong = math.log1p(-self.flip), math.log(self.flip)
        log_above = above.log_mass + self.positives * right + self.negatives * wrong
        log_below = below.log_mass + self.positives * wrong + self.negatives * right
        log_mass = np.logaddexp(log_above, log_below)
        up, down = np.exp(log_above - log_mass), np.exp(log_below - log_mass)
        within = up * above.variance + down * below.variance
        between = up * down * (above.mean - below.mean) ** 2
        # This likelihood is not log-concave, and can widen a Gaussian. Sites of negative precision
        # would match that, but EP then often has no proper fixed point: match the mean alone.
        spread = np.minimum(within + between, variance)
        return Tilted(log_mass, up * above.mean + down * below.mean, spread)


def normal_hazard(z: np.ndarray) -> np.ndarray:
    """The mean of a standard normal, given that it exceeds -z."""
    return math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2))


def one_label(sign: np.ndarray, mean: np.ndarray, variance: np.ndarray, noise: float) -> Tilted:
    total = variance + noise
    z = sign * mean / np.sqrt(total)
    hazard = normal_hazard(z)
    # The variance of a truncated normal cancels in the far tail, where a series takes over.
    tail = 1 / np.minimum(z, -50) ** 2
    kept = np.where(z < -50, tail * (1 - 6 * tail + 50 * tail**2), 1 - hazard * (z + hazard))
    return Tilted(
        log_ndtr(z),
        mean + sign * hazard * variance / np.sqrt(total),
        variance * (noise + kept * variance) / total,
    )


def _several_labels(
    positives: np.ndarray,
    negatives: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    noise: float,
) -> Tilted:
    """By quadrature. The arguments are columns."""
    blur, deviation = math.sqrt(noise), np.sqrt(variance)

    def log_density(f: np.ndarray) -> np.ndarray:
        likelihood = positives * log_ndtr(f / blur) + negatives * log_ndtr(-f / blur)
        return likelihood - (f - mean) ** 2 / (2 * variance) - np.log(2 * np.pi * variance) / 2

    # The density is log-concave, so a coarse grid can zoom in on where its mass lies.
    low = np.minimum(mean, -6 * blur) - 9 * deviation
    high = np.maximum(mean, 6 * blur) + 9 * deviation
    steps = np.linspace(0, 1, 17)
    for _ in range(30):
        grid = low + (high - low) * steps
        height = log_density(grid)
        matters = height > height.max(axis=1, keepdims=True) - _NEGLIGIBLE
        step = (high - low) * steps[1]
        low = np.where(matters, grid, np.inf).min(axis=1, keepdims=True) - step
        high = np.where(matters, grid, -np.inf).max(axis=1, keepdims=True) + step
        if matters.sum(axis=1).min() >= 8:
            break

    # The likelihood's edge may be far sharper than the Gaussian, so it gets panels of its own.
    edge = np.clip(blur * np.array([-8, -4, -2, 0, 2, 4, 8]), low, high)
    knots = np.sort(np.hstack([low + (high - low) * steps[::2], edge]), axis=1)
    f, weight = (part.reshape(len(knots), -1) for part in panel_rule(knots, 12))
    height = log_density(f)
    peak = height.max(axis=1)
    weight *= np.exp(height - peak[:, None])
    mass = weight.sum(axis=1)
    centre = (weight * f).sum(axis=1) / mass
    spread = (weight * (f - centre[:, None]) ** 2).sum(axis=1) / mass
    return Tilted(peak + np.log(mass), centre, spread)
