"""Fit a linear head on a fixed body's features, with the penalty that held-out rows prefer."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import nn

from occamlab.data.examples import Examples
from occamlab.data.tasks import Calibration, Classification, Regression
from occamlab.models.running.devices import CPU, moved
from occamlab.models.running.runner import Runner
from occamlab.training.checkpoints import Checkpoint
from occamlab.training.courses import Trained
from occamlab.training.folds import deal_folds
from occamlab.training.linear import LinearModel, best_penalty
from occamlab.training.loop import Record
from occamlab.training.measuring import Finish
from occamlab.training.output_layer import OutputLayer
from occamlab.training.rehearsals import Decision
from occamlab.training.settings import Settings

_FOLDS, _FEWEST_HELD_OUT, _ENOUGH_HELD_OUT = 5, 3, 2000
_LEAST_SPREAD = 0.1  # of the usual one
_LAYER = OutputLayer(("weight", "bias"), "bias", each_output=True)


def feature_scales(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and spread. A dead one, which varies only by rounding, stays small."""
    spread = x.std(0)
    varied = spread[np.ptp(x, axis=0) > 0]
    return x.mean(0), np.maximum(spread, _LEAST_SPREAD * np.median(varied) if varied.size else 1)


@dataclass
class HeadCourse:
    """Fills `head` in place, by logistic or ridge regression. The history has one record."""

    head: nn.Linear
    train: Examples
    test: Examples
    settings: Settings
    device: torch.device = CPU
    checkpoint: Checkpoint | None = None

    def run(self) -> Trained:
        task, seed = self.settings.task, self.settings.seed
        if saving := self.checkpoint:
            saving = saving.told({"model": "head", "seed": seed}, {}).for_data(
                self.train, self.test
            )
            _ = saving.saved() or saving.take()  # which refuses another run's
        x, y = self.train.take(np.arange(len(self.train)))
        mean, spread = feature_scales(x)
        x, folds, model = (
            (x - mean) / spread,
            deal_folds(self.train, _FOLDS, seed),
            LinearModel(task),
        )
        penalty = best_penalty(task, x, y, folds)
        decision = self._calibration(model, x, y, folds, penalty)
        model.fit(x, y, penalty)
        weight = model.weight / spread
        with torch.no_grad():
            self.head.weight.copy_(torch.tensor(weight))
            self.head.bias.copy_(torch.tensor(model.bias - weight @ mean))
        if isinstance(task, Regression):
            _LAYER.calibrate(self.head, Calibration(task.spread, task.mean))
        elif decision.calibration:
            _LAYER.calibrate(self.head, decision.calibration)
        settings = replace(self.settings, task=task.in_own_unit())
        head, runner = moved(self.head.eval(), self.device), Runner(self.head.weight.dtype)
        finish = Finish.of(head, runner, self.train, self.test, settings)
        record = Record(1, 1.0, *finish.on_train, finish.test_log_loss, finish.test_error.value)
        if saving:
            finished = {"model": head.state_dict(), "optimizer": {}, "scheduler": None}
            saving.write({"step": 1, "history": [asdict(record)], **finished})
        kind = "ridge" if self.train.targets else "logistic"
        notes = [
            f"The head was fitted by {kind} regression. {decision.held_out:,} held-out labels "
            "calibrated it."
            if decision.held_out
            else f"The head was fitted by {kind} regression, and is not calibrated: too few "
            "training rows could be held out."
        ]
        return Trained([record], record, finish, decision, {}, notes)

    def _calibration(
        self, model: LinearModel, x: np.ndarray, y: np.ndarray, folds: np.ndarray, penalty: float
    ) -> Decision:
        task, parts = self.settings.task, []
        for fold in range(min(_FOLDS, math.ceil(_FOLDS * _ENOUGH_HELD_OUT / len(y)))):
            if 0 < (held := folds == fold).mean() < 1:
                model.fit(x[~held], y[~held], penalty)
                parts.append((model.scores(x[held]), y[held]))
        if sum(len(targets) for _, targets in parts) < _FEWEST_HELD_OUT:
            return Decision(1)
        scores, targets = map(np.concatenate, zip(*parts, strict=True))
        if not isinstance(task, Classification):
            return Decision.from_held_out(1, scores, targets, task)
        calibration = task.calibration(scores, targets, shifts=True)
        decision = Decision.from_held_out(1, calibration(scores), targets, task)
        return replace(decision, calibration=calibration)
