"""Making the softmax of a model's scores believable, from its scores on rows that it never saw."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

_IMAGINED_MISTAKES = 0.5  # without any, rows that are all right would ask for certainty
_UNEQUAL = 1.3  # classes closer in size gain under 0.01 from a shift, and keep their predictions
_SMALLEST_SPREAD = 0.01  # of scores that tell nothing, so that their order is kept


@dataclass(frozen=True)
class Calibration:
    """Scores become `scale * scores + shift`, with one shift for each output or none at all."""

    scale: float = 1.0
    shift: tuple[float, ...] = ()

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * scores + (np.array(self.shift) if self.shift else 0)


def fit_calibration(
    scores: np.ndarray, labels: np.ndarray, *, shifts: bool, sharpens: bool = True
) -> Calibration:
    """The most likely temperature and, if it `shifts`, pull towards the classes' frequencies.

    A temperature alone takes doubt towards equal odds, which is worse than guessing where the
    classes are unequal. The pull multiplies the log frequencies, and has a standard normal prior.
    Unless it `sharpens`, the scale is at most 1.

    >>> scores, labels = np.array([[-8.0], [8.0]]).repeat(500, 0), np.arange(1000) // 500
    >>> labels[::4] ^= 1  # right three times in four, so the odds should be 3 to 1
    >>> round(np.exp(8 * fit_calibration(scores, labels, shifts=False).scale).item(), 1)
    3.0
    """
    logits, rows = _logits(scores), np.arange(len(labels))
    spread = float(np.sqrt(logits.var(1).mean())) or 1.0
    logits = logits / spread
    counts = np.bincount(labels, minlength=logits.shape[1]) + 1
    shifts = shifts and counts.max() > _UNEQUAL * counts.min()
    prior = (np.log(counts) - np.log(counts).mean()) * shifts
    targets = np.zeros_like(logits)
    targets[rows, labels] = 1
    rivals = np.where(targets, -np.inf, logits).argmax(1)
    doubt = _IMAGINED_MISTAKES / (len(rows) + 2 * _IMAGINED_MISTAKES)
    targets[rows, labels], targets[rows, rivals] = 1 - doubt, doubt

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        scale, pull = point
        logs = log_softmax(scale * logits + pull * prior, axis=1)
        excess = np.exp(logs) - targets
        slopes = np.array([(excess * logits).sum(), (excess * prior).sum() + pull])
        return pull**2 / 2 - (targets * logs).sum(), slopes

    bounds = [(min(_SMALLEST_SPREAD, spread), None if sharpens else spread), (None, None)]
    scale, pull = minimize(objective, [1.0, 0.0], jac=True, bounds=bounds).x
    shift = pull * (np.diff(prior) if scores.shape[1] == 1 else prior)
    return Calibration(float(scale / spread), tuple(shift.tolist()) if shifts else ())


def log_losses(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -log_softmax(_logits(scores), axis=1)[np.arange(len(labels)), labels]


def _logits(scores: np.ndarray) -> np.ndarray:
    """A column for each class, even from one output."""
    scores = scores.astype(np.float64)
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores
