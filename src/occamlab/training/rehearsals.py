"""Choosing a run's length and calibration by rehearsing it with some training rows held out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from occamlab.training.calibration import Calibration, log_losses
from occamlab.training.losses import predicted

HeldOut = tuple[np.ndarray, np.ndarray]  # scores (labels, outputs), and the labels
Calibrator = Callable[[np.ndarray, np.ndarray], Calibration]

_LENGTHS, _RATIO = 4, 3
_CLEARLY_WORSE = 2  # standard errors


@dataclass(frozen=True)
class Outcome:
    """What a run of `steps` did on the held-out rows, once calibrated."""

    steps: int
    calibration: Calibration
    losses: np.ndarray
    mistakes: int


def shorter_lengths(steps: int) -> list[int]:
    """Each is a whole run, whose rate falls to zero, and not an early stop of a longer one.

    >>> shorter_lengths(300)
    [300, 100, 33, 11]
    """
    return [steps // _RATIO**power for power in range(_LENGTHS)]


def best_rehearsal(
    rehearse: Callable[[int, int], HeldOut], folds: int, lengths: Sequence[int], fit: Calibrator
) -> Outcome:
    """The best of `lengths`, given longest first. `rehearse(fold, steps)` trains afresh.

    A length that is clearly worse than another is not tried on the remaining folds.
    """
    held_out: dict[int, list[HeldOut]] = {steps: [] for steps in lengths}
    for fold in range(folds):
        for steps, parts in held_out.items():
            parts.append(rehearse(fold, steps))
        outcomes = [outcome_of(steps, parts, fit) for steps, parts in held_out.items()]
        leader = min(outcomes, key=lambda each: each.losses.mean())
        outcomes = [each for each in outcomes if not _beats(leader, each, _CLEARLY_WORSE)]
        held_out = {each.steps: held_out[each.steps] for each in outcomes}
    best = outcomes[0]
    for shorter in outcomes[1:]:
        # Where it makes more mistakes, a lower loss must be more than chance.
        if _beats(shorter, best, int(shorter.mistakes > best.mistakes)):
            best = shorter
    return best


def outcome_of(steps: int, parts: Sequence[HeldOut], fit: Calibrator) -> Outcome:
    scores, labels = map(np.concatenate, zip(*parts, strict=True))
    calibration = fit(scores, labels)
    scores = calibration(scores)
    mistakes = int((predicted(scores) != labels).sum())
    return Outcome(steps, calibration, log_losses(scores, labels), mistakes)


def _beats(one: Outcome, other: Outcome, standard_errors: float) -> bool:
    gains = other.losses - one.losses
    return bool(gains.mean() > standard_errors * gains.std() / math.sqrt(len(gains)))
