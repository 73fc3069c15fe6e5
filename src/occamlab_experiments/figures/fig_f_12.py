"""Fig. F.12: a prior over classes of growing capacity, from Zipfian to steeper."""

import numpy as np

from occamlab import FunctionCounts, zipf
from occamlab_experiments.harness import Lab, Outcome, Panel, averaged, judge_counted, other_seed
from occamlab_experiments.setups.zipf.ranks import (
    ZIPFIAN,
    counted_exponent,
    fitted_points,
    rank_line,
    slope,
)

INPUTS, REPEATS = 20, 3


def run(lab: Lab) -> Outcome:
    samples = lab.choose(quick=2**19, full=10**8, tiny=2**16)
    decays = lab.choose(quick=(0.1, 0.3, 1.0, 2.0, 3.0), tiny=(0.3, 1.0))
    lab.note(f"Each of {REPEATS} repeats draws {INPUTS} points and {samples:,} functions.")
    exponents, curves = np.empty((len(decays), REPEATS)), []
    tails = exponents.copy()
    for number, (case, repeat) in enumerate(np.ndindex(exponents.shape)):
        x, seed = lab.rng(repeat).random(INPUTS), other_seed(lab.seed, number)
        counts = zipf.structured_prior(x, samples, decay=decays[case], seed=seed)
        exponents[case, repeat] = counted_exponent(counts)
        tails[case, repeat] = _tail_exponent(counts)
        if repeat == 0:
            curves.append(rank_line(counts, f"a = {decays[case]:g}", case))
    slow, fast = (f"alpha at a = {decay:g}" for decay in (decays[0], decays[-1]))
    claims = [
        judge_counted("A slow decay gives Zipf's law.", slow, exponents[0], **ZIPFIAN),
        judge_counted("A fast one is super-Zipfian.", fast, exponents[-1], above=ZIPFIAN["below"]),
        judge_counted(
            "The faster the decay, the steeper the prior.",
            "rise in alpha from one a to the next",
            np.diff(exponents, axis=0),
            above=0,
        ),
        judge_counted(
            "Past its flat head, a fast decay is super-Zipfian.",
            f"{fast}, over the last decade of ranks counted well",
            tails[-1],
            above=ZIPFIAN["below"],
        ),
    ]
    lines = [averaged(decays, exponents, "From rank 3"), averaged(decays, tails, "Last decade", 1)]
    row = [
        Panel("P(K) ∝ exp(-aK)", "Rank", "P(f)", curves, "xy"),
        Panel("", "Decay a", "Exponent α", lines),
    ]
    return Outcome(claims, [row])


def _tail_exponent(counts: FunctionCounts) -> float:
    ranks, drawn = fitted_points(counts)
    kept = ranks > ranks.max(initial=0) / 10
    return slope(np.log(ranks[kept]), np.log(drawn[kept])) if kept.any() else np.nan
