"""Fig. F.5: how Zipf's line depends on the number of commonest functions that it leaves out."""

import numpy as np

from occamlab import zipf
from occamlab.experiments import datasets, prior_runs
from occamlab.experiments.claims import judge
from occamlab.experiments.lab import Lab, Outcome
from occamlab.experiments.lines import rank_line
from occamlab.experiments.prior_runs import MIDDLING, Prior
from occamlab.report.experiments import Panel

SKIPS = (2, 10, 100)
SIZES = (100, 30, 500)


def run(lab: Lab) -> Outcome:
    fashion, (cifar, pictures) = (
        datasets.mnist_or_digits(lab, "fashion-mnist"),
        prior_runs.cifar_10(lab),
    )
    priors = [
        Prior(fashion.name, "mlp", fashion.x),
        Prior(f"{cifar}, 5 classes", "mlp", pictures, outputs=5),
        Prior(fashion.name, "mlp", fashion.x, MIDDLING),
    ]
    claims, panels = [], []
    for prior, m in zip(priors, SIZES, strict=True):
        name, repeats = f"{prior.name}, m = {m}", prior.count(lab, m)
        amplitudes = np.array(
            [[zipf.normalization(c, skip=s).value for c in repeats] for s in SKIPS]
        )
        claims += [
            judge(
                f"{name}: the line hardly depends on s, from {SKIPS[0]} to {SKIPS[-1]}.",
                "its highest amplitude over its lowest",
                amplitudes.max(axis=0) / amplitudes.min(axis=0),
                below=2,
            ),
            *prior_runs.line_claims(prior.name, {f"m = {m}": repeats}),
        ]
        lines = [
            prior_runs.zipf_line(repeats[0], color, skip=skip, label=f"s = {skip}")
            for color, skip in enumerate(SKIPS, 1)
        ]
        panels.append(Panel(name, "Rank", "P(f)", [rank_line(repeats[0], None, 0), *lines], "xy"))
    return Outcome(claims, [panels])
