"""One training run: what it is told, and what it records."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.models import parameterize
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.optim import AGD, initialize
from occamlab.training.loop import Settings, fit, steps_for
from occamlab.training.scoring import Scorer
from occamlab_experiments.images import Images
from occamlab_experiments.networks import NETWORKS

Trace = dict[str, np.ndarray]

TRAIN_ROWS = 2_000  # that the training loss and accuracy are measured on
_EPOCHS_A_RECORD = 2  # at most


@dataclass(frozen=True)
class Recipe:
    """A network and how to train it.

    Attributes:
        optimizer: "AGD", which starts from its own initialisation, "Adam", "SGD" or "Prodigy".
        rate: The learning rate, or Prodigy's d0.
        scheme: A parameterisation for Adam, in place of torch's initialisation.
        records: The fewest times to evaluate after the start. With 1, only the end is evaluated.
        track_updates: Record the relative size of each step.
    """

    network: str
    depth: int
    width: int
    epochs: int
    batch_size: int = 128
    loss: str = "square"
    optimizer: str = "AGD"
    rate: float = 1.0
    scheme: str | None = None
    records: int = 6
    track_updates: bool = False

    @property
    def title(self) -> str:
        return f"{self.network}-{self.depth}, width {self.width}"


def train(recipe: Recipe, images: Images, seed: int, device: str) -> dict[str, Trace]:
    """Traces by name, each with "epoch" and "mean"; those of steps also have "low" and "high".

    Accuracies are in percent. Once a run has diverged, its loss is infinite and it is at chance.
    """
    model = _model(recipe, images, seed).to(device)
    optimizer = _optimizer(recipe, model)
    if recipe.loss == "square":  # the published runs descend twice the loss that the text defines
        for parameter in model.parameters():
            parameter.register_hook(lambda gradient: 2 * gradient)
    epoch = steps_for(images.passes, len(images.train), recipe.batch_size)
    steps = recipe.epochs * epoch
    every = min(math.ceil(steps / recipe.records), _EPOCHS_A_RECORD * epoch)
    settings = Settings(
        steps=steps,
        batch_size=recipe.batch_size,
        loss=recipe.loss,
        augment=images.shape if images.crop_and_flip else None,
        evaluate_every=every if recipe.records > 1 else None,
        train_rows=TRAIN_ROWS,
        seed=seed,
    )
    watcher = _StepWatcher(model, optimizer, recipe.track_updates)
    run = fit(
        model,
        optimizer,
        images.train,
        settings,
        test=images.test,
        scorer=Scorer(channels_last=recipe.network in ("ResNet", "VGG")),
        on_step=watcher,
        label=f"{recipe.title}, {recipe.optimizer}",
    )
    due = np.array([*range(0, steps, every), steps] if settings.evaluate_every else [steps])
    records = {record.step: vars(record) for record in run.history}
    traces = {name: _windows(values, steps, epoch) for name, values in watcher.seen.items()}
    for part in ("train", "test"):
        losses, errors = (
            np.array([records[step][key] if step in records else lost for step in due])
            for key, lost in ((f"{part}_loss", np.inf), (f"{part}_error", 1 - images.chance))
        )
        traces[f"{part}_loss"] = {"epoch": due / epoch, "mean": losses}
        traces[f"{part}_accuracy"] = {"epoch": due / epoch, "mean": 100 * (1 - errors)}
    return traces


def _model(recipe: Recipe, images: Images, seed: int) -> nn.Module:
    with borrowed_generators(generator(seed)):
        model = NETWORKS[recipe.network](images.shape, images.classes, recipe.depth, recipe.width)
        if recipe.scheme is not None:
            return parameterize(model, recipe.scheme, optimizer="adam")
    return initialize(model, seed=seed) if recipe.optimizer == "AGD" else model


def _optimizer(recipe: Recipe, model: nn.Module) -> torch.optim.Optimizer:
    if recipe.optimizer == "AGD":
        return AGD(model)
    if recipe.optimizer == "SGD":
        return torch.optim.SGD(model.parameters(), recipe.rate)
    if recipe.optimizer == "Adam":
        eps = 1e-16 if recipe.scheme else 1e-8
        return torch.optim.Adam(model.parameters(), recipe.rate, eps=eps, fused=True)
    try:
        from prodigyopt import Prodigy
    except ImportError:
        raise InputError(
            "This experiment needs Prodigy. Install it with: pip install 'occamlab[experiments]'"
        ) from None
    return Prodigy(model.parameters(), d0=recipe.rate)


class _StepWatcher:
    """Collects AGD's automatic rate and, if asked, the mean over layers of |ΔW| / |W|."""

    def __init__(self, model: nn.Module, optimizer: torch.optim.Optimizer, updates: bool) -> None:
        self._optimizer = optimizer
        self._before = {p: p.detach().clone() for p in model.parameters()} if updates else {}
        self.seen: dict[str, list[float]] = {"update": []} if updates else {}
        if isinstance(optimizer, AGD):
            self.seen["automatic_rate"] = []

    @torch.no_grad()
    def __call__(self, step: int, loss: float) -> None:
        if isinstance(self._optimizer, AGD):
            self.seen["automatic_rate"].append(self._optimizer.automatic_rate)
        if self._before:
            sizes = [now.dist(old) / old.norm() for now, old in self._before.items()]
            self.seen["update"].append(float(torch.stack(sizes).mean()))
            for now, old in self._before.items():
                old.copy_(now)


def _windows(values: list[float], steps: int, epoch: int) -> Trace:
    """Over windows that double in length through the first epoch, and then over each epoch."""
    ends = [2**power for power in range((epoch - 1).bit_length())]
    ends += range(epoch, steps + 1, epoch)
    parts = np.split(np.pad(values, (0, steps - len(values)), constant_values=np.nan), ends[:-1])
    low, mean, high = np.transpose([(part.min(), part.mean(), part.max()) for part in parts])
    return {"epoch": np.array(ends) / epoch, "low": low, "mean": mean, "high": high}
