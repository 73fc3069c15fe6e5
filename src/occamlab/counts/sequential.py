"""The effective prior: labelling inputs one at a time, each by a learner taught the earlier ones.

Mingard (2025), Algorithms 10 and 11. For a Bayesian learner whose likelihood is exp(-kappa errors),
the result is its prior.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit

from occamlab._core.seeds import chunk_generator
from occamlab.counts.space import Space


class Learner(Protocol):
    def label(self, taught: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each row of labels of the first k inputs, one learned function, as Booleans.

        It covers the first k + 1 inputs; or only the last of them, where kappa is infinite.
        """


@dataclass(frozen=True)
class SequentialSampler:
    """With an infinite `kappa` each new label is appended. Otherwise the labels so far pass through
    the noise that the likelihood describes, and the learner's function replaces them all.
    """

    learner: Learner
    space: Space
    kappa: float
    method: str
    chunk_size: int
    heads: int = 1

    def draw(self, seed: int, chunk: int, count: int) -> np.ndarray:
        rng = chunk_generator(seed, chunk)
        # Always a whole chunk, so that a draw does not depend on how many were asked for.
        labels = np.zeros((self.chunk_size, self.space.m), bool)
        for k in range(self.space.m):
            learned = self.learner.label(with_noise(labels[:, :k], self.kappa, rng), rng)
            if math.isinf(self.kappa):
                labels[:, k] = learned[:, -1]
            else:
                labels[:, : k + 1] = learned
        return self.space.pack(labels[:count])


def with_noise(labels: np.ndarray, kappa: float, rng: np.random.Generator) -> np.ndarray:
    """A likelihood of exp(-kappa errors) flips each label with probability 1 / (1 + exp(kappa))."""
    return labels if math.isinf(kappa) else labels ^ (rng.random(labels.shape) < expit(-kappa))
