"""Checks on the arguments of public functions."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from occamlab.errors import InputError

MAX_SEED = 2**63 - 1


def whole_number(name: str, value: Any, minimum: int, maximum: int | None = None) -> int:
    """`value` as an int within the limits. Floats such as 1e6 are welcome."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and (isinstance(value, numbers.Integral) or float(value).is_integer())):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if value < minimum:
        raise InputError(f"{name} must be at least {minimum:,}, not {int(value):,}.")
    if maximum is not None and value > maximum:
        raise InputError(f"{name} is {int(value):,}, past the limit of {maximum:,}.")
    return int(value)


def real_number(name: str, value: Any, minimum: float = -math.inf) -> float:
    """`value` as a finite float of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    if value < minimum:
        raise InputError(f"{name} must be at least {minimum:g}, not {value!r}.")
    return float(value)


def seed_number(seed: Any) -> int:
    return whole_number("seed", seed, 0, MAX_SEED)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value


def numeric_array(name: str, value: Any) -> np.ndarray:
    """A NumPy view of an array, tensor or nested list of finite real numbers."""
    if hasattr(value, "detach"):  # a torch tensor, recognised without importing torch
        value = value.detach().cpu()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()  # NumPy has no bfloat16
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype.name} values.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        where = np.unravel_index(np.isfinite(array).argmin(), array.shape)
        kind = "NaN" if np.isnan(array[where]) else "an infinite value"
        raise InputError(f"{name} holds {kind} at index {[int(i) for i in where]}.")
    return array
