"""A whole course of training: any rehearsals, then the run itself, then its calibration."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.stats import entropy
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.reading.tape import record
from occamlab.models.running.devices import CPU, moved
from occamlab.training.calibration import Calibration, fit_calibration, log_losses
from occamlab.training.checkpoints import Checkpoint
from occamlab.training.examples import Examples, Subset
from occamlab.training.folds import deal_folds
from occamlab.training.loop import Record, Run, Settings, measure, scored_batches
from occamlab.training.optimizers import make_optimizer
from occamlab.training.output_layer import OutputLayer, find_output_layer
from occamlab.training.rehearsals import Calibrator, HeldOut, Outcome, best_rehearsal, outcome_of
from occamlab.training.scoring import Scorer
from occamlab.training.stages import fit_by

_FOLDS, _MOST_FOLDS_USED = 5, 3
_FEWEST_LABELS, _ENOUGH_LABELS, _MOST_LABELS = 3, 500, 5000  # held out
_RESERVE_FOLDS = 50  # so few rows are not missed
_COSTLY = 3e10  # multiply-adds in a run's forward passes; past it, one fold must do
_FITS = 0.9  # of the log loss of guessing
_FEWEST_RECORDS, _MOST_RECORDS = 5, 20
_FLATTERED = (
    "The starting weights already fit the training rows. If they learned from these rows, none is "
    "truly held out, and probabilities may be too sure."
)


@dataclass(frozen=True)
class Plan:
    """The run's length and its calibration, with the held-out figures that they rest on.

    With `reserve`, the run leaves some rows out, and is then calibrated on those.
    """

    steps: int
    reserve: bool = False
    calibration: Calibration | None = None
    held_out: int = 0
    log_loss: float | None = None

    @classmethod
    def of(cls, outcome: Outcome, reserve: bool = False) -> "Plan":
        losses = outcome.losses
        return cls(outcome.steps, reserve, outcome.calibration, len(losses), float(losses.mean()))

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Plan":
        calibration = saved["calibration"] and Calibration(**saved["calibration"])
        return cls(**{**saved, "calibration": calibration})


@dataclass(frozen=True)
class Trained:
    """`history` is the run's own, and `last` is its last record again, after calibration.

    `replaced` holds the values that calibration changed, as the run left them.
    """

    history: list[Record]
    last: Record
    test_log_loss: float | None
    plan: Plan
    replaced: dict[nn.Parameter, torch.Tensor]
    notes: list[str]


@dataclass(frozen=True)
class Course:
    """`build` gives the starting module afresh, on the CPU. `settings.steps` is the longest run."""

    build: Callable[[], nn.Module]
    scorer: Scorer
    method: str
    optimizer: str
    lr: float | None
    train: Examples
    test: Examples
    settings: Settings
    device: torch.device
    checkpoint: Checkpoint | None

    def run(self, module: nn.Module, lengths: list[int], *, calibrate: bool) -> Trained:
        """Train `module` in place, for the best of `lengths`."""
        layer, plan, train = None, Plan(lengths[0]), self.train
        if calibrate:
            layer = find_output_layer(self.build(), self.scorer, self._sample()[0])
        fit: Calibrator = _as_it_is
        notes = []
        if already_fits := layer is not None and self._already_fits(module):
            notes.append(_FLATTERED)
        if layer is not None:
            # The square loss leaves scores that are far too small, whatever the start.
            sharpens = self.settings.loss == "square" or not already_fits
            fit = partial(fit_calibration, shifts=bool(layer.bias), sharpens=sharpens)
        if layer or lengths[1:]:
            plan = self._plan(lengths, fit)
        if plan.reserve:
            train, reserved = self._parted(_RESERVE_FOLDS)[0]
        history = self._final(module, plan, train).history
        if plan.reserve:
            outcome = outcome_of(plan.steps, [self._held_out(module, reserved)], fit)
            plan = Plan.of(outcome, reserve=True)
        notes = self._notes(plan, layer) + notes if calibrate else []
        if layer is None or plan.calibration is None:
            last, log_loss = self._measured(module, history[-1], train, changed=False)
            return Trained(history, last, log_loss, replace(plan, calibration=None), {}, notes)
        replaced = layer.calibrate(module, plan.calibration)
        last, log_loss = self._measured(module, history[-1], train, changed=True)
        return Trained(history, last, log_loss, plan, replaced, notes)

    def _measured(
        self, module: nn.Module, last: Record, train: Examples, *, changed: bool
    ) -> tuple[Record, float | None]:
        """The last record for the module as it now is, and the test rows' log loss."""
        is_square = self.settings.loss == "square"
        if not (changed or is_square):
            return last, last.test_loss
        settings = replace(self.settings, loss="cross-entropy")
        train_loss, train_error = measure(module, self.scorer, train, settings.train_rows, settings)
        test_loss, test_error = measure(module, self.scorer, self.test, None, settings)
        last = replace(last, train_error=train_error, test_error=test_error)
        if not is_square:  # which means nothing on rescaled scores, so it stays the run's own
            last = replace(last, train_loss=train_loss, test_loss=test_loss)
        return last, test_loss

    def _notes(self, plan: Plan, layer: OutputLayer | None) -> list[str]:
        notes = []
        if plan.steps < self.settings.steps:
            notes += [
                f"On held-out training rows, {plan.steps:,} steps did better than "
                f"{self.settings.steps:,}."
            ]
        if layer is None:
            cause = "no layer that learns scales the model's scores"
        elif plan.calibration is None:
            cause = "too few training rows could be held out"
        else:
            return [*notes, f"Probabilities are calibrated on {plan.held_out:,} held-out labels."]
        return [*notes, f"Probabilities are not calibrated: {cause}."]

    def _plan(self, lengths: list[int], fit: Calibrator) -> Plan:
        labels_a_row = self._sample()[1][0].size
        is_large = len(self.train) * labels_a_row >= _RESERVE_FOLDS * _ENOUGH_LABELS
        can_reserve = is_large and len(lengths) == 1
        course = self
        if self.checkpoint and (saved := self.checkpoint.saved()):
            if "plan" in saved["progress"]:
                with self.checkpoint.restoring():
                    return Plan.from_dict(saved["progress"]["plan"])
            self.checkpoint.progress.update(saved["progress"])
            if not saved["phase"]:
                # Begun without a plan, so at full length on all rows. Its file must stay.
                if is_large:
                    return Plan(lengths[0])
                course, lengths = replace(self, checkpoint=None), lengths[:1]
        if can_reserve and self._parted(_RESERVE_FOLDS):
            return Plan(lengths[0], reserve=True)
        parts = self._parted(_FOLDS)[: self._folds_to_use(labels_a_row)]
        if sum(len(held) for _, held in parts) * labels_a_row < _FEWEST_LABELS:
            return Plan(lengths[0])
        rehearse = partial(course._rehearse, parts)
        return Plan.of(best_rehearsal(rehearse, len(parts), lengths, fit))

    def _folds_to_use(self, labels_a_row: int) -> int:
        spare, x = self.build(), self._sample()[0]
        with borrowed_generators(generator(0)):
            work = record(spare, self.scorer.inputs(spare, x, CPU)).multiply_adds / len(x)
        if work * self.settings.steps * min(self.settings.batch_size, len(self.train)) > _COSTLY:
            return 1
        wanted = math.ceil(_ENOUGH_LABELS * _FOLDS / (len(self.train) * labels_a_row))
        return min(wanted, _MOST_FOLDS_USED)

    def _parted(self, folds: int) -> list[tuple[Subset, Subset]]:
        """The rows kept and the rows held out, for each fold that leaves enough of both."""
        fold_of_row = deal_folds(self.train, folds, self.settings.seed)
        return [
            (Subset(self.train, np.flatnonzero(~held)), Subset(self.train, np.flatnonzero(held)))
            for held in (fold_of_row == fold for fold in range(_MOST_FOLDS_USED))
            if 0 < held.sum() < len(held) - 1
        ]

    def _rehearse(self, parts: list[tuple[Subset, Subset]], fold: int, steps: int) -> HeldOut:
        phase = f"fold {fold + 1}, {steps} steps"
        progress = self.checkpoint.progress if self.checkpoint else {}
        if phase not in progress:
            module, (kept, held) = self.build(), parts[fold]
            settings = replace(self.settings, steps=steps, train_rows=self.settings.batch_size)
            saving = self.checkpoint and replace(self.checkpoint, phase=phase)
            self._fit(module, kept, settings, checkpoint=saving, label=f"Rehearsal, {phase}")
            progress[phase] = [torch.tensor(each) for each in self._held_out(module, held)]
        with self.checkpoint.restoring() if self.checkpoint else nullcontext():
            scores, labels = progress[phase]
            return scores.numpy(), labels.numpy()

    def _final(self, module: nn.Module, plan: Plan, train: Examples) -> Run:
        # Measuring a row costs about a third of training on one, so this adds about a sixth.
        measured = min(len(train), self.settings.train_rows or len(train)) + len(self.test)
        cheap, steps = 2 * measured / self.settings.batch_size, plan.steps
        every = math.ceil(np.clip(cheap, steps / _MOST_RECORDS, steps / _FEWEST_RECORDS))
        settings = replace(self.settings, steps=steps, evaluate_every=every)
        saving = self.checkpoint and replace(self.checkpoint, progress={"plan": asdict(plan)})
        return self._fit(module, train, settings, test=self.test, checkpoint=saving)

    def _fit(self, module: nn.Module, train: Examples, settings: Settings, **options: Any) -> Run:
        optimize = partial(make_optimizer, self.optimizer, steps=settings.steps, lr=self.lr)
        module = moved(module, self.device)
        run = fit_by(self.method, module, optimize, train, settings, scorer=self.scorer, **options)
        if run.diverged:
            scales = "Check the scale of the inputs and of the starting weights."
            raise InputError(f"{run.diverged} {'Lower lr.' if self.lr else scales}")
        return run

    def _already_fits(self, module: nn.Module) -> bool:
        """Whether it may have seen the training rows, which would then flatter it if held out."""
        scores, labels = self._scores(moved(module, self.device), self.train, _ENOUGH_LABELS)
        return bool(log_losses(scores, labels).mean() < _FITS * entropy(np.bincount(labels)))

    def _held_out(self, module: nn.Module, rows: Examples) -> HeldOut:
        scores, labels = self._scores(module, rows, _MOST_LABELS)
        if not np.isfinite(scores).all():
            raise InputError("The trained model's scores are not finite on some training rows.")
        return scores, labels

    def _scores(self, module: nn.Module, rows: Examples, most_labels: int) -> HeldOut:
        most_rows = max(2, most_labels // self._sample()[1][0].size)
        batches = [
            (scores.cpu().float().reshape(y.numel(), -1), y.cpu().flatten())
            for scores, y in scored_batches(module, self.scorer, rows, most_rows, self.settings)
        ]
        scores, labels = (torch.cat(each).numpy() for each in zip(*batches, strict=True))
        return scores, labels

    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        return self.train.take(np.arange(min(len(self.train), 8)))


def _as_it_is(scores: np.ndarray, labels: np.ndarray) -> Calibration:
    return Calibration()
