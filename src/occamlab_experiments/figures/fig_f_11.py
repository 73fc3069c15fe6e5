"""Fig. F.11: how far the equicorrelated kernel explains the priors of real kernels."""

import math

import numpy as np

from occamlab import FunctionCounts, gp, zipf
from occamlab.data import hypercube
from occamlab.kernels import nngp
from occamlab_experiments.harness import (
    Claim,
    Lab,
    Line,
    Outcome,
    Panel,
    judge,
    judge_counted,
    judge_exact,
    other_seed,
)
from occamlab_experiments.setups.bounds import HE
from occamlab_experiments.setups.kernels import digit_samples
from occamlab_experiments.setups.zipf.ranks import (
    DECADE,
    ZIPFIAN,
    correlations,
    counted_exponent,
    process_counts,
    rank_line,
    slope,
    staircase,
    staircase_line,
)

DEPTHS, MEANS, RHOS = (1, 3, 6), (0.5, 0.6, 0.7, 0.8), (0.1, 0.3, 0.5, 0.9)
IMAGES, VARIABLES, RANDOM_INPUTS = 100, 7, 20
REPEATS = 3
_COMMONEST, _POINTS, _LOW_STEPS = 100, 10_000, slice(1, 5)

Part = tuple[list[Claim], list[Panel]]


def run(lab: Lab) -> Outcome:
    samples = lab.choose(quick=2**18, full=10**8, tiny=2000)
    lab.note(f"Infinitely wide ReLU networks at σ_w = √2, σ_b = 0.1; {samples:,} draws each.")
    parts = [_images(lab, samples), _boolean(lab, samples), _random(lab, samples), _equal()]
    panels = [panel for _, some in parts for panel in some]
    return Outcome([claim for some, _ in parts for claim in some], [panels[:3], panels[3:]])


def _images(lab: Lab, samples: int) -> Part:
    inputs = [x for x, _ in digit_samples(lab, IMAGES, REPEATS)]
    kernels = {d: [nngp(f"mlp:depth={d}", x, init=HE).matrix for x in inputs] for d in DEPTHS}
    priors = [
        process_counts(lab, kernel, samples, other_seed(lab.seed, repeat))
        for repeat, kernel in enumerate(kernels[3])
    ]
    zeros = np.array([[f.count("0") for f, _ in p.most_common(_COMMONEST)] for p in priors])
    claims = [
        judge(
            "Three ReLU layers put every correlation above 1/2.",
            "least correlation",
            [correlations(kernel).min() for kernel in kernels[3]],
            above=0.5,
        ),
        judge(
            "On images, the commonest functions have low entropy.",
            f"mean share of the rarer label in the first {_COMMONEST}",
            np.minimum(zeros, IMAGES - zeros).mean(1) / IMAGES,
            below=0.1,
        ),
    ]
    spread = [_histogram(kernels[d][0], f"Depth {d}", color) for color, d in enumerate(DEPTHS)]
    return claims, [
        Panel("Images", "Correlation", "Density", spread),
        _by_zeros("Images, depth 3", priors[0], kernels[3][0]),
    ]


def _boolean(lab: Lab, samples: int) -> Part:
    x = hypercube(VARIABLES)
    kernel, m = nngp("mlp:depth=2", x, init=HE).matrix, len(x)
    typical = zipf.equicorrelated(m, correlations(kernel).mean()).log_probability[m // 2]
    first = gp.log_evidence(kernel, (x[:, 0] > 0).astype(int)).value
    claim = judge_exact(
        "On Boolean inputs, some balanced functions are far likelier than entropy allows.",
        "log10 of P(x1), by EP, over the equicorrelated P of a balanced function",
        (first - typical) / DECADE,
        above=3,
    )
    counts = process_counts(lab, kernel, samples, lab.seed)
    balanced = Line([m // 2], [math.exp(first)], "x1, by EP", 2, "s")
    return [claim], [_by_zeros("Boolean, depth 2", counts, kernel, balanced)]


def _random(lab: Lab, samples: int) -> Part:
    lab.note(
        f"Random kernels have m = {RANDOM_INPUTS}, and correlations of mean μ and deviation "
        "(1 - μ) / 10, clipped to between 0.5 and 1. Those that are not kernels are drawn again."
    )
    exponents, spread, curves = np.empty((len(MEANS), REPEATS)), [], []
    for number, (case, repeat) in enumerate(np.ndindex(exponents.shape)):
        rng, mean = lab.rng(number), MEANS[case]
        kernel = -np.eye(1)
        while np.linalg.eigvalsh(kernel)[0] <= 0:
            kernel = _candidate(rng, RANDOM_INPUTS, mean, (1 - mean) / 10)
        counts = process_counts(lab, kernel, samples, int(rng.integers(2**62)))
        exponents[case, repeat] = counted_exponent(counts)
        if repeat == 0:
            spread.append(_histogram(kernel, None, case))
            curves.append(rank_line(counts, f"μ = {mean}", case))
    rng = lab.rng(exponents.size)
    claims = [
        judge_counted(
            "Random kernels with correlations above 1/2 are Zipfian.", "alpha", exponents, **ZIPFIAN
        ),
        judge(
            "The caption's recipe gives kernels at m = 100.",
            "least eigenvalue at μ = 0.5 and a deviation of 0.05",
            [np.linalg.eigvalsh(_candidate(rng, 100, 0.5, 0.05))[0] for _ in range(20)],
            above=0,
        ),
    ]
    return claims, [
        Panel("Random kernels", "Correlation", "Density", spread),
        Panel("Random kernels", "Rank", "P(f)", curves, "xy"),
    ]


def _equal() -> Part:
    steps = {rho: staircase(IMAGES, rho) for rho in RHOS}
    low = {rho: slope(x[_LOW_STEPS], y[_LOW_STEPS]) for rho, (x, y) in steps.items()}
    quantity = "exponent over the steps with 1 to 4 zeros"
    claims = [
        judge_exact(
            "An equicorrelated prior with rho ≥ 1/2 is Zipfian even at low ranks.",
            quantity,
            [alpha for rho, alpha in low.items() if rho >= 0.5],
            **ZIPFIAN,
        ),
        judge_exact("With rho = 0.1 it is flatter there.", quantity, low[0.1], below=0.8),
    ]
    lines = [staircase_line(IMAGES, rho, f"ρ = {rho}", c, "-") for c, rho in enumerate(RHOS)]
    return claims, [Panel(f"Equicorrelated, m = {IMAGES}", "log10 rank", "log10 P(f)", lines)]


def _candidate(rng: np.random.Generator, m: int, mean: float, deviation: float) -> np.ndarray:
    upper = np.triu(rng.normal(mean, deviation, (m, m)).clip(0.5, 1), 1)
    return upper + upper.T + np.eye(m)


def _histogram(kernel: np.ndarray, label: str | None, color: int) -> Line:
    values = correlations(kernel)
    density, edges = np.histogram(values, math.ceil(len(values) ** 0.4), density=True)
    return Line(edges.repeat(2), np.pad(density.repeat(2), 1), label, color)


def _by_zeros(title: str, counts: FunctionCounts, kernel: np.ndarray, *more: Line) -> Panel:
    points = {(f.count("0"), n) for f, n in counts.most_common(_POINTS) if n > 1}
    zeros, drawn = np.reshape(sorted(points), (-1, 2)).T
    equal = np.exp(zipf.equicorrelated(counts.m, correlations(kernel).mean()).log_probability)
    lines = [
        Line(zeros, drawn / counts.total, "Counted", style="."),
        Line(np.arange(counts.m + 1), equal, "Equicorrelated", 1, "--"),
        *more,
    ]
    return Panel(title, "Zeros in f", "P(f)", lines, "y", (0.01 / counts.total, 1))
