"""Deep tanh networks trained by advSGD on Boolean targets, for chapter 4 and appendix E."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from occamlab import occam, sample_trained
from occamlab.complexity import targets_by_lz
from occamlab.data import hypercube
from occamlab.models import Gaussian
from occamlab_experiments.harness import Lab, Line, Panel
from occamlab_experiments.setups.occam.priors import (
    CHAOTIC,
    COLORS,
    DEPTH,
    ORDERED,
    REPEATS,
    UNIFORM_COLOR,
    N,
)

SIGMAS = (ORDERED, CHAOTIC)
MODEL = f"mlp:depth={DEPTH},width=40,activation=tanh"
M = 64
LEVELS = (35.0, 70.0, 101.5)  # the thesis's three targets, by our parse
QUICK_LEVELS = (7.0, 24.5, 35.0, 52.5, 70.0, 87.5, 101.5, 119.0, 136.5, 154.0)
ERROR = "Test error"


@dataclass
class TanhNetworks:
    """Every call draws new weights and training sets."""

    lab: Lab
    _calls: int = field(default=0, init=False)

    @cached_property
    def targets(self) -> dict[float, np.ndarray]:
        """One function of 7 variables for each complexity."""
        samples = self.lab.choose(quick=200, full=10_000)
        groups = targets_by_lz(N, samples=samples, seed=self.lab.seed)
        return {level: tables[0] for level, tables in groups.items()}

    def near(self, levels: Sequence[float]) -> dict[float, np.ndarray]:
        chosen = (min(self.targets, key=lambda k: abs(k - level)) for level in levels)
        return {level: self.targets[level] for level in chosen}

    def count(self, share: float = 1.0, full: int = 1000) -> int:
        """The runs for one target. Short of the full scale, a `share` of the usual number."""
        return self.lab.choose(quick=round(share * 60), full=full, tiny=round(share * 3))

    def curve(self, sigma_w: float, share: float) -> occam.ErrorCurve:
        """Algorithm 6."""
        levels = self.lab.choose(quick=QUICK_LEVELS, full=tuple(self.targets), tiny=(7.0, 150.0))
        targets, runs = list(self.near(levels).values()), max(REPEATS, self.count(share))
        with noted_warnings(self.lab, f"σ_w={sigma_w:g}, over the targets"):
            curve = occam.error_by_complexity(
                MODEL, hypercube(N), targets, runs, train_size=M, **self._training(sigma_w)
            )
        points = {"complexity": curve.complexity, "errors": curve.errors}
        self.lab.runs.append({"sigma_w": sigma_w, "m": M, "runs": runs, **points})
        return curve

    def law(self, sigma_w: float, target: np.ndarray, runs: int, **sets: Any) -> occam.JointLaw:
        """Algorithm 7. `sets` is `train_size` or `train_indices`."""
        x, spelled = hypercube(len(target).bit_length() - 1), "".join(map(str, target))
        with noted_warnings(self.lab, f"σ_w={sigma_w:g}, target {spelled[:16]}…"):
            trained = sample_trained(MODEL, x, target, runs, **sets, **self._training(sigma_w))
        law = occam.joint_law(trained)
        self.lab.runs.append({"sigma_w": sigma_w, "target": spelled, **sets, **vars(law)})
        return law

    def _training(self, sigma_w: float) -> dict[str, Any]:
        steps = self.lab.choose(quick=4000, tiny=300)
        self.lab.note(
            f"advSGD trains {DEPTH} tanh layers of width 40, with biases that start at 0, in "
            f"batches of 10, until no training label is wrong or for {steps:,} steps.",
        )
        self._calls += 1
        return {
            "init": Gaussian(sigma_w),
            "optimizer": "advsgd",
            "batch_size": 10,
            "max_steps": steps,
            "executor": self.lab.executor,
            "seed": self.lab.seed_for(self._calls),
        }


@contextmanager
def noted_warnings(lab: Lab, subject: str) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        yield
    for warning in caught:
        lab.note(f"{subject}: {warning.message}")


def mean(values: np.ndarray) -> float:
    """NaN if there are none."""
    return float(values.mean()) if len(values) else np.nan


def by_repeat(values: np.ndarray) -> np.ndarray:
    """The means of independent runs, dealt into repeats."""
    return np.array([mean(values[repeat::REPEATS]) for repeat in range(REPEATS)])


def curve_by_repeat(curve: occam.ErrorCurve) -> np.ndarray:
    return np.array([by_repeat(errors) for errors in curve.errors])


def curve_line(curve: occam.ErrorCurve, sigma_w: float, *, legend: bool = True) -> Line:
    """The mean, in a band of one standard deviation."""
    band = curve.mean - curve.deviation, curve.mean + curve.deviation
    label = f"σ_w={sigma_w:g}" if legend else None
    return Line(curve.complexity, curve.mean, label, COLORS[sigma_w], ".-", band)


def error_panel(title: str, curves: Sequence[occam.ErrorCurve], *more: Line) -> Panel:
    ends = curves[0].complexity[[0, -1]]
    lines = [curve_line(curve, sigma_w) for curve, sigma_w in zip(curves, SIGMAS, strict=True)]
    coin = Line(ends, [0.5, 0.5], "Unbiased", UNIFORM_COLOR)  # each test label is a fair coin
    return Panel(title, "K of the target", ERROR, [*lines, coin, *more])


def histogram_line(
    complexity: np.ndarray, weights: np.ndarray, label: str | None, sigma_w: float, style: str
) -> Line:
    """Shares in bins of two steps of K, which smooths the alternation of odd and even steps."""
    shares = np.bincount((complexity // 7).astype(int), weights, 26) / max(weights.sum(), 1e-300)
    return Line(7 * np.arange(len(shares)) + 1.75, shares, label, COLORS[sigma_w], style)
