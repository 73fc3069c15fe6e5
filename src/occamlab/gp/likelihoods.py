"""Likelihoods of labels, each multiplied by a Gaussian and summarised by its moments."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.special import erfcx, log_ndtr

from occamlab.zipf.staircase import noisy_signs


class Tilted(NamedTuple):
    """A Gaussian times a likelihood: ln of its mass, and its mean and variance."""

    log_mass: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class Likelihood(Protocol):
    """A factor for each of m rows. Means have its `shape`: (m,), or (d, m) for d independent
    outputs, which share their variances, of shape (m,).
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def take(self, rows: slice) -> Self: ...

    def __call__(self, mean: np.ndarray, variance: np.ndarray) -> Tilted: ...


@dataclass(frozen=True)
class Threshold:
    """Each label is `output + e > 0`, for an independent e ~ N(0, noise); or else it is
    `output > 0`, flipped independently with probability `flip`.

    An output may carry several labels. They form one factor, because EP treats repeated factors as
    fresh information. Without noise or flips, the labels of one output must agree.
    """

    positives: np.ndarray
    negatives: np.ndarray
    noise: float = 0.0
    flip: float = 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.positives.shape

    def take(self, rows: slice) -> Self:
        return replace(self, positives=self.positives[rows], negatives=self.negatives[rows])

    def __call__(self, mean: np.ndarray, variance: np.ndarray) -> Tilted:
        if self.flip:
            return self._flipped(mean, variance)
        tilted = one_label(np.where(self.positives > 0, 1.0, -1.0), mean, variance, self.noise)
        several = self.positives + self.negatives > 1
        if self.noise and several.any():
            counts = np.stack([self.positives, self.negatives])[:, several]
            integrals = noisy_signs(counts, mean[several], variance[several], self.noise)
            for moment, integral in zip(tilted, integrals, strict=True):
                moment[several] = integral
        return tilted

    def _flipped(self, mean: np.ndarray, variance: np.ndarray) -> Tilted:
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
