"""How every run of an ensemble is trained, and how it can end.

It imports nothing of the library, since compiled code is renewed when any of its imports change.
"""

from typing import NamedTuple

OPTIMIZERS = ("sgd", "adam", "advsgd", "agd", "sgld")
SGD, ADAM, ADVSGD, AGD, SGLD = range(len(OPTIMIZERS))
STOPS = ("fit", "converged", "steps")
AT_FIT, AT_CONVERGENCE, AT_LIMIT = range(len(STOPS))
OUTCOMES = ("finished", "unconverged", "unfitted", "diverged")
FINISHED, UNCONVERGED, UNFITTED, DIVERGED = range(len(OUTCOMES))
BETAS, EPSILON = (0.9, 0.999), 1e-8  # Adam's, as in torch
SMALLEST_NORM = 1e-30  # AGD divides by no less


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
