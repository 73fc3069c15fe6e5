"""Tasks, claims and panels that the experiments on posteriors and effective priors share."""

import math
from typing import Any

import numpy as np

from occamlab import Agreement, Estimate, Learned, Posteriors
from occamlab.data import Dataset
from occamlab.models import Gaussian
from occamlab_experiments.data.pixels import as_images, shrunk
from occamlab_experiments.harness import Lab, Line, Panel, other_seed

STRONG = 0.7  # a rank correlation
_POINTS = 300


def images(lab: Lab, data: Dataset, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Random images with a mean square pixel of 1, and whether each is in the later classes."""
    chosen = lab.rng().permutation(len(data))[:rows]
    x = as_images(data)[chosen]
    if not lab.full:
        x = shrunk(x, 7 if x.shape[2] == 28 else 8)
    lab.note(
        f"{data.name}: {len(x):,} images of {x.shape[2]} x {x.shape[3]} pixels, the first half of "
        "the classes against the rest."
    )
    return x / np.sqrt((x**2).mean()), (data.y[chosen] >= len(data.classes) // 2).astype(np.int64)


def learners(
    lab: Lab, model: str, init: Gaussian, x: np.ndarray, y: np.ndarray, m: int
) -> Posteriors:
    options: dict[str, Any] = {
        "init": init,
        "seed": lab.seed,
        "executor": lab.executor,
        "device": lab.device,
    }
    return Posteriors(model, x, y, m, **options)


def train(
    lab: Lab, task: Posteriors, runs: int, optimizer: str, lr: float, batch_size: int, **more: Any
) -> Learned:
    """By default on the square loss, whose targets are the limits' too."""
    options = {"optimizer": optimizer, "lr": lr, "batch_size": batch_size, "loss": "mse", **more}
    learned = task.trained(runs, seed=other_seed(lab.seed, len(lab.runs)), **options)
    name, ensemble = f"{task.model}, {optimizer}, batches of {batch_size}", learned.ensemble
    assert ensemble is not None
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
