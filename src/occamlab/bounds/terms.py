"""The terms that bounds share, checked."""

import math

from occamlab.arguments import real_number
from occamlab.errors import InputError
from occamlab.estimate import Estimate


def surprise(name: str, log_probability: float | Estimate) -> float:
    """-ln P. Of an `Estimate`, only the value is used."""
    if isinstance(log_probability, Estimate):
        log_probability = log_probability.value
    value = real_number(name, log_probability)
    if value > 0:
        raise InputError(f"{name} is the logarithm of a probability, so at most 0, not {value:g}.")
    return -value


def confidence_cost(name: str, probability: float) -> float:
    """ln(1 / probability), for a probability of failure."""
    if not 0 < real_number(name, probability) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {probability!r}.")
    return -math.log(probability)


def error_rate(train_error: float) -> float:
    if not 0 <= real_number("train_error", train_error) <= 1:
        raise InputError(f"train_error must lie between 0 and 1, not {train_error!r}.")
    return float(train_error)
