"""What the experiments on Zipf's law share."""

import math

import numpy as np

from occamlab import FunctionCounts, gp, zipf
from occamlab_experiments.harness import Lab, Line

ZIPFIAN = {"above": 0.8, "below": 1.2}  # for counted ranks, which are low and so blocky
DECADE = math.log(10)


def process_counts(lab: Lab, kernel: np.ndarray, samples: int, seed: int) -> FunctionCounts:
    """The prior of the Gaussian process with this kernel."""
    return gp.prior(kernel).count(samples, seed=seed, executor=lab.executor)


def rank_line(counts: FunctionCounts, label: str | None, color: int, style: str = "-") -> Line:
    return Line(*zipf.rank_probabilities(counts), label, color, style)


def counted_exponent(counts: FunctionCounts) -> float:
    alpha = zipf.fit(counts).alpha
    return math.nan if alpha is None else alpha.value


def fitted_points(counts: FunctionCounts) -> tuple[np.ndarray, np.ndarray]:
    """The ranks that `zipf.fit` uses, if any, and their counts."""
    first, last = zipf.fit(counts).ranks or (1, 0)
    ranks = np.arange(first, last + 1)
    return ranks, np.rint(counts.total * np.interp(ranks, *zipf.rank_probabilities(counts)))


def correlations(kernel: np.ndarray) -> np.ndarray:
    """Those of every pair of inputs."""
    deviation = np.sqrt(kernel.diagonal())
    return (kernel / deviation / deviation[:, None])[np.triu_indices(len(kernel), 1)]


def staircase(m: int, rho: float) -> tuple[np.ndarray, np.ndarray]:
    """ln rank at the end of each step of the equicorrelated prior, and ln P."""
    stairs = zipf.equicorrelated(m, rho)
    return stairs.log_rank[: m // 2 + 1], stairs.log_probability[: m // 2 + 1]


def staircase_line(m: int, rho: float, label: str | None, color: int, style: str) -> Line:
    """In base-10 logarithms."""
    ends, heights = staircase(m, rho)
    corners = np.append(0, ends.repeat(2)[:-1])
    return Line(corners / DECADE, heights.repeat(2) / DECADE, label, color, style)


def slope(log_rank: np.ndarray, log_probability: np.ndarray) -> float:
    """The exponent of the least-squares line."""
    return float(-np.polyfit(log_rank, log_probability, 1)[0])
