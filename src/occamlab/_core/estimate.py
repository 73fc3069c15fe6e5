"""A number that travels with its error and the way it was obtained."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A measured value.

    Attributes:
        value: The estimate.
        stderr: Its standard error, or None if the method has none.
        method: How it was obtained. It starts with "upper limit" if the value is only that.
        warning: Why it should not be trusted as it stands, or None.

    >>> print(Estimate(0.18643, 0.00121, "counted"))
    0.1864 ± 0.0012
    >>> print(Estimate(0.2512348, 4.3e-6, "counted"))
    0.251235 ± 4.3e-06
    >>> print(Estimate(-41.73, None, "upper limit from subset simulation"))
    -41.73 (upper limit)
    """

    value: float
    stderr: float | None
    method: str
    warning: str | None = None

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        if self.method.startswith("upper limit"):
            return f"{self.value:.4g} (upper limit)"
        if not self.stderr or not math.isfinite(self.stderr):
            return f"{self.value:.4g}"
        decimals = max(0, 1 - math.floor(math.log10(self.stderr)))
        if decimals > 6:
            precision = min(max(100, abs(self.value) / self.stderr), 1e11)
            return f"{self.value:.{1 + math.ceil(math.log10(precision))}g} ± {self.stderr:.2g}"
        return f"{self.value:.{decimals}f} ± {self.stderr:.{decimals}f}"


def percent(share: Estimate) -> str:
    """A share and its error.

    >>> percent(Estimate(0.2312, 0.0041, "counted"))
    '23.1% ± 0.4%'
    """
    if not share.stderr:
        return f"{share.value:.1%}"
    decimals = 1 if share.stderr >= 0.0005 else 2
    return f"{share.value:.{decimals}%} ± {max(share.stderr, 1e-4):.{decimals}%}"
