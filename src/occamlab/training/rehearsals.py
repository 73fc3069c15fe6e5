"""Choosing a run's length and calibration by rehearsing it with some training rows held out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from occamlab.data.tasks import Calibration, Regression, Task
from occamlab.training.intervals import Intervals

HeldOut = tuple[np.ndarray, np.ndarray]  # scores and targets
Calibrator = Callable[[np.ndarray, np.ndarray], Calibration]

_CLEARLY_WORSE = 2  # standard errors


@dataclass(frozen=True)
class Decision:
    """The run's length and its calibration, with the held-out figures that they rest on.

    With `reserve`, the run leaves some rows out, and is then calibrated on those.
    """

    steps: int
    reserve: bool = False
    calibration: Calibration | None = None
    held_out: int = 0
    log_loss: float | None = None
    intervals: Intervals | None = None

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Decision":
        calibration = saved["calibration"] and Calibration(**saved["calibration"])
        intervals = saved.get("intervals") and Intervals(**saved["intervals"])
        return cls(**{**saved, "calibration": calibration, "intervals": intervals})

    @classmethod
    def from_held_out(
        cls, steps: int, scores: np.ndarray, targets: np.ndarray, task: Task
    ) -> "Decision":
        log_loss = float(task.log_losses(scores, targets).mean())
        numbers = isinstance(task, Regression)
        intervals = Intervals.fit(task.predictions(scores), targets) if numbers else None
        return cls(steps, held_out=len(targets), log_loss=log_loss, intervals=intervals)


class _Rehearsal:
    """What runs of `steps` did on their held-out rows, once calibrated."""

    def __init__(
        self, steps: int, parts: Sequence[HeldOut], task: Task, calibrator: Calibrator | None
    ) -> None:
        scores, targets = map(np.concatenate, zip(*parts, strict=True))
        calibration = calibrator(scores, targets) if calibrator else None
        scores = calibration(scores) if calibration else scores
        self.losses = task.log_losses(scores, targets)
        self.error = task.row_errors(scores, targets).sum()
        self.decision = replace(
            Decision.from_held_out(steps, scores, targets, task), calibration=calibration
        )

    def beats(self, other: "_Rehearsal", standard_errors: float) -> bool:
        gains = other.losses - self.losses
        return bool(gains.mean() > standard_errors * gains.std() / math.sqrt(len(gains)))


def best_rehearsal(
    rehearse: Callable[[int, int], HeldOut],
    folds: int,
    lengths: Sequence[int],
    task: Task,
    calibrator: Calibrator | None,
) -> Decision:
    """The best of `lengths`, given longest first. `rehearse(fold, steps)` trains afresh.

    A length that is clearly worse than another is not tried on the remaining folds.
    """
    held_out: dict[int, list[HeldOut]] = {steps: [] for steps in lengths}
    for fold in range(folds):
        for steps, parts in held_out.items():
            parts.append(rehearse(fold, steps))
        tried = [_Rehearsal(steps, parts, task, calibrator) for steps, parts in held_out.items()]
        leader = min(tried, key=lambda each: each.losses.mean())
        tried = [each for each in tried if not leader.beats(each, _CLEARLY_WORSE)]
        held_out = {each.decision.steps: held_out[each.decision.steps] for each in tried}
    best = tried[0]
    for shorter in tried[1:]:
        # Where its error is larger, a lower loss must be more than chance.
        if shorter.beats(best, int(shorter.error > best.error)):
            best = shorter
    return best.decision
