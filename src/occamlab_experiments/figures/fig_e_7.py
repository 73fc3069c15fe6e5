"""Fig. E.7: P(K) by three measures, for an ordered, a chaotic and the uniform prior."""

import numpy as np
from scipy.stats import wasserstein_distance

from occamlab.complexity import entropy
from occamlab.data import hypercube
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge
from occamlab_experiments.setups.complexity import commonest, measured
from occamlab_experiments.setups.occam.priors import CHAOTIC, INPUTS, ORDERED, REPEATS, N, Net

BINS = {"K_LZ": 7, "Entropy": 0.04, "K_DNF": 7}
COLORS = {"σ_w=1": 0, "σ_w=8": 3, "Uniform": 2}


def run(lab: Lab) -> Outcome:
    draws = lab.choose(quick=6400, full=1_000_000, tiny=128)
    lab.note(
        f"Each of {REPEATS} repeats draws {draws:,} functions, with the priors of fig-4.1. Boolean "
        "complexity is K_DNF, the literals of the shortest DNF or CNF."
    )
    x = hypercube(N)
    found = [
        [
            _measures(lab, np.repeat(*commonest(net.sample(x, draws, seed, lab.executor)), axis=0))
            for seed in net.seeds(lab)
        ]
        for net in (Net(ORDERED), Net(CHAOTIC))
    ]
    coins = lab.rng().integers(2, size=(REPEATS, draws, INPUTS), dtype=np.uint8)
    found.append([_measures(lab, tables) for tables in coins])
    claims = []
    panels: list[Panel] = []
    for (name, step), values in zip(BINS.items(), np.moveaxis(np.array(found), 2, 0), strict=True):
        ratios = [
            wasserstein_distance(chaotic, uniform) / wasserstein_distance(ordered, uniform)
            for ordered, chaotic, uniform in zip(*values, strict=True)
        ]
        statement = f"By {name}, the chaotic prior is much closer to uniform than the ordered is."
        claims.append(judge(statement, "ratio of Wasserstein distances", ratios, below=0.5))
        lines = []
        for (label, color), drawn in zip(COLORS.items(), values, strict=True):
            cells, counts = np.unique(drawn // step, return_counts=True)
            shown = None if panels else label
            lines.append(Line(cells * step, counts / drawn.size, shown, color, ".-"))
        panels.append(Panel("", name, "" if panels else "Share of draws", lines, "y"))
    return Outcome(claims, [panels])


def _measures(lab: Lab, tables: np.ndarray) -> np.ndarray:
    return np.array(
        [measured(lab, tables, "lz"), entropy(tables), measured(lab, tables, "literals")]
    )
