"""How every run of an ensemble is trained, and how it can end.

It imports nothing of the library, since compiled code is renewed when any of its imports change.
"""

from typing import NamedTuple

OPTIMIZERS = ("sgd", "adam", "advsgd", "agd", "sgld", "modular")
SGD, ADAM, ADVSGD, AGD, SGLD, MODULAR = range(len(OPTIMIZERS))
STOPS = ("fit", "converged", "steps")
AT_FIT, AT_CONVERGENCE, AT_LIMIT = range(len(STOPS))
OUTCOMES = ("finished", "unconverged", "unfitted", "diverged")
FINISHED, UNCONVERGED, UNFITTED, DIVERGED = range(len(OUTCOMES))
BETAS, EPSILON = (0.9, 0.999), 1e-8  # Adam's, as in torch
SMALLEST_NORM = 1e-30  # AGD divides by no less
OWN_DECAY = -1.0  # as a weight decay: that which Modular chooses


def default_rate(optimizer: str) -> float:
    """Modular's multiplies the steps that it chooses."""
    return 1.0 if optimizer == "modular" else 1e-3


class Recipe(NamedTuple):
    """Checked settings, as numbers that compiled code can take."""

    optimizer: int
    lr: float
    momentum: float
    weight_decay: float
    temperature: float
    batch_size: int
    square: bool
    stop: int
    tolerance: float
    max_steps: int

    @property
    def penalty(self) -> float:
        """The weight decay that is part of the objective. Modular's is not."""
        return 0.0 if self.optimizer == MODULAR else self.weight_decay
