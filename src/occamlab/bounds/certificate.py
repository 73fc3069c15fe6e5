"""A bound on the error of a learner from its mistakes on rows that it had not yet seen."""

import math

from occamlab._core.arguments import open_fraction, whole_number

# Each suits some share of mistakes. They are fixed, and each takes an equal part of delta.
_RATES = (0.15, 0.3, 0.6, 1.2, 3.0)


def prequential(mistakes: int, rows: int, *, delta: float = 0.01) -> float:
    """Bound the mean error of the predictors that each met one row, having seen only earlier ones.

    The rows are independent draws from one distribution, and the learner may be any at all. With
    S mistakes on n rows and a fixed rate r, with probability at least 1 - delta,

        mean error <= (1 - exp(-(r S + ln(1 / delta)) / n)) / (1 - exp(-r)).

    For if p is each predictor's error, exp(-r S) / prod(1 - p (1 - exp(-r))) is a martingale of
    mean 1. By Ville's inequality it never passes 1 / delta, so n may depend on the rows; Jensen's
    gives the mean. The result is the least of five rates' bounds, at delta / 5 each, and at most 1.

    >>> round(prequential(7, 700), 3)
    0.03
    """
    rows, delta = whole_number("rows", rows, 1), open_fraction("delta", delta)
    mistakes, nats = whole_number("mistakes", mistakes, 0, rows), math.log(len(_RATES) / delta)
    return min(1.0, *(math.expm1(-(r * mistakes + nats) / rows) / math.expm1(-r) for r in _RATES))
