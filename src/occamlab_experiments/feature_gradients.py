"""Two VGG-16s side by side, and the gradients that reach their blocks: Figs. 6.8 and 6.11."""

import math
from collections.abc import Callable

import numpy as np
from torch import nn

from occamlab_experiments.feature_networks import VGG_BLOCKS
from occamlab_experiments.feature_runs import Results, Trial
from occamlab_experiments.lab import Lab
from occamlab_experiments.panels import Line, Panel


def vgg_trial(lab: Lab, name: str, network: Callable[..., nn.Sequential]) -> Trial:
    rows = lab.choose(quick=2000, full=None)
    return Trial(name=name, network=network, quick_steps=300, rows=rows, layers=VGG_BLOCKS[1:2])


def gradient_row(*trials: Results) -> list[Panel]:
    """The first repeat's accuracies, then a panel of gradient norms for each trial."""
    accuracies, panels = [], list[Panel]()
    for color, trial in enumerate(trials):
        run = trial.runs[0]
        steps = [record.step for record in run.history]
        for part, label, style in (("test", trial.name, "-"), ("train", None, "--")):
            right = [1 - getattr(record, f"{part}_error") for record in run.history]
            accuracies.append(Line(steps, right, label, color, style))
        lines = [
            Line(run.steps, run.gradients.get(name, []), None if color else name, number)
            for number, name in enumerate((*VGG_BLOCKS[::2], "head"))
        ]
        panels.append(Panel(trial.name, "Step", "Gradient norm", lines, "y"))
    return [Panel("", "Step", "Test and (dashed) training accuracy", accuracies), *panels]


def log_gradient(trial: Results, name: str) -> np.ndarray:
    """For each repeat, the mean over training of log10 of a part's gradient norm."""
    with np.errstate(divide="ignore"):
        return np.array([np.log10(r.gradients.get(name, math.nan)).mean() for r in trial.runs])
