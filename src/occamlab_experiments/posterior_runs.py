"""Tasks, claims and panels that the experiments on posteriors and effective priors share."""

import math

import numpy as np

from occamlab._core.estimate import Estimate
from occamlab._core.seeds import generator
from occamlab.counts.agreement import Agreement
from occamlab.data import Dataset
from occamlab.models import Gaussian
from occamlab.models.reading.network import read
from occamlab.workflows.posterior.limits import Learned, Problem, Training, other_seed
from occamlab_experiments.lab import Lab
from occamlab_experiments.panels import Line, Panel
from occamlab_experiments.pixels import as_images, shrunk

STRONG = 0.7  # a rank correlation
_POINTS = 300


def images(lab: Lab, data: Dataset, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Random images with a mean square pixel of 1, and whether each is in the later classes."""
    chosen = generator(lab.seed).permutation(len(data))[:rows]
    x = as_images(data)[chosen]
    if lab.scale == "quick":
        x = shrunk(x, 7 if x.shape[2] == 28 else 8)
    lab.note(
        f"{data.name}: {len(x):,} images of {x.shape[2]} x {x.shape[3]} pixels, the first half of "
        "the classes against the rest."
    )
    return x / np.sqrt((x**2).mean()), (data.y[chosen] >= len(data.classes) // 2).astype(np.int64)


def problem(lab: Lab, model: str, init: Gaussian, x: np.ndarray, y: np.ndarray, m: int) -> Problem:
    return Problem(
        read(model, x[:m], init=init, outputs=1, device=lab.device), x, y, m, lab.executor
    )


def train(lab: Lab, task: Problem, training: Training, runs: int) -> Learned:
    learned, ensemble = task.train(training, runs, other_seed(lab.seed, len(lab.runs)))
    name = f"{task.network.description}, {training.optimizer}, batches of {training.batch_size}"
    if ensemble.warning:
        lab.note(f"{name}: {ensemble.warning}.")
    lab.runs.append(
        {
            "name": name,
            "runs": runs,
            "unfitted": ensemble.unfitted,
            "mean_steps": float(ensemble.steps.mean()),
            "test_error": learned.error.value,
        }
    )
    return learned


def difference(left: Estimate | None, right: Estimate | None, scale: float = 1) -> Estimate | None:
    if left is None or right is None:
        return None
    stderr = math.hypot(left.stderr or 0, right.stderr or 0)
    return Estimate(scale * (left.value - right.value), scale * stderr, "a difference")


def probability_panel(title: str, names: tuple[str, str], found: Agreement) -> Panel:
    x, y = found.probabilities[:, found.probabilities.all(axis=0)][:, :_POINTS]
    ends = [min(x.min(initial=0.01), y.min(initial=0.01)), 1]
    lines = [Line(x, y, style="."), Line(ends, ends, color=1, style="--")]
    if found.boundary:
        lines.append(Line([found.boundary.value] * 2, ends, "90% boundary", 2, ":"))
    return Panel(title, f"P(f), {names[0]}", f"P(f), {names[1]}", lines, "xy")
