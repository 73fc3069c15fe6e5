"""Counting one architecture's prior on several sets of inputs, for the rank plots of Table F.1."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from occamlab import FunctionCounts, sample_prior, zipf
from occamlab.models import Gaussian, mlp
from occamlab_experiments.data.pixels import as_images, channel_moments, shrunk
from occamlab_experiments.data.sources import cifar_or_digits
from occamlab_experiments.harness import Claim, Lab, Line, Panel, judge_counted, other_seed
from occamlab_experiments.setups.zipf.ranks import ZIPFIAN, fitted_points

SKIPS = (2, 10, 100)
CHEAP, MIDDLING, COSTLY = 1024, 256, 32  # bodies, at the quick scale
QUICK_SIDE = 16
_FULL_HEADS, _MOST_HEADS = 64, 2**14
_WELL_COUNTED = 20  # draws of one function, as `zipf.fit` asks


@dataclass(frozen=True)
class CountedCurve:
    """What the figures need of one repeat, so that its counts can be freed.

    `amplitudes` are those of Zipf's line, by the number of commonest functions left out.
    """

    ranks: np.ndarray
    probabilities: np.ndarray
    samples: int
    amplitudes: Mapping[int, float]
    exponent: float
    height: float

    @classmethod
    def of(cls, counts: FunctionCounts) -> "CountedCurve":
        amplitudes = {
            skip: zipf.normalization(counts, skip=skip).value
            for skip in SKIPS
            if skip < counts.classes**counts.m
        }
        points = zipf.rank_probabilities(counts)
        return cls(*points, counts.total, amplitudes, exponent(counts), height(counts))

    def line(self, label: str | None, color: int) -> Line:
        return Line(self.ranks, self.probabilities, label, color)

    def zipf_line(self, color: int, *, skip: int = SKIPS[0], label: str | None = None) -> Line:
        ranks = np.array([skip, max(skip, self.ranks[-1])])
        return Line(ranks, self.amplitudes[skip] / ranks, label, color, "--")


Curves = Sequence[CountedCurve]


@dataclass(frozen=True, eq=False)
class Architecture:
    """A model, and the rows from which its inputs are chosen."""

    name: str
    model: Any
    pool: np.ndarray
    bodies: int = CHEAP
    init: Gaussian | None = None

    def counts(self, lab: Lab, m: int, *, draw: int = 0) -> Iterator[FunctionCounts]:
        """One result for each repeat. Another `draw` has the same inputs and other weights."""
        samples, heads = sample_count(lab, m), _FULL_HEADS
        if not lab.full:
            bodies = 4 if lab.tiny and self.bodies < CHEAP else self.bodies
            samples = min(samples, bodies * _MOST_HEADS)
            heads = max(1, samples // bodies)
        for repeat, x in enumerate(chosen_inputs(lab, self.pool, m)):
            seed = other_seed(other_seed(lab.seed, draw), repeat)
            yield sample_prior(
                self.model,
                x,
                samples,
                init=self.init,
                heads=heads,
                seed=seed,
                executor=lab.executor,
            )

    def curves(self, lab: Lab, m: int) -> Curves:
        return [record(lab, self.name, counts) for counts in self.counts(lab, m)]

    def by_size(self, lab: Lab, *sizes: int) -> dict[str, Curves]:
        return {f"m = {m}": self.curves(lab, m) for m in sizes or input_counts(lab)}


def input_counts(lab: Lab) -> list[int]:
    return lab.choose(quick=[20, 100], tiny=[8])


def five_classes(input_shape: tuple[int, ...]) -> nn.Module:
    return mlp(input_shape, 5)


def cifar_10(lab: Lab) -> tuple[str, np.ndarray]:
    """The name, and images standardised by channel."""
    data = cifar_or_digits(lab, "cifar-10")
    x = as_images(data)
    if not lab.full and x.shape[2] > QUICK_SIDE:
        x = shrunk(x, QUICK_SIDE)
        lab.note(f"{data.name} is averaged down to {QUICK_SIDE} x {QUICK_SIDE} pixels.")
    mean, deviation = channel_moments(x)
    return data.name, (x - mean.astype(np.float32)) / deviation.astype(np.float32)


def resnet(lab: Lab) -> str:
    width = lab.choose(quick=16, full=64, tiny=2)
    lab.note(f"The ResNet-18 has no BatchNorm, and starts at {width} channels.")
    return f"resnet18:batch_norm=false,width={width}"


def sample_count(lab: Lab, m: int) -> int:
    """More inputs need more draws to count past rank m. Beyond 256, no quick run gets there."""
    more = 4 if 32 < m <= 256 else 1
    return lab.choose(quick=more * 2**20, full=10**8, tiny=more * 2**15)


def chosen_inputs(lab: Lab, pool: np.ndarray, m: int) -> list[np.ndarray]:
    """Each repeat's rows. Curves share rows only if they must."""
    order = lab.rng().permutation(len(pool))
    return list(pool[np.resize(order, (lab.repeats(), m))])


def record(lab: Lab, name: str, counts: FunctionCounts) -> CountedCurve:
    curve, fit = CountedCurve.of(counts), zipf.fit(counts)
    lab.runs.append(
        {
            "name": name,
            "m": counts.m,
            "samples": counts.total,
            "heads": counts.heads,
            "alpha": curve.exponent,
            "alpha_from_rank_3": fit.alpha and fit.alpha.value,
            "ranks": fit.ranks,
        }
    )
    return curve


def _judged(counts: FunctionCounts) -> tuple[np.ndarray, np.ndarray] | None:
    """The well-counted ranks from m on, if they span a decade, and their probabilities.

    Lower ranks are a shelf of the functions one label from a constant, where no law is claimed.
    """
    ranks, values = fitted_points(counts)
    past = ranks >= counts.m
    return (ranks[past], values[past] / counts.total) if 10 * counts.m in ranks else None


def exponent(counts: FunctionCounts) -> float:
    """By least squares, with every decade of the judged ranks weighted equally."""
    if (points := _judged(counts)) is None:
        return math.nan
    ranks, found = points
    return float(-np.polyfit(np.log(ranks), np.log(found), 1, w=ranks**-0.5)[0])


def exponents(repeats: Curves) -> np.ndarray:
    return np.array([curve.exponent for curve in repeats])


def height(counts: FunctionCounts) -> float:
    """log2 of P over Zipf's line, averaged in the same way.

    Thin counts overstate P, so they give a height only if even they lie far below the line.
    """
    amplitude, points = zipf.normalization(counts).value, _judged(counts)

    def over_line(ranks: np.ndarray, found: np.ndarray) -> float:
        return float(np.average(np.log2(found * ranks / amplitude), weights=1 / ranks))

    if points is not None:
        return over_line(*points)
    ranks = np.arange(counts.m, 10 * counts.m + 1)
    ranks = ranks[counts.total * amplitude / ranks >= _WELL_COUNTED]
    if not len(ranks):
        return math.nan
    most = over_line(ranks, np.interp(ranks, *zipf.rank_probabilities(counts)))
    return most if most < -1 else math.nan


def zipf_claims(name: str, curves: Mapping[str, Curves]) -> list[Claim]:
    """The exponent alone is not enough: a curve that bends can have a mean slope of 1."""
    claims = []
    for label, repeats in curves.items():
        statement = f"{name}, {label}: the fitted exponent is near 1."
        claims += [
            judge_counted(statement, "exponent", exponents(repeats), **ZIPFIAN),
            line_claim(repeats),
        ]
    return claims


def line_claim(repeats: Curves) -> Claim:
    return judge_counted(
        "Zipf's line, with nothing fitted, is within a factor of 2 of that prior.",
        "mean log2 of P over the line",
        [curve.height for curve in repeats],
        within=1,
    )


def rank_panel(title: str, curves: Mapping[str, Curves]) -> Panel:
    """The first repeat of each, with Zipf's line."""
    lines = []
    for color, (label, (curve, *_)) in enumerate(curves.items()):
        lines += [curve.line(label, color), curve.zipf_line(color)]
    floor = 0.3 / max(repeats[0].samples for repeats in curves.values())
    return Panel(title, "Rank", "P(f)", lines, "xy", (floor, 1.5))
