"""A particle is a network's weights as one row. These are its prior, its goal and its mover."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from occamlab.models.drawing.laws import Law
from occamlab.priors.fused import KINDS
from occamlab.priors.fused_kernel import CONSTANT, NORMAL, UNIFORM

# Exact ties go to the lower class by this share of an output's usual size. It is above the
# rounding that updates in place gather, which would otherwise break them at random.
_TIE = 2e-6
_NO_RIVAL = 1e30


@dataclass(frozen=True)
class WeightPrior:
    """Each weight is its scale times a standard normal, a uniform on ±1, or 1."""

    kinds: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, laws: Sequence[Law], which: np.ndarray) -> "WeightPrior":
        """Weight i has the law `laws[which[i]]`."""
        kinds = np.array([KINDS[law.kind] if law.scale else CONSTANT for law in laws], np.int8)
        return cls(kinds[which], np.array([law.scale for law in laws], np.float32)[which])

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        units = np.ones((count, len(self.kinds)), np.float32)
        normal, uniform = self.kinds == NORMAL, self.kinds == UNIFORM
        units[:, normal] = rng.standard_normal((count, int(normal.sum())), np.float32)
        units[:, uniform] = 2 * rng.random((count, int(uniform.sum())), np.float32) - 1
        return units * self.scales


@dataclass(frozen=True)
class Goal:
    """How far outputs are from giving the labels: the score, which is 0 only if they do.

    An input's margin is the lead of its label over the nearest rival, in units of the output's
    usual size there. The score is the sum of the negative margins over the norm of all of them,
    so that shrinking the outputs gains nothing.
    """

    labels: np.ndarray
    weights: np.ndarray  # (m,), signed if there is one output
    leads: np.ndarray  # (outputs, m), added to the lead over each class

    @classmethod
    def of(cls, labels: np.ndarray, prior_outputs: np.ndarray) -> "Goal":
        """`prior_outputs` has the shape (draws, outputs, m)."""
        sizes = np.sqrt(np.mean(np.square(prior_outputs, dtype=float), axis=(0, 1)))
        weights = 1 / np.where(sizes > 0, sizes, sizes.mean() or 1.0)
        if prior_outputs.shape[1] == 1:
            signs = np.where(labels == 1, 1.0, -1.0)
            return cls(labels, signs * weights, -_TIE * signs[None])
        order = np.arange(prior_outputs.shape[1])[:, None] - labels.astype(np.int64)
        return cls(labels, weights, np.where(order == 0, _NO_RIVAL, _TIE * np.sign(order)))

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        leads = outputs * self.weights
        if outputs.shape[1] > 1:
            leads = leads[:, self.labels, np.arange(len(self.labels))][:, None] - leads
        margins = (leads + self.leads).min(axis=1)
        norms = np.linalg.norm(margins, axis=1)
        return np.maximum(-margins, 0).sum(axis=1) / np.maximum(norms, 1e-30)


class Mover(Protocol):
    """Markov moves that keep the prior, restricted to the scores at or under a level."""

    method: str
    prior: WeightPrior
    step_count: int  # the kinds of move, each with a step size from 0 to 1

    def work(self, particles: int) -> int:
        """One sweep's cost in multiply-adds. It is reckoned, never timed."""

    def outputs(self, particles: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Of shape (particles, outputs, len(x)), by a plain forward pass."""

    def move(
        self,
        particles: np.ndarray,
        goal: Goal,
        level: float,
        steps: np.ndarray,
        sweeps: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move in place. Return the scores, and the share of each kind of move accepted."""


def labels_of(outputs: np.ndarray) -> np.ndarray:
    return outputs[:, 0] > 0 if outputs.shape[1] == 1 else outputs.argmax(axis=1)
