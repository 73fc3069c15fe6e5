"""Fig. F.10: more large eigenvalues make the rank curve smoother."""

import math

import numpy as np

from occamlab import FunctionCounts
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge_counted, other_seed
from occamlab_experiments.setups.zipf.ranks import fitted_points, process_counts, rank_line

MODES, REPEATS = (1, 2, 5), 3
BASES = ("The first eigenvector is constant", "All eigenvectors are random")
_SMALL, _LARGE_PER_INPUT = 0.1, 0.1


def run(lab: Lab) -> Outcome:
    m, samples = lab.choose(quick=(20, 2**20), full=(50, 10**8), tiny=(12, 2**15))
    large = _LARGE_PER_INPUT * m
    lab.note(
        f"m = {m}, eigenvalues of {large:g} and {_SMALL}, {samples:,} draws. Roughness is the "
        "RMS distance of ln P from a parabola in ln rank, over the ranks that `zipf.fit` uses."
    )
    rough = np.empty((len(BASES), len(MODES), REPEATS))
    curves: list[list[Line]] = [[] for _ in BASES]
    for number, (basis, case, repeat) in enumerate(np.ndindex(rough.shape)):
        columns = lab.rng(repeat).standard_normal((m, max(MODES)))
        if basis == 0:
            columns[:, 0] = 1
        top = np.linalg.qr(columns)[0][:, : MODES[case]]
        kernel = (large - _SMALL) * top @ top.T + _SMALL * np.eye(m)
        counts = process_counts(lab, kernel, samples, other_seed(lab.seed, number))
        rough[basis, case, repeat] = roughness(counts)
        if repeat == 0:
            curves[basis].append(rank_line(counts, f"{MODES[case]} large", case))
    relative = rough / rough[0, 0]
    quantity = "roughness over that of one constant mode"
    claims = [
        judge_counted("One constant mode gives a staircase.", "roughness", rough[0, 0], above=0.2),
        judge_counted("A second mostly washes it out.", quantity, relative[0, 1], below=0.5),
        judge_counted("With five it is almost smooth.", quantity, relative[0, 2], below=0.25),
        judge_counted(
            "One random mode gives a staircase too.", "roughness", rough[1, 0], above=0.2
        ),
    ]
    row = [
        Panel(title, "Rank", "P(f)" * (basis == 0), curves[basis], "xy")
        for basis, title in enumerate(BASES)
    ]
    return Outcome(claims, [row])


def roughness(counts: FunctionCounts) -> float:
    """Every decade of ranks has the same weight."""
    ranks, drawn = fitted_points(counts)
    if not len(ranks):
        return math.nan
    x, y = np.log(ranks), np.log(drawn)
    residuals = y - np.polyval(np.polyfit(x, y, 2, w=ranks**-0.5), x)
    return math.sqrt(np.average(residuals**2, weights=1 / ranks))
