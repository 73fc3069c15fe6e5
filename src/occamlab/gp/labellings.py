"""Drawing a kernel's labellings with their probabilities, and counting labellings from draws."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, eigh
from threadpoolctl import threadpool_limits

from occamlab._core.seeds import generator
from occamlab.counts.running.progress import progress
from occamlab.gp.ep import expectation_propagation
from occamlab.gp.ep_batch import log_probabilities
from occamlab.gp.likelihoods import Threshold
from occamlab.gp.tilting import log_orthant

_BATCH_VALUES = 2**20  # in the matrices that a batch holds
_PILOT_DRAWS, _BISECTIONS, _LARGEST_POWER = 12, 7, 4.0
_JITTER = 1e-10
_LARGEST_CORRECTION = 0.1  # as a share of -ln P
_PARTICLES, _SAMPLING_ERROR = 128, 0.03
_WORTH_THREADS = 500  # rows; in a smaller factorisation, threads cost more than they save


@dataclass(frozen=True)
class Labellings:
    """The signs of Gaussian outputs with this positive definite correlation matrix."""

    correlation: np.ndarray
    sampled: dict[float, float] = field(default_factory=dict)  # ln P by tilting, for EP's value

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of ±1."""
        root = cholesky(self.correlation, check_finite=False)
        rows = max(1, _BATCH_VALUES // len(root))
        sizes = [min(rows, count - first) for first in range(0, count, rows)]
        above = [rng.standard_normal((size, len(root))) @ root > 0 for size in sizes]
        return np.where(np.concatenate(above), np.int8(1), np.int8(-1))

    def score(self, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """ln P of each row, and whether it can be trusted."""
        # Opposite labellings are equally probable, so each pair is scored once.
        distinct, which = np.unique(signs * signs[:, :1], axis=0, return_inverse=True)
        rows = max(1, _BATCH_VALUES // self.correlation.size)
        threads = 1 if len(self.correlation) < _WORTH_THREADS else None
        scores: list[tuple[float, bool]] = []
        with threadpool_limits(threads), progress("Scoring draws", len(distinct)) as advance:
            for first in range(0, len(distinct), rows):
                batch = distinct[first : first + rows].astype(float)
                scores += map(self._refined, batch, *log_probabilities(self.correlation, batch))
                advance(len(batch))
        values, trusted = map(np.array, zip(*scores, strict=True))
        return np.minimum(values, -math.log(2))[which.ravel()], trusted[which.ravel()]

    def _refined(self, signs: np.ndarray, value: float, correction: float) -> tuple[float, bool]:
        if math.isnan(value):  # plain EP is slower, but loses fewer digits
            labels = Threshold(1 * (signs > 0), 1 * (signs < 0))
            fit = expectation_propagation(self.correlation, labels)
            return fit.log_evidence, fit.converged
        if abs(correction) < max(_LARGEST_CORRECTION * -value, _SAMPLING_ERROR):
            return value + correction, True
        # The series overshoots for the likeliest labellings of closely correlated outputs.
        # Those that tie by symmetry have one EP value, and share a sample so that they stay tied.
        if (key := round(value, 6)) not in self.sampled:
            covariance = self.correlation * signs * signs[:, None]
            self.sampled[key] = log_orthant(covariance, 0, _PARTICLES).value
        return self.sampled[key], True


class RankTally(NamedTuple):
    """For each level, the number of labellings with ln P at or above it, from `total` draws.

    `draws` of them reached the level, and their weights are worth `effective` equal ones.
    """

    log_rank: np.ndarray
    effective: np.ndarray
    draws: np.ndarray
    total: int

    @classmethod
    def of(cls, values: np.ndarray, log_chances: np.ndarray, levels: np.ndarray) -> "RankTally":
        """Each draw has ln P in `values`, and was drawn with probability exp(`log_chances`)."""
        order = np.argsort(-values, kind="stable")
        draws = np.searchsorted(-values[order], -levels, side="right")
        log_weights = np.concatenate([[-np.inf], -log_chances[order]])
        sums, squares = (np.logaddexp.accumulate(n * log_weights)[draws] for n in (1, 2))
        effective = np.exp(2 * sums - np.where(draws > 0, squares, 0))
        return cls(sums - math.log(len(values)), effective, draws, len(values))

    @property
    def stderr(self) -> np.ndarray:
        variance = 1 / self.effective - 1 / self.total
        return np.sqrt(np.where(variance > 1e-9 / self.total, variance, 0))  # not rounding


def draws_near(prior: Labellings, level: float, samples: int, seed: int) -> RankTally:
    """Count the labellings above a level that the prior's own draws seldom come near.

    The draws come from a matrix power of the kernel. Power 0 makes all labellings equally
    probable, and powers above 1 favour the probable ones more than the prior does.
    """
    rng = generator(seed, 1)
    values, vectors = eigh(prior.correlation)

    def powered(power: float) -> Labellings:
        matrix = (vectors * np.abs(values) ** power) @ vectors.T
        deviation = np.sqrt(matrix.diagonal())
        return Labellings(matrix / deviation / deviation[:, None] + _JITTER * np.eye(len(matrix)))

    low, high = 0.0, _LARGEST_POWER
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        pilot = prior.score(powered(middle).draw(_PILOT_DRAWS, rng))[0]
        low, high = (middle, high) if np.median(pilot) < level else (low, middle)
    source = powered((low + high) / 2 if low else 0.0)
    signs = source.draw(samples, rng)
    found = prior.score(signs)[0]
    chances, counted = np.zeros(samples), found >= level
    if counted.any():
        chances[counted] = source.score(signs[counted])[0]
    return RankTally.of(found, chances, np.array([level]))
