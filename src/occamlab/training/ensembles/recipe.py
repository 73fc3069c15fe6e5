"""How every run of an ensemble is trained."""

from typing import Any, NamedTuple

from occamlab._core.arguments import one_of, real_number, whole_number
from occamlab._core.errors import InputError
from occamlab.training.losses import loss_name
from occamlab.training.optimizers import checked_rate

OPTIMIZERS = ("sgd", "adam", "advsgd", "agd", "sgld")
SGD, ADAM, ADVSGD, AGD, SGLD = range(len(OPTIMIZERS))
STOPS = ("fit", "converged", "steps")
AT_FIT, AT_CONVERGENCE, AT_LIMIT = range(len(STOPS))
MAX_STEPS = 10**9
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

    @property
    def loss(self) -> str:
        return "square" if self.square else "cross-entropy"


def make_recipe(
    train_size: int,
    *,
    optimizer: Any,
    lr: Any,
    momentum: Any,
    weight_decay: Any,
    temperature: Any,
    batch_size: Any,
    loss: Any,
    stop: Any,
    tolerance: Any,
    max_steps: Any,
) -> Recipe:
    method = OPTIMIZERS.index(one_of("optimizer", optimizer, OPTIMIZERS))
    ending = STOPS.index(one_of("stop", stop, STOPS))
    if real_number("momentum", momentum, 0) >= 1:
        raise InputError(f"momentum must be below 1, not {momentum!r}.")
    if momentum and method != SGD:
        raise InputError(f"momentum is for sgd, not {optimizer}.")
    if temperature is None:
        temperature = 1 / train_size if method == SGLD else 0.0
    elif method != SGLD:
        raise InputError(f"temperature is for sgld, not {optimizer}.")
    if method == SGLD and ending == AT_CONVERGENCE:
        ending = AT_LIMIT  # a Langevin chain's loss never settles
    batch_size = train_size if batch_size is None else whole_number("batch_size", batch_size, 1)
    return Recipe(
        optimizer=method,
        lr=checked_rate(lr),
        momentum=float(momentum),
        weight_decay=real_number("weight_decay", weight_decay, 0),
        temperature=real_number("temperature", temperature, 0),
        batch_size=min(batch_size, train_size),
        square=loss_name(loss) == "square",
        stop=ending,
        tolerance=real_number("tolerance", tolerance, 0),
        max_steps=whole_number("max_steps", max_steps, 0, MAX_STEPS),
    )
