"""Error rates with their standard errors, and when one is clearly above another."""

import math

import numpy as np

from occamlab._core.estimate import Estimate

_STANDARD_ERRORS = 2


def majority_error(train_labels: np.ndarray, test_labels: np.ndarray) -> Estimate:
    """The error, over all rows, of always answering the commonest training label."""
    labels = np.concatenate([train_labels, test_labels])
    wrong = labels != np.bincount(train_labels).argmax()
    return counted_rate(float(wrong.mean()), len(wrong), "all rows")


def counted_rate(share: float, total: int, rows: str) -> Estimate:
    """A share of `total` rows with its binomial error, which is never less than one row's."""
    mistakes = round(share * total)
    stderr = math.sqrt(max(mistakes, 1) * max(total - mistakes, 1) / total) / total
    return Estimate(mistakes / total, stderr, f"counted on {rows}")


def margin(one: Estimate, other: Estimate) -> float:
    """The difference that chance could make between two independent estimates."""
    return _STANDARD_ERRORS * math.hypot(one.stderr or 0.0, other.stderr or 0.0)


def clearly_above(one: Estimate, other: Estimate) -> bool:
    return one.value - other.value > margin(one, other)
