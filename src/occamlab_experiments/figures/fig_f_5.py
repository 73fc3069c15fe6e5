"""Fig. F.5: how Zipf's line depends on the number of commonest functions that it leaves out."""

import numpy as np

from occamlab_experiments import datasets, prior_runs
from occamlab_experiments.claims import judge
from occamlab_experiments.lab import Lab, Outcome
from occamlab_experiments.panels import Panel
from occamlab_experiments.prior_runs import MIDDLING, SKIPS, Prior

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
        name, repeats = f"{prior.name}, m = {m}", prior.curves(lab, m)
        amplitudes = np.array([[curve.amplitudes[skip] for curve in repeats] for skip in SKIPS])
        claims += [
            judge(
                f"{name}: the line hardly depends on s, from {SKIPS[0]} to {SKIPS[-1]}.",
                "its highest amplitude over its lowest",
                amplitudes.max(axis=0) / amplitudes.min(axis=0),
                below=2,
            ),
            prior_runs.line_claim(repeats),
        ]
        lines = [
            repeats[0].zipf_line(color, skip=skip, label=f"s = {skip}")
            for color, skip in enumerate(SKIPS, 1)
        ]
        panels.append(Panel(name, "Rank", "P(f)", [repeats[0].line(None, 0), *lines], "xy"))
    return Outcome(claims, [panels])
