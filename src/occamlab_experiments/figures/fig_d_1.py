"""Fig. D.1: how four complexity measures grow with n, on random functions and on parity."""

import numpy as np

from occamlab.dfcn import targets
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge, judge_exact
from occamlab_experiments.setups.complexity import SYMBOLS, measured

REPEATS, QUICK_FUNCTIONS = 3, 6


def run(lab: Lab) -> Outcome:
    sizes = np.arange(2, lab.choose(quick=10, tiny=8))
    each = lab.choose(quick=QUICK_FUNCTIONS, full=300)
    lab.note(f"Each of {REPEATS} repeats draws {each} random functions at each n.")
    generator, lengths = np.random.default_rng(lab.seed), 2.0**sizes
    drawn = [generator.integers(2, size=(REPEATS * each, 2**n)) for n in sizes]
    random, parities = {}, {}
    for measure in SYMBOLS:
        values = [measured(lab, tables, measure) for tables in drawn]
        random[measure] = np.reshape(values, (len(sizes), REPEATS, each)).mean(axis=2)
        parities[measure] = np.concatenate(
            [measured(lab, [targets.parity(int(n))], measure) for n in sizes]
        )
    expected = {"literals": sizes / 2, "weights": (sizes + 1) / 2, "clauses": np.ones(len(sizes))}
    at_7 = {measure: means[sizes == 7][0] / 2**7 for measure, means in random.items()}
    claims = [
        *(
            judge(
                f"At n = 7, {SYMBOLS[measure]} of a random function is roughly 2^n.",
                "mean over 2^n",
                at_7[measure],
                above=0.75,
                below=1.25,
            )
            for measure in ("literals", "lz")
        ),
        judge("Its K_C is slightly less.", "mean over 2^n", at_7["clauses"], above=0.75, below=1),
        judge_exact(
            "Parity has K_DNF = n 2^(n-1), K_θ = (n+1) 2^(n-1) and K_C = 2^n.",
            "largest difference",
            max(np.abs(parities[name] - lengths * share).max() for name, share in expected.items()),
            below=1,
        ),
        judge_exact(
            "Parity's K_LZ grows more slowly than its length.",
            "fitted exponent",
            np.polyfit(np.log(lengths), np.log(parities["lz"]), 1)[0],
            below=1,
        ),
    ]

    def panel(title: str, y_label: str, curves: dict[str, np.ndarray]) -> Panel:
        labels = [*SYMBOLS.values(), "2^n"] if y_label else [None] * (len(SYMBOLS) + 1)
        lines = [Line(sizes, curve, labels[i], i, "o-") for i, curve in enumerate(curves.values())]
        lines.append(Line(sizes, lengths, labels[-1], len(lines), ":"))
        return Panel(title, "Variables n", y_label, lines, "y")

    means = {measure: values.mean(axis=1) for measure, values in random.items()}
    row = [panel("Random functions", "Complexity", means), panel("Parity", "", parities)]
    return Outcome(claims, [row])
