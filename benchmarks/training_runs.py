"""One training run of one optimiser on one task."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from prodigyopt import Prodigy
from pytorch_optimizer import SOAP
from schedulefree import AdamWScheduleFree
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, LRScheduler

from benchmarks.training_tasks import Examples, Task
from occamlab import optim

Scheduled = tuple[Optimizer, LRScheduler | None]
Setup = Callable[[nn.Module, int], Scheduled]


class MuonWithAdamW(torch.optim.AdamW):
    """torch's Muon takes hidden matrices alone, so it gets convolutions as flattened views."""

    def __init__(self, model: nn.Module, **options) -> None:
        tables = {m.weight for m in model.modules() if isinstance(m, nn.Embedding)}
        hidden = [p for p in model.parameters() if p.ndim > 1 and p not in tables][:-1]
        self.views = {p: _flattened(p.detach()) for p in hidden}
        self.muon = torch.optim.Muon(self.views.values(), **options)
        others = [p for p in model.parameters() if p not in self.views]
        super().__init__(others, self.muon.defaults["lr"])

    def step(self) -> None:
        for parameter, view in self.views.items():
            view.grad, parameter.grad = _flattened(parameter.grad), None
        self.muon.param_groups[0]["lr"] = self.param_groups[0]["lr"]
        self.muon.step()
        super().step()


def _flattened(weight: torch.Tensor) -> torch.Tensor:
    return weight.movedim(1, -1).view(len(weight), -1)  # convolutions have their channels last


def _decayed(optimizer: Optimizer, steps: int) -> Scheduled:
    return optimizer, LambdaLR(optimizer, lambda t: min((t + 1) / (0.05 * steps), 1 - t / steps))


def adamw(model: nn.Module, steps: int, **options) -> Scheduled:
    return _decayed(torch.optim.AdamW(model.parameters(), **options), steps)


def _prodigy(model: nn.Module, steps: int, lr: float = 1.0) -> Scheduled:
    prodigy = Prodigy(model.parameters(), d_coef=lr)
    return prodigy, CosineAnnealingLR(prodigy, steps)  # both as its authors advise


def _schedule_free(model: nn.Module, steps: int, **options) -> Scheduled:
    optimizer = AdamWScheduleFree(model.parameters(), warmup_steps=steps // 20, **options)
    optimizer.train()
    return optimizer, None


OPTIMIZERS: dict[str, Callable[..., Scheduled]] = {
    "Adam": lambda model, _: (torch.optim.Adam(model.parameters()), None),
    "AdamW": adamw,
    "Muon": lambda model, steps, **options: _decayed(MuonWithAdamW(model, **options), steps),
    "SOAP": lambda model, steps, **options: _decayed(SOAP(model.parameters(), **options), steps),
    "Schedule-free": _schedule_free,
    "Prodigy": _prodigy,
    "AGD": lambda model, _: (optim.AGD(optim.initialize(model)), None),
    "Modular": lambda model, steps: (optim.Modular(model, steps=steps), None),
    "Modular without steps": lambda model, _: (optim.Modular(model), None),
}


@dataclass
class Run:
    model: nn.Module
    optimizer: Optimizer
    scheduler: LRScheduler | None
    batches: Iterator[Examples]
    test: Examples

    @classmethod
    def start(cls, task: Task, setup: Setup, folder: Path, seed: int) -> "Run":
        """All use cross-entropy and the same first weights, except that AGD draws its own."""
        train, test = task.data(folder, seed)
        torch.manual_seed(seed)
        model = task.model(tuple(train[0].shape[1:]), task.classes)
        if train[0].ndim == 4:
            model = model.to(memory_format=torch.channels_last)  # far faster on a CPU
        return cls(model, *setup(model, task.steps), _batches(train, task.batch, seed), test)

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
        logits = torch.cat([self.model(part) for part in x.split(128)]).flatten(0, -2)
        return {
            "accuracy": 100 * (logits.argmax(dim=1) == y.flatten()).double().mean().item(),
            "loss": nn.functional.cross_entropy(logits, y.flatten()).item(),
        }


def _batches(examples: Examples, size: int, seed: int) -> Iterator[Examples]:
    x, y = examples
    generator = torch.Generator().manual_seed(seed)
    while True:
        order = torch.randperm(len(y), generator=generator)
        for rows in order[: len(y) // size * size].split(size):
            yield x[rows], y[rows]
