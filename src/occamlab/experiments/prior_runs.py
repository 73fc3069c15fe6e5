"""Counting one architecture's prior on several sets of inputs, for the rank plots of Table F.1."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from occamlab import zipf
from occamlab.experiments.claims import Claim, judge_counted
from occamlab.experiments.datasets import cifar_or_digits
from occamlab.experiments.lab import Lab
from occamlab.experiments.lines import rank_line
from occamlab.experiments.pixels import as_images, channel_moments, shrunk
from occamlab.experiments.zipf_runs import ZIPFIAN, counted_exponent, fitted_points
from occamlab.functions import FunctionCounts
from occamlab.models import Gaussian
from occamlab.models.network import read
from occamlab.models.randomness import generator
from occamlab.priors.sampling import MAX_HEADS, choose_sampler, count_prior
from occamlab.report.experiments import Line, Panel
from occamlab.workflows.limits import other_seed

REPEATS = 3
SIZES = (20, 100)
QUICK_SAMPLES, FULL_SAMPLES = 2**20, 10**8
CHEAP, MIDDLING, COSTLY = 1024, 256, 32  # bodies, at the quick scale
QUICK_SIDE, QUICK_RESNET_WIDTH = 16, 16
_FULL_HEADS = 64

Repeats = Sequence[FunctionCounts]


@dataclass(frozen=True, eq=False)
class Prior:
    """A model, and the rows from which its inputs are chosen."""

    name: str
    model: Any
    pool: np.ndarray
    bodies: int = CHEAP
    init: Gaussian | None = None
    outputs: int = 1

    def count(self, lab: Lab, m: int, *, draw: int = 0) -> list[FunctionCounts]:
        """One result for each repeat. Another `draw` has the same inputs and other weights."""
        inputs = chosen_inputs(lab, self.pool, m)
        network = read(self.model, inputs[0], init=self.init, outputs=self.outputs)
        samples, heads = sample_count(lab, m), _FULL_HEADS
        if lab.scale == "quick":
            samples = min(samples, self.bodies * MAX_HEADS)
            heads = max(1, samples // self.bodies)
        repeats = []
        for repeat, x in enumerate(inputs):
            sampler, label = choose_sampler(network, x, heads=heads), f"{self.name}, m = {m}"
            seed = other_seed(other_seed(lab.seed, draw), repeat)
            counts = count_prior(
                network, x, sampler, samples, seed=seed, executor=lab.executor, label=label
            )
            repeats.append(record(lab, self.name, counts))
        return repeats

    def count_sizes(self, lab: Lab, sizes: Sequence[int] = SIZES) -> dict[str, Repeats]:
        return {f"m = {m}": self.count(lab, m) for m in sizes}


def cifar_10(lab: Lab) -> tuple[str, np.ndarray]:
    """The name, and images standardised by channel."""
    data = cifar_or_digits(lab, "cifar-10")
    x = as_images(data)
    if lab.scale == "quick" and x.shape[2] > QUICK_SIDE:
        x = shrunk(x, QUICK_SIDE)
        lab.note(f"{data.name} is averaged down to {QUICK_SIDE} x {QUICK_SIDE} pixels.")
    mean, deviation = channel_moments(x)
    return data.name, (x - mean.astype(np.float32)) / deviation.astype(np.float32)


def resnet(lab: Lab) -> str:
    width = lab.choose(quick=QUICK_RESNET_WIDTH, full=64)
    lab.note(f"The ResNet-18 has no BatchNorm, and starts at {width} channels.")
    return f"resnet18:batch_norm=false,width={width}"


def sample_count(lab: Lab, m: int) -> int:
    """More inputs need more draws to count past rank m. Beyond 256, no quick run gets there."""
    return lab.choose(quick=QUICK_SAMPLES * (4 if 32 < m <= 256 else 1), full=FULL_SAMPLES)


def chosen_inputs(lab: Lab, pool: np.ndarray, m: int) -> list[np.ndarray]:
    """Each repeat's rows. Repeats share rows only if they must."""
    order = generator(lab.seed).permutation(len(pool))
    return list(pool[np.resize(order, (REPEATS, m))])


def record(lab: Lab, name: str, counts: FunctionCounts) -> FunctionCounts:
    lab.runs.append(
        {
            "name": name,
            "m": counts.m,
            "samples": counts.total,
            "heads": counts.heads,
            "alpha": exponent(counts),
            "alpha_from_rank_3": counted_exponent(counts),
            "ranks": zipf.fit(counts).ranks,
        }
    )
    return counts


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


def exponents(repeats: Repeats) -> np.ndarray:
    return np.array([exponent(counts) for counts in repeats])


def height(counts: FunctionCounts) -> float:
    """log2 of P over Zipf's line, averaged in the same way."""
    if (points := _judged(counts)) is None:
        return math.nan
    ranks, found = points
    line = zipf.normalization(counts).value / ranks
    return float(np.average(np.log2(found / line), weights=1 / ranks))


def zipf_claims(name: str, curves: Mapping[str, Repeats]) -> list[Claim]:
    return [
        judge_counted(
            f"{name}, {label}: the prior is Zipfian.", "exponent", exponents(repeats), **ZIPFIAN
        )
        for label, repeats in curves.items()
    ]


def line_claims(name: str, curves: Mapping[str, Repeats]) -> list[Claim]:
    return [
        judge_counted(
            f"{name}, {label}: Zipf's line, with nothing fitted, is within a factor of 2.",
            "mean log2 of P over the line",
            np.array([height(counts) for counts in repeats]),
            above=-1,
            below=1,
        )
        for label, repeats in curves.items()
    ]


def zipf_line(
    counts: FunctionCounts, color: int, *, skip: int = 2, label: str | None = None
) -> Line:
    ranks = np.array([skip, max(skip, zipf.rank_probabilities(counts)[0][-1])])
    return Line(ranks, zipf.normalization(counts, skip=skip).value / ranks, label, color, "--")


def rank_panel(title: str, curves: Mapping[str, Repeats]) -> Panel:
    """The first repeat of each, with Zipf's line."""
    lines = []
    for color, (label, (counts, *_)) in enumerate(curves.items()):
        lines += [rank_line(counts, label, color), zipf_line(counts, color)]
    floor = 0.3 / max(repeats[0].total for repeats in curves.values())
    return Panel(title, "Rank", "P(f)", lines, "xy", (floor, 1.5))
