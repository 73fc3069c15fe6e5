"""What an audit measured, in the form that the summary and the plots read."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from occamlab import gp
from occamlab._core.estimate import Estimate
from occamlab.complexity.bias import Distribution, Envelope
from occamlab.diagnostics import Propagation
from occamlab.features import FeatureAnalysis
from occamlab.models import Gaussian
from occamlab.zipf import ZipfFit


@dataclass(frozen=True)
class RankCurve:
    ranks: np.ndarray
    probabilities: np.ndarray
    fit: ZipfFit


@dataclass(frozen=True)
class ZipfAtSize:
    """The prior on several subsets of m inputs. `samples` is for each subset."""

    m: int
    samples: int
    heads: int
    path: str
    curves: tuple[RankCurve, ...]
    alpha: Estimate | None
    reason: str | None
    normalization: Estimate | None
    unseen_mass: Estimate
    constant_mass: Estimate

    @property
    def last_rank(self) -> int:
        """The rank that every subset's fit reaches."""
        return min(curve.fit.ranks[1] if curve.fit.ranks else 0 for curve in self.curves)


@dataclass(frozen=True)
class KernelRanks:
    """The kernel's rank curve on the first of the larger subsets, and its true labels' place."""

    curve: gp.RankCurve
    labels: gp.Placement
    kernel_method: str


@dataclass(frozen=True)
class ComplexityResult:
    m: int
    order: str
    prior: Distribution
    random: Distribution
    true_labels: float
    envelope: Envelope | None


@dataclass(frozen=True)
class ScaleCheck:
    """The audited initialisation against `init`, by one figure measured on training rows alone.

    The figure is the error on `rows` held-out training rows ("training"), or the bound from `rows`
    of them ("evidence"). `before` is None where training diverged.
    """

    init: Gaussian
    signal: Propagation
    method: Literal["training", "evidence"]
    rows: int
    before: Estimate | None
    after: Estimate
    helps: bool


@dataclass(frozen=True)
class PhaseResult:
    """`reason` says why `check`, or `signal` too, is None."""

    rows: int
    draws: int
    signal: Propagation | None = None
    check: ScaleCheck | None = None
    reason: str | None = None


@dataclass(frozen=True)
class FeatureSurvey:
    """One layer after training and before. Where `after` is None, `reason` says why.

    `misfit` says that a checkpoint errs on so many training rows that its inputs are in doubt.
    """

    source: Literal["training", "checkpoint", "arrays"]
    after: FeatureAnalysis | None = None
    before: FeatureAnalysis | None = None
    kernel_drift: float | None = None
    test_error: Estimate | None = None
    train_error: Estimate | None = None
    misfit: bool = False
    scaling: str | None = None
    scaling_known: bool = True
    notes: tuple[str, ...] = ()
    reason: str | None = None


@dataclass(frozen=True)
class Finding:
    """One plain statement: its number and uncertainty, and what to do next."""

    tone: Literal["good", "neutral", "warning"]
    title: str
    detail: str
    next_step: str


@dataclass(frozen=True)
class Verdict:
    """How the prior compares with Zipf's law, or None; and why."""

    name: Literal["zipfian", "flatter", "steeper"] | None
    reason: str
