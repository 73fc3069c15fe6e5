"""The terms that bounds share, checked."""

import math

from occamlab._core.arguments import open_fraction, real_number
from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate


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
    return -math.log(open_fraction(name, probability))


def error_rate(train_error: float) -> float:
    return real_number("train_error", train_error, 0, 1)
