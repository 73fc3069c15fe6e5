"""One training run of one optimiser on one task."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from prodigyopt import Prodigy
from schedulefree import AdamWScheduleFree
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, LRScheduler

from benchmarks.training_tasks import Examples, Task
from occamlab import optim

BATCH = 128
ADAM_RATES = (3e-4, 1e-3, 3e-3, 1e-2, 3e-2)
EXTRA_RATE = 1e-1  # tried wherever the largest of the five is the best

Setup = Callable[[nn.Module, int], tuple[torch.optim.Optimizer, LRScheduler | None]]


def tuned_adam(rate: float) -> Setup:
    def setup(model: nn.Module, steps: int) -> tuple[torch.optim.Optimizer, LRScheduler]:
        adam = torch.optim.Adam(model.parameters(), rate)
        return adam, LambdaLR(adam, lambda step: min((step + 1) / (0.05 * steps), 1 - step / steps))

    return setup


def _prodigy(model: nn.Module, steps: int) -> tuple[torch.optim.Optimizer, LRScheduler]:
    prodigy = Prodigy(model.parameters())
    return prodigy, CosineAnnealingLR(prodigy, steps)  # as its authors advise


OPTIMIZERS: dict[str, Setup] = {
    "Adam": lambda model, _: (torch.optim.Adam(model.parameters()), None),
    **{f"Adam {rate:g}": tuned_adam(rate) for rate in (*ADAM_RATES, EXTRA_RATE)},
    "Prodigy": _prodigy,
    "Schedule-free": lambda model, steps: (
        AdamWScheduleFree(model.parameters(), warmup_steps=steps // 20),
        None,
    ),
    "AGD": lambda model, _: (optim.AGD(model), None),
    "Modular": lambda model, steps: (optim.Modular(model, steps=steps), None),
}


@dataclass
class Run:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    scheduler: LRScheduler | None
    batches: Iterator[Examples]
    test: Examples

    @classmethod
    def start(cls, task: Task, name: str, folder: Path, seed: int) -> "Run":
        """All use cross-entropy and the same first weights, except that AGD draws its own."""
        train, test = task.data(folder, seed)
        torch.manual_seed(seed)
        model = task.model(tuple(train[0].shape[1:]), task.classes)
        if name == "AGD":
            optim.initialize(model, seed=seed)
        if train[0].ndim == 4:
            model = model.to(memory_format=torch.channels_last)  # far faster on a CPU
        optimizer, scheduler = OPTIMIZERS[name](model, task.steps)
        if isinstance(optimizer, AdamWScheduleFree):
            optimizer.train()
        return cls(model, optimizer, scheduler, _batches(train, seed), test)

    def train(self, steps: int) -> None:
        for _ in range(steps):
            x, y = next(self.batches)
            self.optimizer.zero_grad()
            nn.functional.cross_entropy(self.model(x).flatten(0, -2), y.flatten()).backward()
            self.optimizer.step()
            if self.scheduler:
                self.scheduler.step()

    @torch.no_grad()
    def score(self) -> dict[str, float]:
        if isinstance(self.optimizer, AdamWScheduleFree):
            self.optimizer.eval()
            for _ in range(50):  # BatchNorm's statistics must be those of the averaged weights
                self.model(next(self.batches)[0])
        self.model.eval()
        x, y = self.test
        logits = torch.cat([self.model(part) for part in x.split(BATCH)]).flatten(0, -2)
        return {
            "accuracy": 100 * (logits.argmax(dim=1) == y.flatten()).double().mean().item(),
            "loss": nn.functional.cross_entropy(logits, y.flatten()).item(),
        }


def _batches(examples: Examples, seed: int) -> Iterator[Examples]:
    x, y = examples
    generator = torch.Generator().manual_seed(seed)
    while True:
        order = torch.randperm(len(y), generator=generator)
        for rows in order[: len(y) // BATCH * BATCH].split(BATCH):
            yield x[rows], y[rows]
