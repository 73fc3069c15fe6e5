"""Chapter 7's runs: what one is told, what it records, and tuning its rate."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import nn

from occamlab import InputError
from occamlab.models import parameterize, repeatable
from occamlab.optim import AGD, initialize
from occamlab_experiments.data.images import Images
from occamlab_experiments.harness import MAX_SEED, Lab
from occamlab_experiments.setups.optimizers.networks import NETWORKS
from occamlab_experiments.training.loop import Loop, batches_in
from occamlab_experiments.training.trainer import Repeats, Trace, TrainedRun, Trainer

RATES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
TRAIN_ROWS = 2_000  # that the training loss and accuracy are measured on
_EPOCHS_A_RECORD = 2  # at most


@dataclass(frozen=True)
class OptimizerRecipe:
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

    def run(self, lab: Lab, images: Images, repeat: int) -> TrainedRun:
        recipe = replace(self, width=min(self.width, 4), epochs=1) if lab.tiny else self
        traces = _traces(recipe, images, int(lab.rng(repeat).integers(MAX_SEED)), lab.device)
        lab.runs.append({"data": images.name, **asdict(recipe), "repeat": repeat, "traces": traces})
        return TrainedRun(traces)


def first_accuracies(
    trainer: Trainer, recipe: OptimizerRecipe, rates: Sequence[float]
) -> np.ndarray:
    """The first seed's test accuracy at each rate."""
    sweep = trainer.repeat([replace(recipe, rate=rate) for rate in rates], 1)
    return np.concatenate([trial.final("test_accuracy") for trial in sweep])


def tuned(trainer: Trainer, recipe: OptimizerRecipe, rates: Sequence[float]) -> Repeats:
    """At the rate that is best on the test set, which favours a baseline."""
    best = rates[int(first_accuracies(trainer, recipe, rates).argmax())]
    return trainer.one(replace(recipe, rate=best))


def _traces(recipe: OptimizerRecipe, images: Images, seed: int, device: str) -> dict[str, Trace]:
    """Each has "epoch" and "mean"; those of steps also have "low" and "high".

    Accuracies are in percent. Once a run has diverged, its loss is infinite and it is at chance.
    """
    model = _model(recipe, images, seed).to(device)
    optimizer = _optimizer(recipe, model)
    if recipe.loss == "square":  # the published runs descend twice the loss that the text defines
        for parameter in model.parameters():
            parameter.register_hook(lambda gradient: 2 * gradient)
    epoch = images.passes * batches_in(len(images.train), recipe.batch_size)
    steps = recipe.epochs * epoch
    every = min(math.ceil(steps / recipe.records), _EPOCHS_A_RECORD * epoch)
    loop = Loop(
        steps=steps,
        batch_size=recipe.batch_size,
        loss=recipe.loss,
        seed=seed,
        augment=images.augment,
        every=every if recipe.records > 1 else None,
        train_rows=TRAIN_ROWS,
        channels_last=recipe.network in ("ResNet", "VGG"),
    )
    watcher = _StepWatcher(model, optimizer, recipe.track_updates)
    history = loop.run(model, optimizer, images.train, images.test, watcher)
    due = np.array(loop.measured_steps)
    traces = {name: _windows(values, steps, epoch) for name, values in watcher.seen.items()}
    for part in ("train", "test"):
        losses, errors = (
            np.array([history[step][key] if step in history else lost for step in due])
            for key, lost in ((f"{part}_loss", np.inf), (f"{part}_error", 1 - images.chance))
        )
        traces[f"{part}_loss"] = {"epoch": due / epoch, "mean": losses}
        traces[f"{part}_accuracy"] = {"epoch": due / epoch, "mean": 100 * (1 - errors)}
    return traces


def _model(recipe: OptimizerRecipe, images: Images, seed: int) -> nn.Module:
    with repeatable(seed):
        model = NETWORKS[recipe.network](images.shape, images.outputs, recipe.depth, recipe.width)
        if recipe.scheme is not None:
            return parameterize(model, recipe.scheme, optimizer="adam")
    return initialize(model, seed=seed) if recipe.optimizer == "AGD" else model


def _optimizer(recipe: OptimizerRecipe, model: nn.Module) -> torch.optim.Optimizer:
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
    def __call__(self, step: int) -> None:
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
