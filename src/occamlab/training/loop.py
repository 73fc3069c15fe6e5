"""The training loop that `train`, the audit and the experiments share."""

import math
import re
import sys
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from occamlab._core.arguments import seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint
from occamlab._core.seeds import generator
from occamlab.counts.running.progress import progress
from occamlab.models.running.devices import device_of, is_out_of_memory, without_autocast
from occamlab.models.running.failures import explain
from occamlab.training.augmentation import crop_and_flip
from occamlab.training.checkpoints import Checkpoint
from occamlab.training.examples import Examples, batch_count, epoch_batches, in_batches, spread_rows
from occamlab.training.interrupts import held_interrupts
from occamlab.training.losses import loss_name, mean_loss, mistakes
from occamlab.training.scoring import Scorer
from occamlab.training.seeding import reseeding

MAX_STEPS = 10**9
_STEP_STREAM, _EVALUATION_STREAM = 2, 3


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides a run, besides the model, the optimiser and the data.

    Attributes:
        steps: `steps_for` turns epochs into these.
        augment: (channels, height, width) of the inputs, to crop and flip them; or None.
        evaluate_every: Steps between records, from step 0. The last step always gets one.
        train_rows, test_rows: The most rows that a record is measured on; None for all.
    """

    steps: int
    batch_size: int = 128
    loss: str = "cross-entropy"
    augment: tuple[int, ...] | None = None
    evaluate_every: int | None = None
    train_rows: int | None = 2000
    test_rows: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        whole_number("steps", self.steps, 1, MAX_STEPS)
        whole_number("batch_size", self.batch_size, 1)
        object.__setattr__(self, "loss", loss_name(self.loss))
        seed_number(self.seed)


@dataclass(frozen=True)
class Record:
    """Mean losses and error rates in eval mode, after `step` steps. None without test data."""

    step: int
    epoch: float
    train_loss: float
    train_error: float
    test_loss: float | None = None
    test_error: float | None = None


@dataclass
class Run:
    """How far a run got. If `diverged` gives a reason, the module's weights are of no use."""

    step: int = 0
    history: list[Record] = field(default_factory=list)
    diverged: str | None = None


def steps_for(epochs: int, rows: int, batch_size: int) -> int:
    return epochs * batch_count(rows, batch_size)


def fit(
    module: nn.Module,
    optimizer: Optimizer,
    train: Examples,
    settings: Settings,
    *,
    test: Examples | None = None,
    scheduler: LRScheduler | None = None,
    scorer: Scorer | None = None,
    device: torch.device | str | None = None,
    checkpoint: Checkpoint | None = None,
    on_step: Callable[[int, float], object] | None = None,
    label: str = "Training",
) -> Run:
    """Train `module` in place, and leave it in eval mode. The global random state is kept.

    `on_step(step, batch_loss)` is called after every update, counting from 1, while the gradients
    are still there. The scheduler steps with the optimiser. `device` is by default the module's;
    move the module first if the optimiser already holds state. A run that finds its `checkpoint`
    goes on from there, and ends as if it had never stopped.
    """
    device = next(module.to(device).parameters()).device
    loop = _Loop(module, optimizer, scheduler, scorer or Scorer(), train, test, settings, device)
    if checkpoint is not None:
        checkpoint = loop.identified(checkpoint)
        if checkpoint.resume(partial(loop.restore, checkpoint)):
            place = f"step {loop.run.step:,} of {settings.steps:,}"
            print(f"Resuming at {place}{checkpoint.phase and ' in a rehearsal'}.", file=sys.stderr)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        _blaming_the_batch(device, settings),
        without_autocast(device),
        reseeding(device) as reseed,
        progress(label, settings.steps - loop.run.step) as advance,
    ):
        try:
            while loop.run.step < settings.steps:  # again, if the caller's handler ignored a signal
                with held_interrupts() if checkpoint else nullcontext(bool) as interrupted:
                    saved_at = time.monotonic()
                    for loss in loop.steps(reseed):
                        advance(1)
                        if on_step is not None:
                            on_step(loop.run.step, loss)
                        loop.record_if_due()
                        stopping = interrupted() or loop.run.step == settings.steps
                        if checkpoint and (
                            stopping or time.monotonic() - saved_at >= checkpoint.seconds
                        ):
                            checkpoint.write(loop.state())
                            saved_at = time.monotonic()
                        if stopping:
                            break
        except FloatingPointError as error:
            loop.run.diverged = f"Training diverged after {loop.run.step:,} steps: {error}"
    module.zero_grad()
    module.eval()
    return loop.run


def scored_batches(
    module: nn.Module, scorer: Scorer, examples: Examples, most_rows: int | None, settings: Settings
) -> Generator[tuple[torch.Tensor, torch.Tensor], None, None]:
    """Scores in eval mode and their labels, a batch at a time. Take them all."""
    device = device_of(module.eval())
    with (
        _blaming_the_batch(device, settings),
        without_autocast(device),
        reseeding(device) as reseed,
    ):
        reseed(generator(settings.seed, _EVALUATION_STREAM))
        for rows in in_batches(spread_rows(len(examples), most_rows), settings.batch_size):
            x, y = examples.take(rows)
            with torch.no_grad(), _blaming_the_model():
                scores = scorer(module, x, device)
            yield scores, _labels(y, device)


def measure(
    module: nn.Module, scorer: Scorer, examples: Examples, most_rows: int | None, settings: Settings
) -> tuple[float, float]:
    """The mean loss and the error rate."""
    loss, wrong, total = 0.0, 0, 0
    with closing(scored_batches(module, scorer, examples, most_rows, settings)) as batches:
        for scores, labels in batches:
            with _blaming_the_model():
                loss += mean_loss(settings.loss, scores, labels).item() * labels.numel()
                wrong += int(mistakes(scores, labels).sum())
            total += labels.numel()
    return _finite(loss / total), wrong / total


@dataclass
class _Loop:
    module: nn.Module
    optimizer: Optimizer
    scheduler: LRScheduler | None
    scorer: Scorer
    train: Examples
    test: Examples | None
    settings: Settings
    device: torch.device
    run: Run = field(default_factory=Run)

    def __post_init__(self) -> None:
        self._frozen_norms = list(_frozen_norms(self.module))

    @property
    def steps_an_epoch(self) -> int:
        return batch_count(len(self.train), self.settings.batch_size)

    def steps(self, reseed: Callable[[np.random.Generator], None]) -> Iterator[float]:
        """Take the remaining steps, yielding each batch's loss."""
        settings, run = self.settings, self.run
        self._training_mode()
        if run.step == 0:
            self.record_if_due()
        while run.step < settings.steps:
            epoch, done = divmod(run.step, self.steps_an_epoch)
            batches = epoch_batches(len(self.train), settings.batch_size, settings.seed, epoch)
            for rows in batches[done : done + settings.steps - run.step]:
                rng = generator(settings.seed, _STEP_STREAM, run.step)
                reseed(rng)
                x, y = self.train.take(rows, rng)
                if settings.augment is not None:
                    x = crop_and_flip(x, settings.augment, rng)
                loss = self._update(x, y)
                run.step += 1
                yield loss

    def _update(self, x: np.ndarray, y: np.ndarray) -> float:
        self.module.zero_grad()
        with _blaming_the_model():
            scores = self.scorer(self.module, x, self.device)
            loss = mean_loss(self.settings.loss, scores, _labels(y, self.device))
            loss.backward()
        value = _finite(loss.item())
        self.optimizer.step()
        if self.scheduler is not None:
            self.scheduler.step()
        return value

    def _training_mode(self) -> None:
        self.module.train()
        for layer in self._frozen_norms:
            layer.training = False

    def record_if_due(self) -> None:
        step, every = self.run.step, self.settings.evaluate_every
        if step == self.settings.steps or (every and step % every == 0):
            self.run.history.append(self._record())
            self._training_mode()

    def _record(self) -> Record:
        settings, step = self.settings, self.run.step
        on = partial(measure, self.module, self.scorer, settings=settings)
        train = on(self.train, settings.train_rows)
        test = (None, None) if self.test is None else on(self.test, settings.test_rows)
        return Record(step, step / self.steps_an_epoch, *train, *test)

    def identified(self, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint, told what this run is."""
        tensors = [
            (name, tuple(p.shape), p.dtype, p.requires_grad)
            for name, p in self.module.named_parameters()
        ]
        layers = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(self.module))
        settings = {
            "optimizer": type(self.optimizer).__name__,
            "lr": float(self.optimizer.defaults.get("lr", 0)),
            **asdict(self.settings),
            **checkpoint.settings,
        }
        del settings["evaluate_every"], settings["train_rows"]  # they change no weight
        fingerprints = {
            "training data": self.train.fingerprint(),
            "test data": "" if self.test is None else self.test.fingerprint(),
            "model layers": fingerprint(layers, repr(tensors)),
            "scheduling": type(self.scheduler).__name__,
            **checkpoint.fingerprints,
        }
        return replace(checkpoint, settings=settings, fingerprints=fingerprints)

    def state(self) -> dict[str, Any]:
        return {
            "step": self.run.step,
            "device": self.device.type,
            "history": [asdict(record) for record in self.run.history],
            "model": self.module.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler and self.scheduler.state_dict(),
        }

    def _starts_as(self, first: list[Record], state: dict[str, Any]) -> bool:
        """Format 1 kept no more of its start than the first losses, and what did not learn."""
        for name, parameter in self.module.named_parameters():
            if not (parameter.requires_grad or state[name].allclose(parameter.cpu(), 1e-4, 1e-5)):
                return False
        if not first or first[0].step:
            return True
        then, now = ([r.train_loss, r.test_loss or 0] for r in (first[0], self._record()))
        return np.allclose(then, now, rtol=1e-4)

    def restore(self, checkpoint: Checkpoint, saved: dict[str, Any]) -> None:
        step, history = saved["step"], [Record(**record) for record in saved["history"]]
        if not 0 < step <= self.settings.steps or (step == self.settings.steps and not history):
            raise ValueError(f"it claims {step:,} steps, with {len(history):,} records")
        if (before := saved.get("device", "cpu")) != self.device.type:
            warnings.warn(
                f"The checkpoint was trained on {before}, and resumes on {self.device.type}. "
                "Rounding and dropout differ, so the run will not end as if it had never stopped.",
                RuntimeWarning,
                stacklevel=2,
            )
        elif saved["format"] == 1 and not self._starts_as(history[:1], saved["model"]):
            raise checkpoint.refusal("it had different starting weights")
        self.module.load_state_dict(saved["model"])
        self.optimizer.load_state_dict(saved["optimizer"])
        if self.scheduler is not None:
            self.scheduler.load_state_dict(saved["scheduler"])
        self.run = Run(step, history)


def _frozen_norms(module: nn.Module, around: Sequence[nn.Parameter] = ()) -> Iterator[nn.Module]:
    """Layers that came with running statistics, and whose parameters do not learn.

    One without parameters goes by the nearest module around it that has some.
    """
    parameters = list(module.parameters()) or around
    mean = getattr(module, "running_mean", None)
    has_statistics = torch.is_tensor(mean) and not is_lazy(mean) and mean.any()
    if has_statistics and not any(parameter.requires_grad for parameter in parameters):
        yield module
    for child in module.children():
        yield from _frozen_norms(child, parameters)


def _labels(y: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.as_tensor(y).to(device, torch.int64)


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise FloatingPointError(f"the loss is {loss}.")
    return loss


@contextmanager
def _blaming_the_batch(device: torch.device, settings: Settings) -> Iterator[None]:
    try:
        yield
    except (InputError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"{device} ran out of memory on batches of {settings.batch_size:,}. Lower "
            "batch_size: it changes the result, so that is not done for you."
        ) from error


@contextmanager
def _blaming_the_model() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The model failed in training: {explain(error)}.") from error
