"""When one estimate is clearly above another."""

import math

from occamlab._core.estimate import Estimate

_STANDARD_ERRORS = 2


def margin(one: Estimate, other: Estimate) -> float:
    """The difference that chance could make between two independent estimates."""
    return _STANDARD_ERRORS * math.hypot(one.stderr or 0.0, other.stderr or 0.0)


def clearly_above(one: Estimate, other: Estimate) -> bool:
    return one.value - other.value > margin(one, other)
