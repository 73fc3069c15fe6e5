"""Fig. F.6: an FCN, a CNN and a ResNet put the same functions in different orders."""

import math
from itertools import combinations, product

import numpy as np

from occamlab import Agreement, compare_counts
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, in_rows, judge_counted
from occamlab_experiments.setups.zipf import architectures
from occamlab_experiments.setups.zipf.architectures import CHEAP, MIDDLING, Architecture

_POINTS = 1000


def run(lab: Lab) -> Outcome:
    name, pictures = architectures.cifar_10(lab)
    m = lab.choose(quick=20, tiny=8)
    lab.note(f"{name}: each repeat has {m} images, and two samples of each prior.")
    priors = [
        Architecture("FCN", "mlp", pictures, 4 * CHEAP),
        Architecture("CNN", "cnn", pictures, 2 * MIDDLING),
        Architecture("ResNet-18", architectures.resnet(lab), pictures, MIDDLING),
    ]
    samples = {p.name: [list(p.counts(lab, m, draw=draw)) for draw in (0, 1)] for p in priors}
    found = {
        (a, b): [
            compare_counts(*pair, seed=lab.seed)
            for pair in zip(samples[a][0], samples[b][1], strict=True)
        ]
        for a, b in product(samples, repeat=2)
    }
    correlations = {pair: np.array(list(map(_correlation, each))) for pair, each in found.items()}
    lab.runs += [
        {"name": " against ".join(pair), "rank_correlation": values}
        for pair, values in correlations.items()
    ]
    claims = []
    for a, b in combinations(samples, 2):
        between = 1 - (correlations[a, b] + correlations[b, a]) / 2
        noise = 1 - np.minimum(correlations[a, a], correlations[b, b])
        claims.append(
            judge_counted(
                f"The {a} and the {b} order functions far more differently than noise would.",
                "log2 of 1 - rank correlation, between them over within the noisier",
                np.log2(between / np.maximum(noise, np.finfo(float).eps)),
                above=1,
            )
        )
    panels = [_panel(a, b, found[a, b][0]) for b, a in product(samples, repeat=2)]
    return Outcome(claims, in_rows(panels, len(priors)))


def _correlation(found: Agreement) -> float:
    return found.rank_correlation.value if found.rank_correlation else math.nan


def _panel(a: str, b: str, found: Agreement) -> Panel:
    x, y = found.ranks[:, :_POINTS]
    ends = [1, max(x.max(initial=2), y.max(initial=2))]
    lines = [Line(x, y, style="."), Line(ends, ends, color=1, style="--")]
    return Panel(f"Correlation {_correlation(found):.2f}", f"Rank, {a}", f"Rank, {b}", lines, "xy")
